"""A MOT file that belongs to a video, which gives it its size, its frames and their times."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Detections, Notice, Tracks, Trajectories
from ..errors import InputError
from ..kernels.arrays import NDArray
from .cadence import looked_at
from .formats import read_rows
from .options import ReadOptions
from .sequence import SequenceInfo, read_sequence_info
from .stride import at_stride, find_stride
from .video import Video

# A file that has under this share of the analysed frames is analysed on its own.
_ENOUGH_FRAMES = 0.9


def _in_pixels_of(
    size: tuple[int, int], path: Path, own: SequenceInfo, options: ReadOptions
) -> tuple[Detections | Tracks, list[Notice]]:
    box_size = options.box_size
    foreign = InputError(
        f"is not of a {size[0]}x{size[1]} video; give this video's own tracks, or pass the frame "
        "of its boxes as --box-size (FairMOT's demo writes in 1920x1080)",
        code="boxes_outside_image",
    )
    if own.frames is not None and own.size == size:
        box_size = None  # `pedra track` wrote it, whatever wrote the others
    elif own.size not in (None, size) and box_size is None:
        raise foreign
    # The rate is never used, as the times are the video's.
    reading = replace(options, fps=1, size=size, box_size=box_size)
    try:
        rows, notices = read_rows(path, reading)
        notices = [notice for notice in notices if notice.code != "fps_overridden"]
    except InputError as error:
        if error.code == "boxes_outside_image":
            raise foreign from None
        if error.code == "empty_file":  # trackers write no row for a frame without people
            return Tracks(frame=[], id=[], box=[], fps=1, size=size), []
        raise
    if isinstance(rows, Trajectories):
        raise InputError("holds no boxes; give --tracks a MOT file")
    return rows, notices


def _require_known_pixels(rows: Detections | Tracks, stored: tuple[int, int]) -> None:
    """OpenCV and most trackers ignore the shape of a video's pixels, where players heed it."""
    assert rows.size
    stored = stored if stored[1] == rows.size[1] else (stored[1], stored[0])
    if len(rows) and (rows.box[:, :2] < stored).all():
        raise InputError(
            "could be in the video's stored pixels, which are not square, or in those that are "
            "shown; pass --box-size {}x{} for a tracker that read it with OpenCV, or else "
            "--box-size {}x{}".format(*stored, *rows.size),
            code="ambiguous_pixels",
        )


def _numbering(path: Path, own: NDArray, count: int, *, to_draw: bool) -> tuple[int, list[Notice]]:
    """What must be added to the file's frame numbers."""
    from_0 = own[:1].tolist() == [0]
    shift, notices = int(from_0 and not to_draw), []
    if from_0:
        taken = "is taken as the video's first"
        if to_draw:
            taken = "is not drawn; `pedra score` takes it as the video's first"
        notices.append(Notice("frames_from_0", f"{path} has a frame 0, which {taken}"))
    if len(own) and (own[0] < 0 or own[-1] + shift > count):
        cause = f"has frames {own[0]} to {own[-1]}, but the video has {count}"
        if not to_draw:
            raise InputError(f"{cause}; give this video's own tracks", code="other_video")
        notices.append(Notice("other_video", f"{path} {cause}; the others are left out"))
    return shift, notices


def _measured_frames(path: Path, seen: NDArray, video: Video) -> tuple[NDArray, list[Notice]]:
    """Of those that the tracker has `seen`."""
    shared = np.intersect1d(seen, video.numbers)
    if (share := len(shared) / len(video)) >= _ENOUGH_FRAMES:
        return shared, []
    own = video.among(seen)
    message = (
        f"{path} has only {share:.0%} of the frames that are usually analysed, "
        f"so {len(own)} of its own are measured"
    )
    return own, [Notice("other_frames", message)]


def read_paired(
    path: Path, video: Video, size: tuple[int, int], options: ReadOptions, *, to_draw: bool = False
) -> tuple[Detections | Tracks, list[Notice]]:
    """The rows of the frames to analyse. `to_draw` takes frame numbers as they are, fit or not."""
    info = read_sequence_info(path)
    rows, notices = _in_pixels_of(size, path, info, options)
    if video.stored_size and not (options.box_size or info.size):
        _require_known_pixels(rows, video.stored_size)
    if stride := options.stride or (not (info.frames or to_draw) and find_stride(rows, video)):
        rows = at_stride(rows, stride)
    shift, of_numbers = _numbering(path, rows.frames.number, video.count, to_draw=to_draw)
    seen = rows.frames.number + shift
    seen = seen[(seen >= 1) & (seen <= video.count)]
    if not len(seen) or info.frames is None:
        seen = looked_at(seen, video.numbers, video.count)
    numbers, of_frames = _measured_frames(path, seen, video)
    frames, notices = video.at(numbers).frames, notices + of_numbers + of_frames

    keep = np.isin(rows.frame + shift, frames.number)
    return rows._rebuilt(keep, frame=rows.frame[keep] + shift, frames=frames, size=size), notices
