"""Tracks from a tool that skipped frames, and numbered only those that it saw."""

from typing import TypeVar

import numpy as np

from ..data import Detections, Frames, Tracks
from ..data.boxes import iou
from ..errors import InputError
from ..kernels.arrays import NDArray
from .video import Video

Boxes = TypeVar("Boxes", bound=Detections | Tracks)

# A file that reaches this share of the video has the video's own numbers.
_COVERING = 0.85
# The pairs of frames that are looked at, and the most frames of the file between the two.
_PAIRS, _LAG = 6, 4
# One reading is right if the other's mismatch is this many times as large.
_CLEARLY = 1.3
_NOISE = 2.0  # grey levels
_GRID = np.dstack(np.meshgrid(np.linspace(0.3, 0.7, 5), np.linspace(0.1, 0.6, 10))).reshape(-1, 2)


def _in_video(numbers: NDArray, first: int, stride: float) -> NDArray:
    return np.asarray(np.rint((numbers - first) * stride) + first, np.int64)


def at_stride(rows: Boxes, stride: float) -> Boxes:
    first = int(rows.frames.number[:1].tolist() != [0])
    numbers = _in_video(rows.frames.number, first, stride)
    frames = Frames(number=numbers, time=rows.frames.time)
    return rows._rebuilt(frame=numbers[rows._frame_index], frames=frames)  # type: ignore[return-value]


def _patches(image: NDArray, box: NDArray) -> NDArray:
    points = (box[:, None, :2] + _GRID * box[:, None, 2:]).astype(int)
    x, y = np.moveaxis(points.clip(0, np.array(image.shape[1::-1]) - 1), -1, 0)
    return np.asarray(image[y, x], np.float32)


def _matching_rows(rows: Detections | Tracks, early: int, late: int) -> tuple[NDArray, NDArray]:
    a, b = np.flatnonzero(rows.frame == early), np.flatnonzero(rows.frame == late)
    if isinstance(rows, Tracks):
        i, j = np.nonzero(rows.id[a, None] == rows.id[b])
        return a[i], b[j]
    overlap = iou(rows.box[a, None], rows.box[b])
    touching = overlap.max(axis=1) > 0
    return a[touching], b[overlap.argmax(axis=1)[touching]]


def _mismatches(rows: Detections | Tracks, video: Video, strides: list[float]) -> list[float]:
    """Under each stride: how much a box's pixels change as it moves with its track, over how much
    they change if it stays. That is under 1 on a walker, and over 1 on the background."""
    numbers = np.unique(rows.frame)
    first, lag = int(numbers[0] != 0), min(_LAG, len(numbers) - 1)
    starts = np.unique(np.linspace(0, len(numbers) - 1 - lag, _PAIRS).astype(int))
    pairs = np.column_stack([numbers[starts], numbers[starts + lag]])
    frames = [(_in_video(pairs, first, s) + 1 - first).clip(1, video.count) for s in strides]
    images = {picture.number: picture.image for picture in video.at(np.unique(frames))}
    matches = [_matching_rows(rows, *pair) for pair in pairs.tolist()]

    def mismatch(shown: NDArray) -> float:
        logs = []
        for (early, late), (a, b) in zip(shown.tolist(), matches, strict=True):
            if early in images and late in images and len(a):
                before = _patches(images[early], rows.box[a])
                after = (_patches(images[late], rows.box[at]) for at in (b, a))
                moved, stayed = (np.abs(now - before).mean(axis=(1, 2)) + _NOISE for now in after)
                logs += np.log(moved / stayed).tolist()
        return float(np.exp(np.mean(logs or 0)))

    return [*map(mismatch, frames)]


def find_stride(rows: Detections | Tracks, video: Video) -> float | None:
    """A file that ends early may have skipped frames, or all its people may really be gone. The
    pixels decide: under the right numbering, a person's box keeps showing that person."""
    numbers = np.unique(rows.frame)
    if len(numbers) < 2 or numbers[0] < 0:
        return None
    length = int(numbers[-1]) + int(numbers[0] == 0)
    if length >= _COVERING * video.count:
        return None
    whole = round(video.count / length)
    is_whole = whole > 1 and abs(video.count / whole - length) <= 1
    stride = whole if is_whole else video.count / length
    as_numbered, strided = _mismatches(rows, video, [1, stride])
    if strided > _CLEARLY * as_numbered:
        return None
    is_clear = as_numbered > _CLEARLY * strided
    if is_clear and is_whole:
        return stride
    if is_clear or is_whole:
        raise InputError(
            f"ends at frame {length} of the video's {video.count}, as if its tracker numbered only "
            f"the frames that it saw; if so pass --stride {stride:.4g}, and if not --stride 1",
            code="ambiguous_stride",
        )
    return None
