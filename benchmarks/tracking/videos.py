"""The public videos with ground truth, in 5-second windows, and the pipeline's tracks for them."""

from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import peers
from sequences import WINDOW_SECONDS
from truth import Truth

from pedra_fast import Detections, Settings, Tracks
from pedra_fast.io.video import Video
from pedra_fast.io.video.tensors import InMemoryVideo
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.detectors.search import frame_input_size
from pedra_fast.models.preprocess import Crop
from pedra_fast.models.runtimes.hardware import Hardware
from pedra_fast.pipeline.detect import detect_video
from pedra_fast.pipeline.track import track
from pedra_fast.tracking import Cues

SCENES = {"PETS": ("pets/video.mp4", "pets/gt.txt")} | {
    name: (f"footage/{name}/video.mp4", f"footage/{name}/gt/gt.txt")
    for name in ("TUD-Stadtmitte", "MOT16-11", "MOT17-02", "MOT20-01")
}


@dataclass(frozen=True)
class Window:
    truth: Truth
    video: Video


def full_video(data, name):
    path, truth_file = SCENES[name]
    video = Video(data / path, fps=None, rate=Settings().video.analysis_rate)
    truth = Truth.read(data / truth_file, video.fps, next(iter(video)).size)
    return Window(truth.during(video.frames), video)


def windows(data, name):
    scene = full_video(data, name)
    numbers, length = scene.video.numbers, (scene.video.frames.time < WINDOW_SECONDS - 1e-3).sum()
    parts = (
        numbers[first : first + length] for first in range(0, len(numbers) - length + 1, length)
    )
    videos = map(scene.video.at, parts)
    return [Window(scene.truth.during(video.frames), video) for video in videos]


class TrackedClip(NamedTuple):
    detections: Detections
    cues: Cues
    tracks: Tracks


def track_frames(models, frames):
    """Of a clip that holds these frames alone."""
    frames = list(frames)
    video = InMemoryVideo(frames, frames[-1].time - frames[0].time)
    detections, context = detect_video(video, video, models)
    context = replace(context, video=SimpleNamespace(open=lambda: video, models=models))
    return TrackedClip(detections, context.cues, track(detections, context, Settings()))


@cache
def _baseline_detector():
    return Detector.load(
        Settings(detector={"cpu_precision": "float32"}).detector, print, Hardware()
    )


def track_baseline(video):
    """The float32 network on every frame, whole, and then ByteTrack."""
    detector, per_frame = _baseline_detector(), []
    for frame in video:
        size = frame_input_size(detector, frame.size)
        per_frame += detector.detect([Crop.whole(frame)], size, ("person",))
    detections = Detections(
        frame=np.repeat(video.numbers, [*map(len, per_frame)]),
        box=np.concatenate([boxes.box for boxes in per_frame]),
        score=np.concatenate([boxes.score for boxes in per_frame]),
        frames=video.frames,
        size=frame.size,
    )
    return peers.track_with("ByteTrack", detections)
