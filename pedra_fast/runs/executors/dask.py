"""Batches on Dask distributed. Each runs in a child of a Dask worker, as it does on one machine,
so that a bad clip costs the cluster no worker."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from ...errors import InputError, PedraError, UsageError, first_line, needs_extra
from ...pipeline.config import ScoreConfig
from ...pipeline.progress import Progress
from ..keys import Revisions
from ..models import model_names, ready_models
from .job import Batch, BatchResult, Job
from .process import DIED, WorkerProcess, WorkerSlot

_SECONDS_TO_CONNECT = 20
# Enough for any cluster, and few enough for its scheduler.
_MOST_UNDER_WAY = 4096

# In a Dask worker, by job.
_children: defaultdict[str, dict[object, tuple[WorkerProcess, threading.Lock]]] = defaultdict(dict)
_children_lock = threading.Lock()


def _do(job: Job, batch: Batch) -> BatchResult:
    """A Dask worker's threads have a child each, but share one where there is a GPU."""
    from distributed import get_worker

    worker, shared = get_worker(), job.plan.choice.on_gpu
    owner = worker.address if shared else threading.get_ident()
    with _children_lock:
        if owner not in _children[job.token]:
            seat = WorkerSlot(worker.state.nthreads if shared else 1)
            _children[job.token][owner] = WorkerProcess(job, seat, Progress()), threading.Lock()
        child, turn = _children[job.token][owner]
    with turn:
        return _caught(child.do, batch)  # type: ignore[no-any-return]


def _caught(work: Callable[..., Any], *arguments: Any) -> Any:
    """Our errors come back as values, or Dask would log each with a traceback."""
    try:
        return work(*arguments)
    except PedraError as error:
        return error.with_traceback(None)


def _dismiss(token: str) -> None:
    with _children_lock:
        children = _children.pop(token, {})
    for child, _ in children.values():
        child.close()


def _absolute(model: str) -> str:
    return str(Path(model).absolute()) if Path(model).is_dir() else model


def _from_anywhere(plan: ScoreConfig) -> ScoreConfig:
    """A Dask worker has a current folder of its own."""
    detector, depth = plan.settings.detector, plan.settings.depth
    settings = plan.settings._with("detector", model=_absolute(detector.model))._with(
        "depth",
        model=_absolute(depth.model),
        reconstruction_model=_absolute(depth.reconstruction_model),
    )
    return replace(plan, settings=settings)


class Cluster:
    def __init__(self, address: str, progress: Progress) -> None:
        with needs_extra("cluster"):
            from distributed import Client
        self._address = address
        try:
            self._client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except Exception as error:  # a bad address raises one of many
            raise UsageError(
                f"{address}: no Dask scheduler answers ({first_line(error)}); check --scheduler",
                code="no_scheduler",
            ) from None
        threads = sum(self._client.nthreads().values())
        if not threads:
            progress.note(f"Waiting for workers to join {address}")
        self.workers = threads

    def ready_models(self, plan: ScoreConfig, *, detects: bool) -> Revisions:
        """On a worker, since this machine need not have them."""
        work = ready_models, _from_anywhere(plan), detects, print
        revisions = self._result(self._client.submit(_caught, *work, pure=False))
        if isinstance(revisions, BatchResult):
            raise PedraError(
                f"{self._address}: workers die while they ready the models; give them more "
                "memory, or run `pedra fetch` first",
                code="cluster_failed",
            )
        return {name: revisions[_absolute(name)] for name in model_names(plan, detects=detects)}

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            result = future.result()
        except KilledWorker:
            message = "its Dask workers died; check the file, and the nodes' memory"
            return BatchResult(mishap=InputError(message, code=DIED))
        except Exception as error:
            raise PedraError(
                f"{self._address}: the cluster failed ({first_line(error)}); check that it is up, "
                "and that its workers have this pedra_fast",
                code="cluster_failed",
            ) from error
        if isinstance(result, PedraError):
            raise result
        return result

    def crew(self, job: Job) -> "DaskExecutor":
        return DaskExecutor(self, job)

    def close(self) -> None:
        self._client.close()


class DaskExecutor:
    capacity = _MOST_UNDER_WAY

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster, self._client, self._job = cluster, cluster._client, job
        self._under_way: set[Any] = set()  # Dask drops a task that nobody holds

    def submit(self, batch: Batch, done: Callable[[Future[BatchResult]], object]) -> None:
        def finish(task: Any) -> None:
            future: Future[BatchResult] = Future()
            try:
                future.set_result(self._cluster._result(task))
            except PedraError as error:
                future.set_exception(error)
            self._under_way.discard(task)
            done(future)

        # In a partial, or Dask would search the batch for tasks.
        task = self._client.submit(partial(_do, self._job, batch), key=f"pedra-{uuid4().hex}")
        self._under_way.add(task)
        task.add_done_callback(finish)

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone
            self._client.cancel(list(self._under_way))
            self._client.run(_dismiss, self._job.token, on_error="ignore")
