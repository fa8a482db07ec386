"""Road users in pictures and videos, by the detector and the tracker that people are found with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Detections, Tracks
from ..errors import InputError, naming_file, needs_extra
from ..io.video import Frame, Video
from ..kernels.arrays import NDArray
from ..pipeline import Progress
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..pipeline.context import ClipContext
from ..pipeline.detect import detect_video
from ..pipeline.inputs import ClipList
from ..pipeline.models import Models
from ..tracking.classes import classes_to_detect, parse_classes, track_classes
from ..tracking.nms import nms_per_frame
from .scenario.readers import IGNORED, ImageBoxes, require_class
from .site.geometry import xywh_to_xyxy

_WANTED = parse_classes("all")
_SURE = 0.7


def picture_at(path: Path) -> NDArray:
    with needs_extra("video"):
        from ..io.video.pillow import read_rgb_image
    if not path.is_file():
        raise InputError("is no file; check the path", code="unreadable")
    return read_rgb_image(path)


def named_picture(path: Path) -> NDArray:
    """Its errors name the file."""
    with naming_file(path):
        return picture_at(path)


class Finder:
    """Loads the detector when it is first needed."""

    def __init__(self, plan: ScoreConfig, progress: Progress) -> None:
        self.plan = replace(plan, classes=classes_to_detect(_WANTED), only_detects=True)
        self._progress = progress

    @cached_property
    def models(self) -> Models:
        return Models(self.plan, self._progress)

    def watch(self, video: Video) -> tuple[Detections, ClipContext]:
        return detect_video(video, video, self.models)

    def tracks_of(self, detected: tuple[Detections | Tracks, ClipContext]) -> Tracks:
        detections, context = detected
        assert isinstance(detections, Detections)
        return track_classes(detections, _WANTED, self.plan.settings.tracker, context.cues)

    def in_picture(self, image: NDArray) -> ImageBoxes:
        from ..models.detectors.search import KeyframeSearch

        found = KeyframeSearch(self.models.detector, self.plan.classes)(Frame(1, 0, image))
        names = (self.plan.classes[label] for label in found.label)
        kinds = np.array(
            [require_class(name, self.plan.settings.traffic) for name in names], object
        )
        keep, size = (found.score >= _SURE) & (kinds != IGNORED), (image.shape[1], image.shape[0])
        if keep.any():
            tracker, frame = self.plan.settings.tracker, np.ones(keep.sum(), int)
            rows = Detections(frame=frame, box=found.box[keep], score=found.score[keep], fps=1)
            keep[keep] = nms_per_frame(rows, tracker.max_iou, tracker.max_containment)
        return ImageBoxes(
            size, xywh_to_xyxy(found.box[keep]) / np.tile(size, 2), kinds[keep].tolist()
        )


class Watched:
    """Videos that have been through the detector, in an ordinary run folder. So the work is
    resumed, reused and spread over workers as that of `pedra score` is."""

    def __init__(
        self,
        videos: Sequence[ClipSpec],
        finder: Finder,
        progress: Progress,
        folder: Path,
        spread: dict[str, Any],
    ) -> None:
        from ..runs.api import score_clips
        from ..runs.options import RunOptions
        from ..runs.reader import RunReader

        where = RunOptions.of(out=folder, **spread)
        listed = ClipList([*videos], ())
        score_clips(listed, finder.plan, where, progress, may_use_workers=True, has_final_ids=True)
        self._run, self._finder = RunReader(folder), finder
        self._rows = {clip: row for row, clip in enumerate(self._run.column("clip"))}

    def tracks_of(self, id: str) -> Tracks:
        if (row := self._rows.get(id)) is None:
            raise InputError(
                "another job has taken its place in the run; verify it again", code="unfinished"
            )
        if (reading := self._run.detections(row)) is None:
            reason, code = (self._run.column(name)[row] for name in ("reason", "reason_code"))
            raise InputError(reason or "is not tracked yet", code=code or "unfinished")
        return self._finder.tracks_of(reading)
