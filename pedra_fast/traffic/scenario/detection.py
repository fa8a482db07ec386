"""Detects and tracks road users, with the stages that pedestrians go through."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...data import Detections, Tracks
from ...errors import InputError
from ...io.video import Frame, Video
from ...kernels.arrays import NDArray
from ...pipeline import Progress
from ...pipeline.clip import ClipSpec
from ...pipeline.config import ScoreConfig
from ...pipeline.context import ClipContext
from ...pipeline.detect import detect_video
from ...pipeline.inputs import ClipList
from ...pipeline.models import Models
from ...runs.options import RunOptions
from ...tracking.classes import classes_to_detect, parse_classes, track_classes
from ...tracking.nms import nms_per_frame
from ..site.geometry import xywh_to_xyxy
from .readers import IGNORED, ImageBoxes, require_class

_ROAD_USERS = parse_classes("all")
# A single image has no other frames to confirm a weaker box.
_MIN_IMAGE_SCORE = 0.7


class RoadUserDetector:
    """Loads the network when it is first needed."""

    def __init__(self, config: ScoreConfig, progress: Progress) -> None:
        self.config = replace(config, classes=classes_to_detect(_ROAD_USERS), only_detects=True)
        self._progress = progress

    @cached_property
    def models(self) -> Models:
        return Models(self.config, self._progress)

    def track_video(self, video: Video) -> Tracks:
        return self.track(*detect_video(video, video, self.models))

    def track(self, detections: Detections, context: ClipContext) -> Tracks:
        return track_classes(detections, _ROAD_USERS, self.config.settings.tracker, context.cues)

    def detect_image(self, image: NDArray) -> ImageBoxes:
        from ...models.detectors.search import KeyframeSearch

        frame, settings = Frame(1, 0, image), self.config.settings
        boxes = KeyframeSearch(self.models.detector, self.config.classes)(frame)
        names = (self.config.classes[label] for label in boxes.label)
        classes = np.array([require_class(name, settings.traffic) for name in names], object)
        keep = (boxes.score >= _MIN_IMAGE_SCORE) & (classes != IGNORED)
        if keep.any():
            numbers, tracker = np.ones(keep.sum(), int), settings.tracker
            rows = Detections(frame=numbers, box=boxes.box[keep], score=boxes.score[keep], fps=1)
            keep[keep] = nms_per_frame(rows, tracker.max_iou, tracker.max_containment)
        normalised = xywh_to_xyxy(boxes.box[keep]) / np.tile(frame.size, 2)
        return ImageBoxes(frame.size, normalised, classes[keep].tolist())


class DetectedVideos:
    """Videos whose detections are in a run folder, so that the work is resumed, reused and spread
    over workers as that of `pedra score` is."""

    def __init__(
        self,
        videos: list[ClipSpec],
        detector: RoadUserDetector,
        options: RunOptions,
        progress: Progress,
    ) -> None:
        from ...runs.api import score_clips
        from ...runs.reader import RunReader

        assert options.out
        listed, config = ClipList(videos, ()), detector.config
        score_clips(listed, config, options, progress, may_use_workers=True, has_final_ids=True)
        self._run, self._detector = RunReader(options.out), detector
        self._rows = {clip: row for row, clip in enumerate(self._run.column("clip"))}

    def track(self, id: str) -> Tracks:
        if (row := self._rows.get(id)) is None:
            raise InputError(
                "another job has taken its place in the run; verify it again", code="unfinished"
            )
        if (stored := self._run.detections(row)) is None:
            reason, code = (self._run.column(name)[row] for name in ("reason", "reason_code"))
            raise InputError(reason or "is not detected yet", code=code or "unfinished")
        detections, context = stored
        assert isinstance(detections, Detections)
        return self._detector.track(detections, context)
