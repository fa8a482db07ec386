"""Trajectories at an even rate."""

import numpy as np

from ..errors import InputError
from .columns import TIME_SLACK, expand_ranges, group_of_rows
from .rows import Trajectories

_MOST_ROWS = 50_000_000


def on_clock(recording: Trajectories, rate: float, max_gap: float) -> Trajectories:
    """Its frames are the ticks, from its first frame on, and its ids the tracks' places.

    Positions are interpolated, but not across a gap of over `max_gap` seconds.
    """
    if not len(recording):
        return recording
    ticks = (recording.time - recording.frames.time[0]) * rate
    steps, track = np.diff(ticks), group_of_rows(recording.offsets)
    goes_on = np.r_[(track[1:] == track[:-1]) & (steps <= (max_gap + TIME_SLACK) * rate), False]
    first = np.ceil(ticks - TIME_SLACK).astype(np.int64)
    end = np.where(goes_on, np.roll(first, -1), np.floor(ticks + TIME_SLACK) + 1).astype(np.int64)
    if (end - first).sum() > _MOST_ROWS:
        raise InputError(
            f"has over {_MOST_ROWS:,} rows at {rate:g} a second; check its frame rate, or split it",
            code="too_large",
        )
    row, tick = expand_ranges(first, end)
    following = row + goes_on[row]
    share = (tick - ticks[row]) / np.where(goes_on[row], ticks[following] - ticks[row], np.inf)
    xy = recording.xy[row] + share[:, None] * (recording.xy[following] - recording.xy[row])
    return Trajectories(frame=tick, id=track[row], xy=xy, fps=rate)
