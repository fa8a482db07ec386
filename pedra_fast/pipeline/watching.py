"""The one pass over a video."""

from dataclasses import dataclass

import numpy as np

from ..data import Detections, Frames, Notice
from ..io.video import Video
from ..models.detector import Detector
from ..motion import BackgroundMotion
from ..settings import VideoSettings
from .progress import Progress

# Seconds between closer looks at a picture that seems empty.
_PROBE_INTERVAL = 2.0


@dataclass(frozen=True)
class Watched:
    detections: Detections
    notices: list[Notice]


def watch(video: Video, detector: Detector, settings: VideoSettings, progress: Progress) -> Watched:
    background = BackgroundMotion()
    numbers, times, found = [], [], []
    tiled, next_probe, size = False, 0.0, None
    progress.frames(0, len(video))
    for picture in video:
        probe = picture.time >= next_probe
        if probe:
            next_probe = picture.time + _PROBE_INTERVAL
        people = detector.detect(picture.image, was_tiled=tiled, probe=probe)
        background.add(picture.image, picture.time, people.box)
        tiled, size = people.tiled, (picture.image.shape[1], picture.image.shape[0])
        numbers.append(picture.number)
        times.append(picture.time)
        found.append(people)
        progress.frames(len(found), len(video))

    notices = list(video.notices)
    if (speed := background.speed or 0) > settings.max_camera_speed:
        message = (
            f"the background moves by {speed:.1%} of the picture a second; the camera is taken "
            "to be still, so its motion is counted as walking"
        )
        notices.append(Notice("camera_moves", message))
    detections = Detections(
        frame=np.repeat(numbers, [len(people.score) for people in found]),
        box=np.concatenate([people.box for people in found]),
        score=np.concatenate([people.score for people in found]),
        frames=Frames(number=numbers, time=times),
        size=size,
    )
    return Watched(detections, notices)
