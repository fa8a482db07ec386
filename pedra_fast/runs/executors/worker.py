"""The program of a worker process."""

import os
import threading
import time
from multiprocessing.connection import Connection
from typing import NoReturn

from ... import __version__
from ...errors import InputError, PedraError, UsageError, first_line
from ...pipeline.progress import Progress
from .job import Batch, BatchResult, Job, Runner

_HEARTBEAT_SECONDS = 0.2
# A worker on a cluster would otherwise hold its memory for ever, after a client that was killed.
_IDLE_SECONDS = 300


class _Heartbeat(Progress):
    """Tells the parent that the work goes on."""

    def __init__(self, parent: Connection) -> None:
        self._parent, self._last, self._lock = parent, 0.0, threading.Lock()

    def send(self, kind: str, value: object = None) -> None:
        with self._lock:
            self._parent.send((kind, value))

    def _beat(self, frames: tuple[int, int] | None = None) -> None:
        if time.monotonic() - self._last >= _HEARTBEAT_SECONDS:
            self._last = time.monotonic()
            self.send("alive", frames)

    def clips(self, done: int, total: int) -> None:
        self._beat()

    def frames(self, done: int, total: int) -> None:
        self._beat((done, total))

    def alive(self) -> None:
        self._beat()

    def note(self, message: str) -> None:
        self._last = 0.0
        self.send("note", message)


def _end_with_parent() -> NoReturn:
    os.read(0, 1)  # it never writes, so this returns when it is gone
    os._exit(1)


def _runner_for(job: Job, progress: Progress) -> Runner:
    if job.version != __version__:
        raise UsageError(
            f"a worker has pedra_fast {__version__}, and this is {job.version}; "
            "install the same on all"
        )
    return job.runner(progress)


def _run(runner: Runner, batch: Batch) -> BatchResult:
    try:
        return runner.run(batch)
    except PedraError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        message = f"met a fault in pedra_fast ({cause}); --workers 0 shows where"
        return BatchResult(error=InputError(message, code="internal_error"))


def serve(descriptor: int) -> NoReturn:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent = Connection(descriptor)
    heartbeat = _Heartbeat(parent)
    try:
        try:
            runner = _runner_for(parent.recv(), heartbeat)
            while parent.poll(_IDLE_SECONDS):
                runner.warm_up(batch := parent.recv())
                heartbeat.send("begun")
                heartbeat.send("result", _run(runner, batch))
        except PedraError as error:
            heartbeat.send("error", error)
    except (EOFError, ConnectionError):
        pass
    os._exit(0)
