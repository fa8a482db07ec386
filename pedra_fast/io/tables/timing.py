"""A table's frames: their times, and which of them a tracker skipped."""

import re
from typing import NamedTuple

import numpy as np

from ...data import Frames, Notice
from ...data.columns import checked_fps, unique_inverse
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..options import missing_fps_error
from ..text import with_decimal_point
from .table import TextTable

_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?:\s*/\s*([1-9]\d*))?"
_FPS_PATTERNS = (
    re.compile(rf"\b(?:frame[ _]?rate|fps|frames per second)\s*[:=]\s*{_NUMBER}", re.I),
    re.compile(rf"(?<![\w.,]){_NUMBER} ?(?:fps|frames (?:per|a) second)\b", re.I),
)
# Timestamps closer than this fraction of a track's step belong to one frame.
_SAME_FRAME_FRACTION = 0.25

_MIN_STEPS, _MIN_RUN = 4, 12
_MIN_PERIOD, _MIN_PERIODIC_FRACTION = 1.1, 0.8
# Rounding periodic ticks to frames leaves residuals in a range of 1, plus the error of the fit.
_MAX_RESIDUAL_RANGE = 1.1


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
    match = next(filter(None, (pattern.search(preamble) for pattern in _FPS_PATTERNS)), None)
    if not match:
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


def _is_periodic(run: NDArray) -> bool:
    ticks = np.arange(len(run))
    return bool(np.ptp(run - np.polyfit(ticks, run, 1)[0] * ticks) < _MAX_RESIDUAL_RANGE)


def _sampling_period(numbers: NDArray) -> float | None:
    """The period, in frames, at which the tracker sampled the video. None if it saw every frame or
    has no steady period."""
    steps = np.diff(numbers)
    if len(steps) < _MIN_STEPS:
        return None
    if (divisor := int(np.gcd.reduce(steps))) > 1:
        return divisor
    # A fractional period shows as an even mix of two consecutive step lengths.
    short = max(np.unique(steps), key=lambda step: np.isin(steps, (step, step + 1)).sum())
    usual = np.isin(steps, (short, short + 1))
    runs = np.split(numbers, np.flatnonzero(~usual) + 1)
    # Steps of 1 and 2 are also what a few dropped frames leave, so those need a longer run.
    min_length = _MIN_RUN if short == 1 else _MIN_STEPS
    periodic_count = sum(len(run) for run in runs if len(run) > min_length and _is_periodic(run))
    period = float(steps[usual].mean())
    is_regular = period > _MIN_PERIOD and periodic_count >= _MIN_PERIODIC_FRACTION * len(numbers)
    return period if is_regular else None


def processed_frames(numbers: NDArray, analysed: NDArray, count: int) -> NDArray:
    """The frames, of a video's `count`, that a tracker processed, given the `numbers` of those with
    rows. This separates skipped frames from empty ones."""
    if (period := _sampling_period(numbers)) is None:
        return np.arange(1, count + 1)
    if np.isin(numbers, analysed).all() and period < _MIN_PERIOD * count / len(analysed):
        return analysed
    # Continue the period through the frames without detections.
    steps = np.diff(numbers)
    ticks = np.r_[0, np.where(steps < period + 1, 1, np.rint(steps / period)).cumsum()]
    between = np.interp(np.arange(ticks[-1] + 1), ticks, numbers)
    before = np.arange(numbers[0], 0.5, -period)
    after = np.arange(numbers[-1], count + 0.5, period)
    return np.unique(np.rint(np.r_[before, between, after]).astype(np.int64))
