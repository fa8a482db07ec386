"""What goes to an executor, and what comes back."""

import io
import pickle
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ... import __version__
from ...errors import ModelError, PedraError
from ...pipeline.config import ScoreConfig
from ...pipeline.progress import Progress
from ...timing import take_seconds

WORKER_DIED = "worker_died"


@dataclass(frozen=True)
class Batch:
    items: list[Any]
    is_heavy: bool = False  # whether its videos have to be decoded
    deaths: int = 0  # of workers that had this batch


@dataclass(frozen=True)
class BatchResult:
    values: Sequence[Any] = ()  # one for each item, unless the runner has stored them
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    error: PedraError | None = None  # why there are none; some item may be to blame


class Runner(ABC):
    """Runs a job's batches in one process, and keeps what they share, such as networks."""

    def warm_up(self, batch: Batch) -> None:  # noqa: B027
        """What goes wrong here is no item's fault."""

    @abstractmethod
    def compute(self, items: list[Any]) -> Sequence[Any]: ...

    def run(self, batch: Batch) -> BatchResult:
        try:
            return BatchResult(self.compute(batch.items), take_seconds())
        except ModelError as error:
            return BatchResult(error=error.with_traceback(None))


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """All that a worker needs beside its batches."""

    config: ScoreConfig
    timeout: float  # the seconds for which an item may show no progress
    version: str = __version__
    folder: Path = field(default_factory=Path.cwd)  # where relative paths start
    token: str = field(default_factory=secrets.token_hex)

    @abstractmethod
    def runner(self, progress: Progress) -> Runner: ...


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many batches to have in flight."""

    def submit(self, batch: Batch) -> Future[BatchResult]: ...

    def close(self) -> None:
        """Drops what is in flight."""


class _WorkerPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError("workers do not run the user's script")
        return NotImplemented


def can_reach_workers(value: object) -> bool:
    try:
        _WorkerPickler(io.BytesIO()).dump(value)
    except Exception:  # a user's object may raise anything
        return False
    return True
