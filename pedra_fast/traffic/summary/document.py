"""`pedra traffic summarize`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from ...data import Notice
from ...protocol.bootstrap import LEVEL
from ...protocol.comparison import checked_bootstrap
from ..records.behavior import Answer
from .agreement import agreement_of, is_disputed
from .outputs import deciders_of, editor_figures, generator_figures
from .rates import Clusters
from .reasoners import reasoner_figures
from .slots import Slot

T = TypeVar("T")


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def _unequal(stage: str, models: dict[str, list[Slot]]) -> Iterator[Notice]:
    cases = {name: {own.execution.scenario for own in slots} for name, slots in models.items()}
    every = set().union(*cases.values())
    for name, own in cases.items():
        if own != every:
            message = f"the {stage} {name} has {len(own)} of the {len(every)} scenarios"
            yield Notice("unequal_scenarios", f"{message}, so its rates are not comparable")


def _cautions(slots: Mapping[str, Slot]) -> Iterator[Notice]:
    scored = [own for own in slots.values() if own.score and own.score.settings]
    if len({(own.score.settings, own.score.software) for own in scored}) > 1:
        message = "outputs were verified with different settings or releases; verify all again"
        yield Notice("different_settings", message)
    digests: dict[str, str] = {}
    names = ((own.execution.scenario, own.score.scenario) for own in scored)
    for name in dict.fromkeys(n for n, own in names if digests.setdefault(n, own) != own):
        message = f"{name} was changed between its outputs; verify all of them again"
        yield Notice("different_scenarios", message)
    if count := sum(map(is_disputed, slots.values())):
        mend = "until `pedra traffic rate --adjudicate` settles it"
        yield Notice("disputed", f"raters differ on {count:,} outputs, which is undecided {mend}")
    if count := sum(own.decided_by == "unscored" for own in slots.values()):
        yield Notice("unscored", f"{count:,} outputs have no verdict, and count as undecided")


def summary_of(
    every: Mapping[str, Slot], answers: Sequence[Answer], resamples: int, seed: int
) -> dict[str, Any]:
    resamples, seed = checked_bootstrap(resamples, seed)
    partners = {own.relation.factual_partner or "" for own in every.values()}
    factual = {every[id].execution.scenario for id in partners if id in every}
    slots = [
        own
        for own in every.values()
        if own.execution.scenario not in factual
        or own.execution.intervention
        or own.relation.factual_partner
    ]
    stages = _grouped(slots, lambda own: own.execution.stage)
    document: dict[str, Any] = {"schema": 1}
    document["bootstrap"] = {"resamples": resamples, "seed": seed, "level": LEVEL}
    document["decided_by"] = deciders_of(every.values())

    clips = Clusters((own.clip for own in answers), resamples, seed)
    reasoners = _grouped(answers, lambda own: own.model).items()
    document["reasoners"] = [{"model": k, **reasoner_figures(own, clips)} for k, own in reasoners]
    warnings = [*_cautions(every)]
    for stage in ("editor", "generator"):
        scenarios = Clusters((s.execution.scenario for s in stages.get(stage, ())), resamples, seed)
        models = _grouped(stages.get(stage, ()), lambda own: own.execution.model)
        document[f"{stage}s"] = [
            {"model": name}
            | (
                editor_figures(own, scenarios)
                if stage == "editor"
                else generator_figures(own, every, scenarios)
            )
            for name, own in models.items()
        ]
        warnings += _unequal(stage, models)
    document["agreement"] = [*agreement_of(every.values())]
    return document | {"warnings": [*map(asdict, warnings)]}
