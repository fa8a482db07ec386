from collections.abc import Callable
from dataclasses import dataclass, field

from ..data import Detections, Notice, Tracks, Trajectories
from ..geometry import Placement
from ..models.runtime import RuntimeRecord
from ..settings import Settings
from ..tracking import NO_CUES, Cues, split_at_cuts, track

Rows = Detections | Tracks | Trajectories


@dataclass(frozen=True)
class Reading:
    """What was read from one input."""

    rows: Rows
    notices: list[Notice] = field(default_factory=list)
    runtime: RuntimeRecord | None = None  # where a network ran
    cues: Cues = NO_CUES
    place_by_depth: Callable[[Tracks], Placement] | None = None  # where that method is chosen

    def __post_init__(self) -> None:
        if self.cues.scene and isinstance(self.rows, Tracks):
            object.__setattr__(self, "rows", split_at_cuts(self.rows, self.cues.scene.cuts))

    def people(self, settings: Settings) -> Tracks:
        """Of boxes, which are tracked if they have no identities."""
        assert not isinstance(self.rows, Trajectories)
        if isinstance(self.rows, Tracks):
            return self.rows._people()
        return track(self.rows._people(), settings.tracker, self.cues)
