"""The slots that a generator must fill, and the execution record of any call."""

import hashlib
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ..adapters.interfaces import VERSION
from ..cast import Cast
from ..outputs import slot_of
from ..records.experiment import Model
from ..records.results import ORACLES, Component, Execution, Relation, Repair
from .calls import Call, Outcome
from .experiment import Setup


class Job(NamedTuple):
    cast: Cast
    model: Model
    variant: str
    repeat: int
    substituted: tuple[Component, ...] = ()
    repair: Repair | None = None

    def _slot(self, scenario: str) -> str:
        audited = (f"audited-{part}" for part in self.substituted)
        return slot_of(self.model.label, self.variant, scenario, self.repeat, *audited)

    @property
    def id(self) -> str:
        return self._slot(self.cast.scenario.id) + "/repair" * bool(self.repair)

    @property
    def is_plain(self) -> bool:
        return self.variant == "full" and not self.substituted

    @property
    def takes_program(self) -> bool:
        """The reasoner's, if there is one."""
        return self.variant not in ("direct", "anchor") and "program" not in self.substituted

    @property
    def takes_anchor(self) -> bool:
        return bool(self.cast.target) and self.variant != "direct"

    @property
    def relation(self) -> Relation | None:
        scenario, links = self.cast.scenario, dict[str, Any]()
        if self.repair:
            links = {"parent": self._slot(scenario.id), "rule": self.repair.rule}
        elif scenario.factual:
            links = {"factual_partner": self._slot(scenario.factual)}
        whole = Relation(id=self.id, repeat=self.repeat, substituted=[*self.substituted], **links)
        return whole if links or self.substituted else None


def jobs_of(setup: Setup) -> Iterator[Job]:
    """A factual scenario has only the full variant."""
    own = setup.experiment
    for cast, model, repeat in product(setup.casts, own.generators, range(1, own.repeats + 1)):
        variants = dict.fromkeys(
            [*own.variants, *["full"] * own.oracles] if cast.target else ["full"]
        )
        yield from (Job(cast, model, variant, repeat) for variant in variants)
        if own.oracles and cast.target:
            yield from (Job(cast, model, "full", repeat, parts) for parts in ORACLES)


def execution_of(
    model: Model, call: Call | None, outcome: Outcome | None, **fields: Any
) -> Execution:
    """Without a call, `fields` say which earlier stage left it nothing to ask."""
    fields |= {"model": model.label, "model_identifier": model.model, "provider": model.adapter}
    if call and outcome:
        request, state = call.request, outcome.state
        fields |= {"call": call.key, "adapter_version": VERSION, "references": [*request.images]}
        fields |= {"requested_size": request.size, "requested_seconds": request.seconds}
        fields |= {"prompt_sha256": hashlib.sha256(request.prompt.encode()).hexdigest()}
        fields = state.model_dump(include={"accessed", "retries", "latency", "error_code"}) | fields
    status = "failed" if fields.get("error_code") else "ok"
    return Execution.model_validate(fields | {"status": status})
