"""Makes the uncached calls concurrently or, in a dry run, lists them."""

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
from ..adapters import load_adapter
from ..adapters.interfaces import REJECTED
from ..records.experiment import Model
from .calls import CallResult, CallRunner, CallStore, ModelCall, StoppedError, may_be_retried

_HOSTED_CONCURRENCY = 4


class CallDispatcher:
    def __init__(
        self,
        store: CallStore,
        directory: Path,
        progress: Progress,
        *,
        dry_run: bool,
        retry_failed: bool,
    ) -> None:
        self.store, self.dry_run, self._retry_failed = store, dry_run, retry_failed
        self._directory, self._progress, self._adapters = directory, progress, dict[int, Any]()
        self.new: dict[str, dict[str, Any]] = {}  # each call that was not stored, by its key
        self.reused: set[str] = set()
        self._accepted: set[int] = set()  # models with a request that was not rejected

    def prepare(self, stage: str, models: Sequence[Model]) -> None:
        """Loads the adapters, so that a missing key or SDK fails before anything is paid for."""
        self._adapters |= {
            id(model): load_adapter(model, stage, self._directory) for model in models
        }

    def takes_seed(self, model: Model) -> bool:
        return bool(getattr(self._adapters.get(id(model)), "takes_seed", False))

    def _stored(self, call: ModelCall) -> CallResult | None:
        result = self.store.result(call)
        is_retried = self._retry_failed and call.key not in self.new
        if result and not result.is_ok and is_retried and may_be_retried(result.state):
            return None
        return result

    def _blanket_rejections(
        self, calls: Sequence[tuple[str, ModelCall]], by_key: dict[str, CallResult | None]
    ) -> list[tuple[ModelCall, CallResult]]:
        """The calls of models that have rejected every request. The cause is then the account or
        the experiment, in a message that no pattern matches."""
        ended = [(call, result) for _, call in calls if (result := by_key[call.key])]
        self._accepted |= {
            id(call.model) for call, end in ended if end.state.error_code != REJECTED
        }
        return [(call, result) for call, result in ended if id(call.model) not in self._accepted]

    def results(self, calls: Sequence[tuple[str, ModelCall]]) -> list[CallResult | None]:
        """The results of (slot id, call) pairs. In a dry run, an uncached call gives None."""
        by_key = {call.key: self._stored(call) for _, call in calls}
        by_key |= {call.key: None for call, _ in self._blanket_rejections(calls, by_key)}
        self.reused |= {key for key, result in by_key.items() if result and key not in self.new}
        missing: dict[str, ModelCall] = {}
        for id, call in calls:
            if not by_key[call.key] and missing.setdefault(call.key, call) is call:
                request = call.request
                self.new[call.key] = {"id": id, "stage": request.stage, "model": call.model.label}
                self.new[call.key] |= {"references": [*request.images], "prompt": request.prompt}
                self.new[call.key] |= {"seconds": request.seconds, "size": request.size}
        if missing and not self.dry_run:
            with output_errors(self.store.folder):
                by_key |= self._execute([*missing.values()])
            for call, result in self._blanket_rejections(calls, by_key):
                raise UsageError(
                    f"{call.model.label}: the provider rejects every request "
                    f"({result.state.message}); check the account, `model`, `size` and `options`",
                    code=REJECTED,
                )
        return [by_key[call.key] for _, call in calls]

    def _execute(self, calls: Sequence[ModelCall]) -> dict[str, CallResult]:
        stop, jobs, finished = threading.Event(), dict[Future[CallResult], str](), {}

        def make(call: ModelCall) -> CallResult:
            try:
                return CallRunner(call, self._adapters[id(call.model)], self.store, stop).run()
            except BaseException:
                stop.set()
                raise

        self._progress.note(f"Making {counted(len(calls), f'{calls[0].request.stage} call')}")
        with ExitStack() as stack:
            pools = {}
            for model in {id(call.model): call.model for call in calls}.values():
                count = model.concurrency or (_HOSTED_CONCURRENCY if model.is_hosted else 1)
                pools[id(model)] = stack.enter_context(ThreadPoolExecutor(count))
            try:
                jobs = {pools[id(call.model)].submit(make, call): call.key for call in calls}
                self._progress.clips(0, len(jobs))
                for job in as_completed(jobs):
                    with suppress(StoppedError):
                        finished[jobs[job]] = job.result()
                    self._progress.clips(len(finished), len(jobs))
            finally:
                # Requests in flight are paid for, so they are awaited.
                stop.set()
                for adapter in self._adapters.values():
                    getattr(adapter, "stop", lambda: None)()
                if any(job.running() for job in jobs):
                    self._progress.note("Waiting for requests that are paid for; do not stop again")
        return finished
