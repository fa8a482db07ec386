"""The one pass over a video."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from ..data import Detections, Frames, Notice, Tracks
from ..io.video import Picture
from ..kernels import get_num_threads
from ..models.detector import Detector
from ..motion import BackgroundMotion
from ..tracking.cues import BANDS, Cues, colours_of
from .progress import Progress
from .reading import Reading


def watch(
    pictures: Iterable[Picture],
    count: int,
    classes: Sequence[str],
    detector: Detector,
    progress: Progress,
) -> Reading:
    numbers, times, found, colours = [], [], [], []
    size = None
    progress.frames(0, count)
    with (
        ThreadPoolExecutor(get_num_threads()) as threads,
        closing(detector.detect(pictures, classes)) as seen,
    ):
        # On a CPU the detector wants every core, so nothing is gained by working beside it.
        ahead = 2 * detector.runtime.batch_size if detector.runtime.record.gpu else 0
        background = BackgroundMotion(threads, ahead)
        for picture, people in seen:
            background.add(picture.image, picture.time, people.box)
            size = picture.image.shape[1], picture.image.shape[0]
            numbers.append(picture.number)
            times.append(picture.time)
            found.append(people)
            colours.append(colours_of(picture.image, people.box))
            progress.frames(len(found), count)

    fallback = detector.runtime.record.fallback
    notices = [Notice("runtime_fallback", fallback)] if fallback else []
    if detector.feeder.is_cramped:
        batch = detector.runtime.batch_size
        message = f"the GPU was short of memory, so frames went in batches of {batch}; free some"
        notices.append(Notice("gpu_memory", message))
    detections = Detections(
        frame=np.repeat(numbers, [len(people.score) for people in found]),
        box=np.concatenate([people.box for people in found]),
        score=np.concatenate([people.score for people in found]),
        frames=Frames(number=numbers, time=times),
        label=np.concatenate([people.label for people in found]),
        size=size,
        classes=classes,
    )
    cues = Cues(
        colours=np.concatenate(colours),
        to_first_frame=background.to_first_frame,
        scene=background.scene,
    )
    return Reading(detections, notices, detector.runtime.record, cues, drift=background.speed)


def watch_beside(
    pictures: Iterable[Picture], rows: Detections | Tracks, progress: Progress
) -> Cues:
    """For boxes that another tool found. There is one picture for each of their frames."""
    order = np.argsort(rows._frame_index, kind="stable")
    bounds = rows._frame_index[order].searchsorted(np.arange(len(rows.frames) + 1))
    colours = np.zeros((len(rows), 3 * BANDS), np.float32)
    progress.frames(0, len(rows.frames))
    with ThreadPoolExecutor(get_num_threads()) as threads:
        background = BackgroundMotion(threads)
        for index, picture in enumerate(pictures):
            own = order[bounds[index] : bounds[index + 1]]
            background.add(picture.image, picture.time, rows.box[own])
            colours[own] = colours_of(picture.image, rows.box[own])
            progress.frames(index + 1, len(rows.frames))
    return Cues(colours=colours, to_first_frame=background.to_first_frame, scene=background.scene)
