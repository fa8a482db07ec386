"""What goes to a worker, and what comes back."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from ... import __version__
from ...errors import PedraError
from ...pipeline.clip import ClipSpec
from ...pipeline.config import ScoreConfig
from ...pipeline.results import ClipScore
from ..keys import Revisions


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: ScoreConfig
    out: Path | None  # without a run folder, the scores come back from the workers
    revisions: Revisions
    timeout: float  # the seconds for which a clip may show no progress
    version: str = __version__
    folder: Path = field(default_factory=Path.cwd)  # where relative paths start
    token: str = field(default_factory=secrets.token_hex)


@dataclass(frozen=True)
class Batch:
    subjects: list[ClipSpec]
    is_heavy: bool = False  # whether its videos have to be decoded
    deaths: int = 0  # of workers that had this batch

    def singly(self) -> list["Batch"]:
        return [Batch([subject], self.is_heavy) for subject in self.subjects]


@dataclass(frozen=True)
class BatchResult:
    scores: tuple[ClipScore, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    mishap: PedraError | None = None  # why the batch has no scores; some clip in it may be to blame
