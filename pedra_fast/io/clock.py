"""A table's frames and their times: from `--fps`, a column of times, or a comment."""

import re
from typing import NamedTuple

import numpy as np

from ..data import Frames, Notice
from ..data.columns import checked_fps, distinct_places
from ..errors import InputError
from ..kernels.arrays import NDArray
from .options import no_frame_rate
from .table import Table
from .text import with_decimal_point

_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?:\s*/\s*([1-9]\d*))?"
_FRAME_RATES = (
    re.compile(rf"\b(?:frame[ _]?rate|fps|frames per second)\s*[:=]\s*{_NUMBER}", re.I),
    re.compile(rf"(?<![\w.,]){_NUMBER} ?(?:fps|frames (?:per|a) second)\b", re.I),
)
# Times that lie closer than this share of a track's step are of one frame.
_SAME_FRAME = 0.25


class Clock(NamedTuple):
    frame: NDArray  # each row's number
    stated: Frames | None  # where the file has times

    def frames(self, fps: float | None) -> Frames:
        """The distinct ones."""
        if self.stated is not None:
            return self.stated
        if fps is None:
            raise no_frame_rate()
        numbers = distinct_places(self.frame)[0]
        return Frames(number=numbers, time=numbers / fps)


def stated_rate(table: Table, given: float | None, notices: list[Notice]) -> float | None:
    """`given`, or else the rate in a comment."""
    preamble = "\n".join(table.preamble)
    if not (found := next(filter(None, (rate.search(preamble) for rate in _FRAME_RATES)), None)):
        return given
    stated = float(with_decimal_point(found[1])) / float(found[2] or 1)
    if given is not None and stated != given:
        message = f"the file says {stated:g} frames a second, but --fps {given:g} was used"
        notices.append(Notice("fps_overridden", message))
    return given or checked_fps(stated)


def _seconds(table: Table, column: int) -> NDArray | None:
    """None for whole numbers of no stated unit, which may be frames, seconds or milliseconds."""
    time = table.numbers(column, "time")
    table.refuse(np.isnan(time), column, "time", "every row needs one")
    unit = table.header and table.header.seconds
    return (time - time.min()) * (unit or 1) if unit or (time != np.rint(time)).any() else None


def _by_time(time: NDArray, ids: NDArray) -> Clock:
    """Where each track keeps its own clock, rows go to the nearest tick of a common one."""
    order = np.lexsort((time, ids))
    steps = np.diff(time[order])[ids[order][1:] == ids[order][:-1]]
    times, frame = np.unique(time, return_inverse=True)
    step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    if len(times) > 1 and np.diff(times).min() < _SAME_FRAME * step:
        ticks, frame = np.unique(np.rint(time / step), return_inverse=True)
        times = ticks * step
    return Clock(frame, Frames(number=np.arange(len(times)), time=times))


def read_clock(table: Table, columns: dict[str, int], ids: NDArray, fps: float | None) -> Clock:
    """`fps` is the rate that is known from elsewhere."""
    if "frame" not in columns:
        if (time := _seconds(table, columns["time"])) is not None:
            return _by_time(time, ids)
        if fps is None:
            raise InputError(
                "its times are whole numbers of no stated unit; name the column time_s or time_ms, "
                "or pass --fps with the units per second",
                code="missing_fps",
            )
        return Clock(table.wholes(columns["time"], "time"), None)
    frame = table.wholes(columns["frame"], "frame")
    if fps or "time" not in columns or not table.is_plain(columns["time"]):
        return Clock(frame, None)
    if (time := _seconds(table, columns["time"])) is None:
        return Clock(frame, None)
    numbers, first = np.unique(frame, return_index=True)
    rises = (np.diff(time[first]) > 0).all()
    return Clock(frame, Frames(number=numbers, time=time[first]) if rises else None)
