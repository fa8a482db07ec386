"""How a caller hears of the work's progress."""

from typing import NamedTuple


class JobStats(NamedTuple):
    clips: int
    workers: int
    seconds: float
    stages: dict[str, float]  # the seconds of all workers together


class Progress:
    """The base class ignores every report."""

    def clips(self, done: int, total: int) -> None:
        pass

    def frames(self, done: int, total: int) -> None:
        """The analysed frames of the current video."""

    def note(self, message: str) -> None:
        """Why there will be a wait."""

    def alive(self) -> None:
        """A long step that has no count begins."""

    def finished(self, stats: JobStats) -> None:
        """At the end of a job."""
