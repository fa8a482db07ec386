"""What a clip's input gives beside its rows, and the cache of its stages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from ..data import Notice
from ..io.video import Frame
from ..models.detectors.search import Closeups
from ..models.runtimes.base import RuntimeRecord
from ..settings import Settings
from ..tracking import NO_CUES, Cues
from .video import VideoSource

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class ClipContext:
    """Made by `detect`, so that later stages need no further pass over the pixels."""

    notices: list[Notice] = field(default_factory=list)
    cues: Cues = NO_CUES  # colours, tracklets, cuts and the camera's motion
    runtime: RuntimeRecord | None = None  # where a network ran
    video: VideoSource | None = None  # for the stages that must see pixels again
    span: tuple[float, int] | None = None  # a video's seconds and analysed frames
    camera_speed: float | None = None  # of the background, in long sides of the frame a second
    # These two save decoding and searching when events are confirmed, and change no result.
    kept_frames: dict[int, Frame] = field(default_factory=dict)
    closeups: Closeups = field(default_factory=dict)

    @property
    def is_detected(self) -> bool:
        """Whether the boxes came from the pixels, and not from a file."""
        return self.cues.tracklets is not None

    def warnings(self, settings: Settings) -> list[Notice]:
        if self.camera_speed is None or self.camera_speed <= settings.video.max_camera_speed:
            return list(self.notices)
        message = (
            f"the background moves by {self.camera_speed:.1%} of the frame a second, so the metres "
            "also rest on the camera's recovered motion"
        )
        return [*self.notices, Notice("camera_moves", message)]


class StageCache:
    """One clip's results, by stage: "detections", "tracks" and "geometry". A run folder extends it
    to load them."""

    def __init__(self) -> None:
        self.results: dict[str, Any] = {}

    def _load(self, stage: str) -> Any:
        return None

    def get(self, stage: str) -> Any:
        """None if the stage has yet to run."""
        if stage not in self.results and (stored := self._load(stage)) is not None:
            self.results[stage] = stored
        return self.results.get(stage)

    def run(
        self,
        stage: str,
        function: Callable[_Arguments, _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        if self.get(stage) is None:
            self.results[stage] = function(*arguments, **options)
        result: _Result = self.results[stage]
        return result
