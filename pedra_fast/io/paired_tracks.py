"""A MOT file that belongs to a video, which gives it its size, its frames and their times."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Detections, Notice, Tracks, Trajectories
from ..errors import InputError
from ..kernels.arrays import NDArray
from .cadence import processed_frames
from .formats import read_rows
from .options import ReadOptions
from .sequence import SequenceInfo, read_sequence_info
from .stride import _apply_stride, _detect_stride
from .video import Video

# Below this fraction of the video's analysed frames, the file's frames are analysed instead.
_MIN_FRAME_COVERAGE = 0.9


def _read_in_video_pixels(
    size: tuple[int, int], path: Path, info: SequenceInfo, options: ReadOptions
) -> tuple[Detections | Tracks, list[Notice]]:
    box_size = options.box_size
    size_error = InputError(
        f"is not of a {size[0]}x{size[1]} video; give the tracks of this video, or pass the frame "
        "of its boxes as --box-size (FairMOT's demo writes in 1920x1080)",
        code="boxes_outside_image",
    )
    if info.frames is not None and info.size == size:
        box_size = None  # written by `pedra track`, so --box-size is for other files
    elif info.size not in (None, size) and box_size is None:
        raise size_error
    # The rate is never used, as the times are the video's.
    read_options = replace(options, fps=1, size=size, box_size=box_size)
    try:
        rows, notices = read_rows(path, read_options)
        notices = [notice for notice in notices if notice.code != "fps_overridden"]
    except InputError as error:
        if error.code == "boxes_outside_image":
            raise size_error from None
        if error.code == "empty_file":  # trackers write no row for a frame without people
            return Tracks(frame=[], id=[], box=[], fps=1, size=size), []
        raise
    if isinstance(rows, Trajectories):
        raise InputError("holds no boxes; give --tracks a MOT file")
    return rows, notices


def _check_pixel_aspect(rows: Detections | Tracks, stored: tuple[int, int]) -> None:
    """OpenCV and most trackers ignore the pixel aspect ratio, whereas players apply it."""
    assert rows.size
    stored = stored if stored[1] == rows.size[1] else (stored[1], stored[0])
    if len(rows) and (rows.box[:, :2] < stored).all():
        raise InputError(
            "could be in the video's stored pixels, which are not square, or in those that are "
            "shown; pass --box-size {}x{} for a tracker that read it with OpenCV, or else "
            "--box-size {}x{}".format(*stored, *rows.size),
            code="ambiguous_pixels",
        )


def _frame_offset(
    path: Path, numbers: NDArray, count: int, *, to_draw: bool
) -> tuple[int, list[Notice]]:
    """The offset that makes the file's frame numbers count from 1."""
    is_zero_based = numbers[:1].tolist() == [0]
    offset, notices = int(is_zero_based and not to_draw), []
    if is_zero_based:
        taken = "is taken as the video's first"
        if to_draw:
            taken = "is not drawn; `pedra score` takes it as the video's first"
        notices.append(Notice("frames_from_0", f"{path} has a frame 0, which {taken}"))
    if len(numbers) and (numbers[0] < 0 or numbers[-1] + offset > count):
        cause = f"has frames {numbers[0]} to {numbers[-1]}, but the video has {count}"
        if not to_draw:
            raise InputError(f"{cause}; give the tracks of this video", code="other_video")
        notices.append(Notice("other_video", f"{path} {cause}; the others are left out"))
    return offset, notices


def _frames_to_analyse(
    path: Path, processed: NDArray, video: Video
) -> tuple[NDArray, list[Notice]]:
    """Chooses the frames to analyse among those that the tracker `processed`."""
    common = np.intersect1d(processed, video.numbers)
    if (coverage := len(common) / len(video)) >= _MIN_FRAME_COVERAGE:
        return common, []
    numbers = video.subsample(processed)
    message = (
        f"{path} has only {coverage:.0%} of the frames that are usually analysed, "
        f"so {len(numbers)} of its frames are measured"
    )
    return numbers, [Notice("other_frames", message)]


def read_video_tracks(
    path: Path, video: Video, size: tuple[int, int], options: ReadOptions, *, to_draw: bool = False
) -> tuple[Detections | Tracks, list[Notice]]:
    """The rows of the frames to analyse, with the video's size and timestamps.

    With `to_draw`, frame numbers are taken as they are, and those outside the video only warn.
    """
    info = read_sequence_info(path)
    rows, notices = _read_in_video_pixels(size, path, info, options)
    if video.stored_size and not (options.box_size or info.size):
        _check_pixel_aspect(rows, video.stored_size)
    if stride := options.stride or (not (info.frames or to_draw) and _detect_stride(rows, video)):
        rows = _apply_stride(rows, stride)
    offset, numbering_notices = _frame_offset(
        path, rows.frames.number, video.count, to_draw=to_draw
    )
    processed = rows.frames.number + offset
    processed = processed[(processed >= 1) & (processed <= video.count)]
    if not len(processed) or info.frames is None:
        processed = processed_frames(processed, video.numbers, video.count)
    numbers, coverage_notices = _frames_to_analyse(path, processed, video)
    frames, notices = video.at(numbers).frames, notices + numbering_notices + coverage_notices

    keep = np.isin(rows.frame + offset, frames.number)
    return rows._rebuilt(keep, frame=rows.frame[keep] + offset, frames=frames, size=size), notices
