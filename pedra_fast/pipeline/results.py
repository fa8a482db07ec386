from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

from ..data import Notice, Trajectories
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..metrics import Totals, means, pooled
from ..metrics.heights import NO_FAILURES, shares_by_height

SCHEMA = 1
STATUSES = ("ok", "unmeasurable", "failed")


class EventList(Protocol):
    def to_dicts(self) -> list[dict[str, Any]]: ...


@dataclass(frozen=True, kw_only=True)
class ClipScore:
    """One clip's result. A metric that cannot be computed is None."""

    id: str
    source: str | None  # None for data given in memory
    status: Literal["ok", "unmeasurable", "failed"]
    geometry: dict[str, Any]
    runtime: dict[str, str | None] | None = None  # None where no network ran
    warnings: tuple[Notice, ...] = ()
    reason: str | None = None
    reason_code: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None  # from its first analysed frame to its last
    reward: float | None = None  # only from a Scorer
    _totals: Totals = field(default_factory=dict, repr=False)
    _events: EventList | None = field(default=None, repr=False, compare=False)
    _by_height: NDArray | None = field(default=None, repr=False, compare=False)
    _load: Callable[[], Trajectories] | None = field(default=None, repr=False, compare=False)

    @property
    def trajectories(self) -> Trajectories | None:
        """In metres, before smoothing, from its run folder. None unless the clip is `ok`."""
        if self.status != "ok":
            return None
        if self._load is None:
            raise UsageError("trajectories are kept only in a run folder; pass out= to `score`")
        return self._load()

    @property
    def metrics(self) -> dict[str, float | None]:
        return means(self._totals)

    @property
    def tracks(self) -> dict[str, int]:
        """How many tracks were measured in metres, and how many were too short to measure."""
        kept, short = self._totals.get("velocity"), self._totals.get("dropped_tracks")
        return {"measured": kept.size if kept else 0, "dropped": int(short.sum) if short else 0}

    @property
    def events(self) -> list[dict[str, Any]]:
        """Why each track starts and ends, in order of time."""
        return self._events.to_dicts() if self._events else []

    @property
    def by_height(self) -> list[dict[str, Any]]:
        """The shares of tracks that fail, by their height in pixels."""
        return _pooled_by_height([self])

    def to_dict(self) -> dict[str, Any]:
        reason = {"reason": self.reason, "reason_code": self.reason_code}
        return {
            "id": self.id,
            "source": self.source,
            "labels": dict(self.labels),
            "status": self.status,
            **(reason if self.status != "ok" else {}),
            "seconds": self.seconds,
            **({} if self.reward is None else {"reward": self.reward}),
            "metrics": self.metrics,
            "tracks": self.tracks,
            "geometry": dict(self.geometry),
            "runtime": self.runtime and dict(self.runtime),
            "events": self.events,
            "by_height": self.by_height,
            "warnings": [asdict(warning) for warning in self.warnings],
        }


def _pooled_by_height(clips: Iterable[ClipScore]) -> list[dict[str, Any]]:
    counts = (clip._by_height for clip in clips if clip._by_height is not None)
    return shares_by_height(sum(counts, NO_FAILURES))


@dataclass(frozen=True, kw_only=True)
class Scores:
    clips: Sequence[ClipScore]
    skipped: tuple[str, ...] = ()  # files in the given folders that are no clips of a known kind
    unfinished: tuple[str, ...] = ()  # the ids of the clips that have no result yet
    protocol: dict[str, Any] | None = None  # its `name`, and the `differences` that remain
    # What the call changed or repaired in its run folder, as the command prints it.
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def counts(self) -> dict[str, int]:
        return {status: sum(clip.status == status for clip in self.clips) for status in STATUSES}

    @property
    def summary(self) -> dict[str, float | None]:
        """Each metric over the pooled samples of all clips, not the mean of their means."""
        return means(pooled([clip._totals for clip in self.clips]))

    @property
    def by_height(self) -> list[dict[str, Any]]:
        return _pooled_by_height(self.clips)

    def to_dict(self) -> dict[str, Any]:
        """The document that `pedra score --json` prints."""
        clips = [clip.to_dict() for clip in self.clips]
        return {"schema": SCHEMA, "clips": clips} | self._overall()

    def _overall(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "summary": self.summary,
            "by_height": self.by_height,
            "skipped": list(self.skipped),
            "unfinished": list(self.unfinished),
            **({"protocol": self.protocol} if self.protocol else {}),
        }

    def _troubled(self) -> Iterable[ClipScore]:
        """The clips with a warning or a reason."""
        return (clip for clip in self.clips if clip.warnings or clip.reason)

    def _runtimes(self) -> list[dict[str, str | None]]:
        return [*{str(clip.runtime): clip.runtime for clip in self.clips if clip.runtime}.values()]
