"""Tracks from a tool that skipped frames, and numbered only those that it saw."""

from typing import TypeVar

import numpy as np

from ..data import Detections, Frames, Tracks
from ..data.boxes import iou
from ..errors import InputError
from ..kernels.arrays import NDArray
from .video import Video

_BoxRows = TypeVar("_BoxRows", bound=Detections | Tracks)

# A file whose last frame reaches this fraction of the video uses the video's frame numbers.
_FULL_LENGTH_FRACTION = 0.85
# How many pairs of frames are compared, and how many of the file's frames apart.
_SAMPLED_PAIRS, _MAX_LAG = 6, 4
# One numbering wins if the other's photometric error is this many times as large.
_MIN_ERROR_RATIO = 1.3
_PIXEL_NOISE = 2.0  # grey levels
_PATCH_GRID = np.dstack(np.meshgrid(np.linspace(0.3, 0.7, 5), np.linspace(0.1, 0.6, 10))).reshape(-1, 2)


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


def _photometric_errors(rows: Detections | Tracks, video: Video, strides: list[float]) -> list[float]:
    """For each stride, the geometric mean of (patch difference along the track) / (patch difference
    at a fixed box). The ratio is under 1 on a moving person, and over 1 on the background."""
    numbers = np.unique(rows.frame)
    first, lag = int(numbers[0] != 0), min(_MAX_LAG, len(numbers) - 1)
    starts = np.unique(np.linspace(0, len(numbers) - 1 - lag, _SAMPLED_PAIRS).astype(int))
    pairs = np.column_stack([numbers[starts], numbers[starts + lag]])
    frames = [(_video_frame_numbers(pairs, first, s) + 1 - first).clip(1, video.count) for s in strides]
    images = {frame.number: frame.image for frame in video.at(np.unique(frames))}
    matches = [_matching_rows(rows, *pair) for pair in pairs.tolist()]

    def photometric_error(frame_pairs: NDArray) -> float:
        log_ratios = []
        for (early, late), (a, b) in zip(frame_pairs.tolist(), matches, strict=True):
            if early in images and late in images and len(a):
                before = _patches(images[early], rows.box[a])
                after = (_patches(images[late], rows.box[at]) for at in (b, a))
                moved, stayed = (np.abs(now - before).mean(axis=(1, 2)) + _PIXEL_NOISE for now in after)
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
