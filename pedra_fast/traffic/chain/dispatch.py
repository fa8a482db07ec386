"""Makes the calls that are missing, several at a time, or only lists them."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...io.output import output_errors
from ...pipeline import Progress
from ...report.text import counted
from ..adapters import adapter_of
from ..adapters.interfaces import REJECTED
from ..records.experiment import Model
from .calls import Call, CallStore, Outcome
from .policy import Caller, StoppedError, may_be_retried

_HOSTED_AT_A_TIME = 4


class Dispatcher:
    def __init__(
        self, store: CallStore, home: Path, progress: Progress, *, is_dry: bool, retry_failed: bool
    ) -> None:
        self.store, self.is_dry, self._retry_failed = store, is_dry, retry_failed
        self._home, self._progress, self._adapters = home, progress, dict[int, Any]()
        self.new: dict[str, dict[str, Any]] = {}  # each call that was not stored, by its key
        self.reused: set[str] = set()
        self._accepted: set[int] = set()  # the models of which some request was not rejected

    def prepare(self, stage: str, models: Sequence[Model]) -> None:
        """A missing key or SDK shows before anything is paid for."""
        self._adapters |= {id(model): adapter_of(model, stage, self._home) for model in models}

    def takes_seed(self, model: Model) -> bool:
        return bool(getattr(self._adapters.get(id(model)), "takes_seed", False))

    def _stored(self, call: Call) -> Outcome | None:
        outcome = self.store.outcome(call)
        is_retried = self._retry_failed and call.key not in self.new
        if outcome and not outcome.is_ok and is_retried and may_be_retried(outcome.state):
            return None
        return outcome

    def _unexplained(
        self, calls: Sequence[tuple[str, Call]], found: dict[str, Outcome | None]
    ) -> list[tuple[Call, Outcome]]:
        """The rejections of models that have taken no request at all. Their cause is then the
        account or the experiment, in words that are not known here."""
        ended = [(call, outcome) for _, call in calls if (outcome := found[call.key])]
        self._accepted |= {
            id(call.model) for call, end in ended if end.state.error_code != REJECTED
        }
        return [(call, outcome) for call, outcome in ended if id(call.model) not in self._accepted]

    def outcomes(self, calls: Sequence[tuple[str, Call]]) -> list[Outcome | None]:
        """Each call comes with what it is for. In a dry run, one that is not stored has None."""
        found = {call.key: self._stored(call) for _, call in calls}
        found |= {call.key: None for call, _ in self._unexplained(calls, found)}
        self.reused |= {key for key, own in found.items() if own and key not in self.new}
        missing: dict[str, Call] = {}
        for id, call in calls:
            if not found[call.key] and missing.setdefault(call.key, call) is call:
                request = call.request
                self.new[call.key] = {"id": id, "stage": request.stage, "model": call.model.label}
                self.new[call.key] |= {"references": [*request.images], "prompt": request.prompt}
                self.new[call.key] |= {"seconds": request.seconds, "size": request.size}
        if missing and not self.is_dry:
            with output_errors(self.store.folder):
                found |= self._made([*missing.values()])
            for call, outcome in self._unexplained(calls, found):
                raise UsageError(
                    f"{call.model.label}: the provider rejects every request "
                    f"({outcome.state.message}); check the account, `model`, `size` and `options`",
                    code=REJECTED,
                )
        return [found[call.key] for _, call in calls]

    def _made(self, calls: Sequence[Call]) -> dict[str, Outcome]:
        stop, jobs, made = threading.Event(), dict[Future[Outcome], str](), {}

        def make(call: Call) -> Outcome:
            try:
                return Caller(call, self._adapters[id(call.model)], self.store, stop).run()
            except BaseException:
                stop.set()
                raise

        self._progress.note(f"Making {counted(len(calls), f'{calls[0].request.stage} call')}")
        with ExitStack() as stack:
            pools = {}
            for model in {id(call.model): call.model for call in calls}.values():
                count = model.concurrency or (_HOSTED_AT_A_TIME if model.is_hosted else 1)
                pools[id(model)] = stack.enter_context(ThreadPoolExecutor(count))
            try:
                jobs = {pools[id(call.model)].submit(make, call): call.key for call in calls}
                self._progress.clips(0, len(jobs))
                for job in as_completed(jobs):
                    with suppress(StoppedError):
                        made[jobs[job]] = job.result()
                    self._progress.clips(len(made), len(jobs))
            finally:
                # A request that is on its way is waited for, since it is paid for.
                stop.set()
                for adapter in self._adapters.values():
                    getattr(adapter, "stop", lambda: None)()
                if any(job.running() for job in jobs):
                    self._progress.note("Waiting for requests that are paid for; do not stop again")
        return made
