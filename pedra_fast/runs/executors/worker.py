"""The program of a worker process."""

import os
import threading
import time
from multiprocessing.connection import Connection
from typing import NoReturn

from ...errors import InputError, PedraError, first_line
from ...pipeline.progress import Progress
from ..runner import BatchRunner
from .job import Batch, BatchResult

_SECONDS_BETWEEN_SIGNS = 0.2
# A worker on a cluster would otherwise hold its memory for ever, after a client that was killed.
_IDLE_SECONDS = 300


class _Signs(Progress):
    """Tells the parent that the work goes on."""

    def __init__(self, parent: Connection) -> None:
        self._parent, self._last, self._lock = parent, 0.0, threading.Lock()

    def send(self, kind: str, value: object = None) -> None:
        with self._lock:
            self._parent.send((kind, value))

    def _sign(self, frames: tuple[int, int] | None = None) -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_SIGNS:
            self._last = time.monotonic()
            self.send("alive", frames)

    def clips(self, done: int, total: int) -> None:
        self._sign()

    def frames(self, done: int, total: int) -> None:
        self._sign((done, total))

    def alive(self) -> None:
        self._sign()

    def note(self, message: str) -> None:
        self._last = 0.0
        self.send("note", message)


def _end_with_parent() -> NoReturn:
    os.read(0, 1)  # it never writes, so this returns when it is gone
    os._exit(1)


def _outcome(desk: BatchRunner, batch: Batch) -> BatchResult:
    try:
        return desk.do(batch)
    except PedraError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        message = f"met a fault in pedra_fast ({cause}); --workers 0 shows where"
        return BatchResult(mishap=InputError(message, code="internal_error"))


def serve(descriptor: int) -> NoReturn:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent = Connection(descriptor)
    signs = _Signs(parent)
    try:
        try:
            desk = BatchRunner(parent.recv(), signs)
            while parent.poll(_IDLE_SECONDS):
                desk.warm_up(batch := parent.recv())
                signs.send("begun")
                signs.send("outcome", _outcome(desk, batch))
        except PedraError as error:
            signs.send("error", error)
    except (EOFError, ConnectionError):
        pass
    os._exit(0)
