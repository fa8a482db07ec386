from typing import NamedTuple


class JobStats(NamedTuple):
    clips: int
    workers: int
    seconds: float
    stages: dict[str, float]  # the seconds of all workers together


class Progress:
    """Hears how the work goes. This one does nothing with it."""

    def clips(self, done: int, total: int) -> None:
        pass

    def frames(self, done: int, total: int) -> None:
        """The analysed frames of the current video."""

    def note(self, message: str) -> None:
        """Why there will be a wait."""

    def alive(self) -> None:
        """A long step that has no count begins."""

    def spent(self, effort: JobStats) -> None:
        """At the end of a job."""
