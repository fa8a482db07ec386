"""Who does the batches on this machine."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Protocol

from ...pipeline.progress import Progress
from ..runner import BatchRunner
from .job import Batch, BatchResult, Job
from .process import WorkerProcess, WorkerSlot


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many batches to have under way."""

    def submit(self, batch: Batch, done: Callable[[Future[BatchResult]], object]) -> None: ...

    def close(self) -> None:
        """Drops what is under way."""


class ProgressRelay(Progress):
    """Passes on each note once, and the frames only where there is one worker."""

    def __init__(self, progress: Progress, *, with_frames: bool) -> None:
        self._progress, self._with_frames = progress, with_frames
        self._said: set[str] = set()

    def frames(self, done: int, total: int) -> None:
        if self._with_frames:
            self._progress.frames(done, total)

    def note(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._progress.note(message)


class InlineExecutor:
    capacity = 1

    def __init__(self, job: Job, progress: Progress) -> None:
        self._desk = BatchRunner(job, ProgressRelay(progress, with_frames=True))

    def submit(self, batch: Batch, done: Callable[[Future[BatchResult]], object]) -> None:
        future: Future[BatchResult] = Future()
        self._desk.warm_up(batch)
        future.set_result(self._desk.do(batch))
        done(future)

    def close(self) -> None:
        pass


class ProcessExecutor:
    def __init__(self, job: Job, seats: list[WorkerSlot], progress: Progress) -> None:
        # A second batch waits for each worker, so that none idles while the parent is busy.
        self.capacity = 2 * len(seats)
        relay = ProgressRelay(progress, with_frames=len(seats) == 1)
        self._workers = [WorkerProcess(job, seat, relay) for seat in seats]
        self._idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(seats))

    def _do(self, batch: Batch) -> BatchResult:
        worker = self._idle.get()
        try:
            return worker.do(batch)
        finally:
            self._idle.put(worker)

    def submit(self, batch: Batch, done: Callable[[Future[BatchResult]], object]) -> None:
        self._threads.submit(self._do, batch).add_done_callback(done)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()
