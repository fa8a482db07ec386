"""A worker process, as its parent sees it. One that dies or hangs is replaced."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

from ...errors import InputError, PedraError
from ...pipeline.progress import Progress
from .job import Batch, BatchResult, Job

DIED = "worker_died"
# A new interpreter, since a fork is unsafe beside threads and CUDA, and multiprocessing's spawn
# would run the user's script again.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__package__}.worker import serve; serve(int(sys.argv[1]))"
)
_THREAD_VARIABLES = (
    "PEDRA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# For loading a model or building an engine.
_LONGEST_WAIT = 3600.0
_TICK = 0.25
_STARTS = 3


class WorkerSlot(NamedTuple):
    threads: int
    card: int | None = None  # the GPU, where the job leaves that open


def _ending(status: int) -> str:
    return f"{signal.strsignal(-status)}".lower() if status < 0 else f"exit status {status}"


class WorkerProcess:
    def __init__(self, job: Job, seat: WorkerSlot, progress: Progress) -> None:
        if seat.card is not None:
            job = replace(
                job, plan=replace(job.plan, choice=replace(job.plan.choice, card=seat.card))
            )
        self._job = replace(job, plan=replace(job.plan, stay=True))
        self._threads, self._progress = seat.threads, progress
        self._child: subprocess.Popen[bytes] | None = None
        self._lock, self._is_closed = threading.Lock(), False
        self._line: Connection

    def _start(self) -> None:
        self._line, theirs = Pipe()
        # More threads in BLAS would change the order of its sums.
        threads = dict.fromkeys(_THREAD_VARIABLES, str(self._threads)) | {
            "OPENBLAS_NUM_THREADS": "1"
        }
        paths = [os.path.abspath(path) for path in sys.path]  # noqa: PTH100
        with self._lock, theirs:
            if self._is_closed:
                raise PedraError("the job has stopped")
            try:
                self._child = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *paths],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    cwd=self._job.folder if self._job.folder.is_dir() else None,
                    env=os.environ | threads,
                    process_group=0,  # Ctrl-C is for the parent
                )
            except OSError as error:
                raise PedraError(
                    f"a worker cannot start ({error.strerror}); lower --workers"
                ) from None
        self._line.send(self._job)

    def do(self, batch: Batch) -> BatchResult:
        for _ in range(_STARTS):
            self._has_begun = False
            try:
                if self._child is None:
                    self._start()
                self._line.send(batch)
                outcome = self._wait()
            except (EOFError, ConnectionError):
                ending = _ending(self._end())
                if not self._has_begun:
                    continue
                message = f"its worker died ({ending}); check the file, and the node's memory"
                outcome = BatchResult(mishap=InputError(message, code=DIED))
            if outcome.mishap:
                self._end()
            return outcome
        raise PedraError(
            f"a worker ends before its first clip ({ending}); lower --workers if memory is short",
            code="no_worker",
        )

    def _wait(self) -> BatchResult:
        """Counts ticks and not the clock, which runs on while a job is suspended."""
        patience, silence = max(self._job.timeout, _LONGEST_WAIT), 0.0
        limit = patience
        while silence < limit:
            if not self._line.poll(_TICK):
                silence += _TICK
                continue
            kind, value = self._line.recv()
            if kind == "outcome":
                assert isinstance(value, BatchResult)
                return value
            if kind == "error":
                raise value
            if kind == "note":
                self._progress.note(value)
            elif value:
                self._progress.frames(*value)
            self._has_begun |= kind == "begun"
            silence, limit = (
                0.0,
                self._job.timeout if self._has_begun and kind != "note" else patience,
            )
        if not self._has_begun:
            raise PedraError(f"a worker is not ready after {limit:g} s; check its node and GPU")
        message = f"showed no progress for {limit:g} s; check the file, or raise --timeout"
        return BatchResult(mishap=InputError(message, code="timed_out"))

    def _end(self) -> int:
        with self._lock:
            child, self._child = self._child, None
        if child is None:
            return 0
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        # One that is stuck in the kernel, as on a lost mount, cannot be waited for.
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=5)
        return child.returncode or 0

    def close(self) -> None:
        """From any thread. What it was doing is lost, and nothing else."""
        self._is_closed = True
        self._end()
