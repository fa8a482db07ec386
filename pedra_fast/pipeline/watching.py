"""The one pass over a video."""

import numpy as np

from ..data import Detections, Frames, Notice
from ..io.video import Video
from ..models.detector import Detector
from ..motion import BackgroundMotion
from ..settings import VideoSettings
from .progress import Progress


def watch(
    video: Video, detector: Detector, settings: VideoSettings, progress: Progress
) -> tuple[Detections, list[Notice]]:
    background = BackgroundMotion()
    numbers, times, found = [], [], []
    size = None
    progress.frames(0, len(video))
    for picture, people in detector.detect(video):
        background.add(picture.image, picture.time, people.box)
        size = picture.image.shape[1], picture.image.shape[0]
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
    return detections, notices
