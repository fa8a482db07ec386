"""The pass over a video: keyframes go through the detector, and optical flow does the rest."""

from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from ..data import Detections, Frames, Notice, Tracks
from ..data.columns import TIME_SLACK
from ..io.video import Frame
from ..kernels import get_num_threads
from ..models.detectors.detector import Detector
from ..models.detectors.search import KeyframeSearch
from ..motion import BackgroundMotion
from ..tracking.classes import TWO_WHEELERS, kinds_of, without_mounts
from ..tracking.cues import BANDS, Cues, colours_of
from ..tracking.propagation import Propagator, Targets
from .progress import Progress
from .reading import Reading
from .rewind import KEPT_BYTES


def _propagated(
    pictures: Iterable[Frame], classes: Sequence[str], detector: Detector
) -> Iterator[tuple[Frame, Targets]]:
    """Each frame with its boxes, an interval between keyframes at a time."""
    mounts = [name for name in TWO_WHEELERS if name not in classes and detector.knows(name)]
    searched = (*classes, *mounts)
    search, propagator = KeyframeSearch(detector, searched), Propagator(kinds_of(classes))
    due = -np.inf
    for picture, following in pairwise(chain(pictures, [None])):
        assert picture
        propagator.add(picture)
        # The frame that is nearest to the time that is due.
        is_due = following is None or (picture.time + following.time) / 2 >= due - TIME_SLACK
        if is_cut := propagator.is_cut:
            search.start_shot()
        if is_due or is_cut or propagator.has_failed:
            due = picture.time + detector.settings.keyframe_interval
            found = without_mounts(search(picture), searched, len(classes))
            yield from propagator.close_interval(*found)


def detect_video(
    pictures: Iterable[Frame],
    count: int,
    classes: Sequence[str],
    detector: Detector,
    progress: Progress,
    *,
    keep: Container[int] = (),
) -> Reading:
    """The first of the frames whose numbers are in `keep` stay with the result."""
    numbers, times, rows = [], [], []
    kept: dict[int, Frame] = {}
    progress.frames(0, count)
    with ThreadPoolExecutor(get_num_threads()) as threads:
        background = BackgroundMotion(threads)
        for picture, targets in _propagated(pictures, classes, detector):
            # Someone whom the flow has lost is no background either.
            background.add(picture.image, picture.time, targets.box)
            found = targets.where(targets.held)
            # Rounded, so that a MOT file holds them exactly in a few digits.
            box, score = found.box.round(2), found.score.round(4)
            numbers.append(picture.number)
            times.append(picture.time)
            colours = colours_of(picture.image, box)
            rows.append((box, score, found.label, found.flags, found.tracklet, colours))
            if picture.number in keep and (len(kept) + 1) * picture.image.nbytes <= KEPT_BYTES:
                kept[picture.number] = replace(picture, on_gpu=None)
            progress.frames(len(rows), count)

    box, score, label, flags, tracklet, colours = map(np.concatenate, zip(*rows, strict=True))
    detections = Detections(
        frame=np.repeat(numbers, [len(row[0]) for row in rows]),
        box=box,
        score=score,
        frames=Frames(number=numbers, time=times),
        label=label,
        flags=flags,
        size=picture.size,
        classes=classes,
    )
    cues = Cues(
        colours=colours,
        tracklets=tracklet,
        to_first_frame=background.to_first_frame,
        scene=background.scene,
    )
    notices = _runtime_notices(detector)
    return Reading(
        detections, notices, detector.runtime.record, cues, drift=background.speed, pictures=kept
    )


def _runtime_notices(detector: Detector) -> list[Notice]:
    fallback = detector.runtime.record.fallback
    notices = [Notice("runtime_fallback", fallback)] if fallback else []
    if detector.feeder.is_cramped:
        batch = detector.runtime.batch_size
        message = f"the GPU was short of memory, so crops went in batches of {batch}; free some"
        notices.append(Notice("gpu_memory", message))
    return notices


def cues_beside(pictures: Iterable[Frame], rows: Detections | Tracks, progress: Progress) -> Cues:
    """For boxes that another tool found. There is one picture for each of their frames."""
    order = np.argsort(rows._frame_index, kind="stable")
    bounds = rows._frame_index[order].searchsorted(np.arange(len(rows.frames) + 1))
    colours = np.zeros((len(rows), 3 * BANDS), np.float32)
    progress.frames(0, len(rows.frames))
    with ThreadPoolExecutor(get_num_threads()) as threads:
        background = BackgroundMotion(threads)
        for index, picture in enumerate(pictures):
            rows_here = order[bounds[index] : bounds[index + 1]]
            background.add(picture.image, picture.time, rows.box[rows_here])
            colours[rows_here] = colours_of(picture.image, rows.box[rows_here])
            progress.frames(index + 1, len(rows.frames))
    return Cues(colours=colours, to_first_frame=background.to_first_frame, scene=background.scene)
