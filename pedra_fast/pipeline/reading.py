from collections.abc import Callable
from dataclasses import dataclass, field

from ..data import Detections, Notice, Tracks, Trajectories
from ..errors import UnmeasurableError
from ..geometry import Placement
from ..geometry.registration import Registration
from ..io.video import Frame
from ..models.detectors.closeups import Closeups
from ..models.runtime import RuntimeRecord
from ..settings import Settings
from ..tracking import NO_CUES, Cues, split_at_cuts, track
from ..tracking.classes import without_riders

Rows = Detections | Tracks | Trajectories


@dataclass(frozen=True)
class Reading:
    """What was read from one input."""

    rows: Rows
    notices: list[Notice] = field(default_factory=list)
    runtime: RuntimeRecord | None = None  # where a network ran
    cues: Cues = NO_CUES
    place_by_depth: Callable[[Tracks], Placement] | None = None  # where that method is chosen
    span: tuple[float, int] | None = None  # a video's seconds and analysed frames
    drift: float | None = None  # of its background, in long sides of the picture a second
    registration: Registration | UnmeasurableError | None = None  # where it has a start frame
    pictures: dict[int, Frame] = field(default_factory=dict)  # kept until events are confirmed

    def __post_init__(self) -> None:
        if self.cues.scene and isinstance(self.rows, Tracks):
            object.__setattr__(self, "rows", split_at_cuts(self.rows, self.cues.scene.cuts))

    def warnings(self, settings: Settings) -> list[Notice]:
        if self.drift is None or self.drift <= settings.video.max_camera_speed:
            return list(self.notices)
        message = (
            f"the background moves by {self.drift:.1%} of the picture a second, so the metres also "
            "rest on the camera's recovered motion"
        )
        return [*self.notices, Notice("camera_moves", message)]

    @property
    def is_detected(self) -> bool:
        """Whether the boxes are this package's own, from the pixels."""
        return self.cues.tracklets is not None

    def people(self, settings: Settings) -> Tracks:
        """Of boxes, which are tracked if they have no identities."""
        assert not isinstance(self.rows, Trajectories)
        if isinstance(self.rows, Tracks):
            return self.rows._people()
        is_person = self.rows._is_person()
        people, cues = self.rows._where(is_person), self.cues.of_rows(is_person)
        return without_riders(track(people, settings.tracker, cues))


@dataclass
class Stages:
    """What each stage made of one clip. A stage whose result is here already does not run."""

    reading: Reading | None = None
    tracks: Tracks | None = None
    placement: Placement | UnmeasurableError | None = None
    closeups: Closeups = field(default_factory=dict)  # by which events were confirmed

    def known_tracks(self, boxes: Detections | Tracks) -> Tracks | None:
        """Those of these boxes, which give stored tracks their frames."""
        return self.tracks
