"""Aligns another tracker's MOT file with its video: image size, frame numbers and timestamps."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...data import Detections, Frames, Notice, Tracks, Trajectories
from ...data.boxes import iou
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..options import ReadOptions
from ..sidecars import SequenceInfo, read_sequence_info
from ..video import Video
from .formats import read_rows
from .timing import processed_frames

_BoxRows = TypeVar("_BoxRows", bound=Detections | Tracks)

# A file whose last frame reaches this fraction of the video uses the video's frame numbers.
_FULL_LENGTH_FRACTION = 0.85
# How many pairs of frames are compared, and how many of the file's frames apart.
_SAMPLED_PAIRS, _MAX_LAG = 6, 4
# One numbering wins if the other's photometric error is this many times as large.
_MIN_ERROR_RATIO = 1.3
_PIXEL_NOISE = 2.0  # grey levels
# The sample points of a patch, as fractions of a box: the head and torso.
_PATCH_X, _PATCH_Y = np.linspace(0.3, 0.7, 5), np.linspace(0.1, 0.6, 10)
_PATCH_GRID = np.dstack(np.meshgrid(_PATCH_X, _PATCH_Y)).reshape(-1, 2)

# Below this fraction of the video's analysed frames, the file's frames are analysed instead.
_MIN_FRAME_COVERAGE = 0.9


def _video_frame_numbers(numbers: NDArray, first: int, stride: float) -> NDArray:
    return np.asarray(np.rint((numbers - first) * stride) + first, np.int64)


def _apply_stride(rows: _BoxRows, stride: float) -> _BoxRows:
    first = int(rows.frames.number[:1].tolist() != [0])
    numbers = _video_frame_numbers(rows.frames.number, first, stride)
    frames = Frames(number=numbers, time=rows.frames.time)
    return rows._rebuilt(frame=numbers[rows._frame_index], frames=frames)  # type: ignore[return-value]


def _patches(image: NDArray, box: NDArray) -> NDArray:
    points = (box[:, None, :2] + _PATCH_GRID * box[:, None, 2:]).astype(int)
    x, y = np.moveaxis(points.clip(0, np.array(image.shape[1::-1]) - 1), -1, 0)
    return np.asarray(image[y, x], np.float32)


def _matching_rows(rows: Detections | Tracks, early: int, late: int) -> tuple[NDArray, NDArray]:
    a, b = np.flatnonzero(rows.frame == early), np.flatnonzero(rows.frame == late)
    if isinstance(rows, Tracks):
        i, j = np.nonzero(rows.id[a, None] == rows.id[b])
        return a[i], b[j]
    overlap = iou(rows.box[a, None], rows.box[b])
    overlaps = overlap.max(axis=1) > 0
    return a[overlaps], b[overlap.argmax(axis=1)[overlaps]]


def _photometric_errors(
    rows: Detections | Tracks, video: Video, strides: list[float]
) -> list[float]:
    """For each stride, the geometric mean of (patch difference along the track) / (patch difference
    at a fixed box). The ratio is under 1 on a moving person, and over 1 on the background."""
    numbers = np.unique(rows.frame)
    first, lag = int(numbers[0] != 0), min(_MAX_LAG, len(numbers) - 1)
    starts = np.unique(np.linspace(0, len(numbers) - 1 - lag, _SAMPLED_PAIRS).astype(int))
    pairs = np.column_stack([numbers[starts], numbers[starts + lag]])
    frames = [
        (_video_frame_numbers(pairs, first, s) + 1 - first).clip(1, video.count) for s in strides
    ]
    images = {frame.number: frame.image for frame in video.at(np.unique(frames))}
    matches = [_matching_rows(rows, *pair) for pair in pairs.tolist()]

    def photometric_error(frame_pairs: NDArray) -> float:
        log_ratios = []
        for (early, late), (a, b) in zip(frame_pairs.tolist(), matches, strict=True):
            if early in images and late in images and len(a):
                before = _patches(images[early], rows.box[a])
                after = (_patches(images[late], rows.box[at]) for at in (b, a))
                moved, stayed = (
                    np.abs(now - before).mean(axis=(1, 2)) + _PIXEL_NOISE for now in after
                )
                log_ratios += np.log(moved / stayed).tolist()
        return float(np.exp(np.mean(log_ratios or 0)))

    return [*map(photometric_error, frames)]


def _detect_stride(rows: Detections | Tracks, video: Video) -> float | None:
    """Detects a tracker that skipped frames and numbered only those that it processed.

    Such a file ends early, but so does one whose people have all left. The pixels decide: under the
    right numbering, a person's box keeps showing that person.
    """
    numbers = np.unique(rows.frame)
    if len(numbers) < 2 or numbers[0] < 0:
        return None
    length = int(numbers[-1]) + int(numbers[0] == 0)
    if length >= _FULL_LENGTH_FRACTION * video.count:
        return None
    nearest = round(video.count / length)
    is_integer = nearest > 1 and abs(video.count / nearest - length) <= 1
    stride = nearest if is_integer else video.count / length
    as_numbered, strided = _photometric_errors(rows, video, [1, stride])
    if strided > _MIN_ERROR_RATIO * as_numbered:
        return None
    is_clear = as_numbered > _MIN_ERROR_RATIO * strided
    if is_clear and is_integer:
        return stride
    if is_clear or is_integer:
        raise InputError(
            f"ends at frame {length} of the video's {video.count}, as if its tracker numbered only "
            f"the frames that it saw; if so pass --stride {stride:.4g}, and if not --stride 1",
            code="ambiguous_stride",
        )
    return None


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
