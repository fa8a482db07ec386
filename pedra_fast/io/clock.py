"""A table's frames and their times: from `--fps`, a column of times, or a comment."""

import re
from typing import NamedTuple

import numpy as np

from ..data import Frames, Notice
from ..data.columns import checked_fps, unique_inverse
from ..errors import InputError
from ..kernels.arrays import NDArray
from .options import missing_fps_error
from .table import TextTable
from .text import with_decimal_point

_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?:\s*/\s*([1-9]\d*))?"
_FPS_PATTERNS = (
    re.compile(rf"\b(?:frame[ _]?rate|fps|frames per second)\s*[:=]\s*{_NUMBER}", re.I),
    re.compile(rf"(?<![\w.,]){_NUMBER} ?(?:fps|frames (?:per|a) second)\b", re.I),
)
# Timestamps closer than this fraction of a track's step belong to one frame.
_SAME_FRAME_FRACTION = 0.25


class RowTiming(NamedTuple):
    frame: NDArray  # [N], each row's frame number
    timestamps: Frames | None  # None unless the file has times

    def frames(self, fps: float | None) -> Frames:
        """The distinct frames, timed by the file's timestamps or else by `fps`."""
        if self.timestamps is not None:
            return self.timestamps
        if fps is None:
            raise missing_fps_error()
        numbers = unique_inverse(self.frame)[0]
        return Frames(number=numbers, time=numbers / fps)


def resolve_fps(table: TextTable, fps_option: float | None, notices: list[Notice]) -> float | None:
    """`--fps` if it was passed, or else the frame rate in the file's comments."""
    preamble = "\n".join(table.preamble)
    if not (
        match := next(filter(None, (pattern.search(preamble) for pattern in _FPS_PATTERNS)), None)
    ):
        return fps_option
    file_fps = float(with_decimal_point(match[1])) / float(match[2] or 1)
    if fps_option is not None and file_fps != fps_option:
        message = f"the file says {file_fps:g} frames a second, but --fps {fps_option:g} was used"
        notices.append(Notice("fps_overridden", message))
    return fps_option or checked_fps(file_fps)


def _seconds(table: TextTable, column: int) -> NDArray | None:
    """The times in seconds. None for integers without a unit, which could be frames, seconds or
    milliseconds."""
    time = table.numbers(column, "time")
    table.reject_rows(np.isnan(time), column, "time", "every row needs one")
    unit = table.header and table.header.seconds
    return (time - time.min()) * (unit or 1) if unit or (time != np.rint(time)).any() else None


def _frames_from_times(time: NDArray, ids: NDArray) -> RowTiming:
    """Numbers the distinct times. Unsynchronised tracks are snapped to a common time grid."""
    order = np.lexsort((time, ids))
    steps = np.diff(time[order])[ids[order][1:] == ids[order][:-1]]
    times, frame = np.unique(time, return_inverse=True)
    step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    if len(times) > 1 and np.diff(times).min() < _SAME_FRAME_FRACTION * step:
        ticks, frame = np.unique(np.rint(time / step), return_inverse=True)
        times = ticks * step
    return RowTiming(frame, Frames(number=np.arange(len(times)), time=times))


def read_timing(
    table: TextTable, columns: dict[str, int], ids: NDArray, fps: float | None
) -> RowTiming:
    """Reads the frame column, the time column or both. `fps` is the frame rate, if known."""
    if "frame" not in columns:
        if (time := _seconds(table, columns["time"])) is not None:
            return _frames_from_times(time, ids)
        if fps is None:
            raise InputError(
                "its times are whole numbers of no stated unit; name the column time_s or time_ms, "
                "or pass --fps with the units per second",
                code="missing_fps",
            )
        return RowTiming(table.integers(columns["time"], "time"), None)
    frame = table.integers(columns["frame"], "frame")
    if fps or "time" not in columns or not table.starts_with_number(columns["time"]):
        return RowTiming(frame, None)
    if (time := _seconds(table, columns["time"])) is None:
        return RowTiming(frame, None)
    numbers, first = np.unique(frame, return_index=True)
    is_increasing = (np.diff(time[first]) > 0).all()
    return RowTiming(frame, Frames(number=numbers, time=time[first]) if is_increasing else None)
