"""Trajectories at an even rate."""

import numpy as np

from ..errors import InputError
from .columns import TIME_SLACK, expand_ranges, group_of_rows
from .rows import Trajectories

_MAX_ROWS = 50_000_000


def resample_trajectories(recording: Trajectories, rate: float, max_gap: float) -> Trajectories:
    """Interpolates tracks linearly at `rate`, but not across gaps of over `max_gap` seconds.

    The result's frames count from 0 at the first frame, and its ids are the tracks' indices.
    """
    if not len(recording):
        return recording
    ticks = (recording.time - recording.frames.time[0]) * rate
    steps, track = np.diff(ticks), group_of_rows(recording.offsets)
    continues = np.r_[(track[1:] == track[:-1]) & (steps <= (max_gap + TIME_SLACK) * rate), False]
    first = np.ceil(ticks - TIME_SLACK).astype(np.int64)
    end = np.where(continues, np.roll(first, -1), np.floor(ticks + TIME_SLACK) + 1).astype(np.int64)
    if (end - first).sum() > _MAX_ROWS:
        raise InputError(
            f"has over {_MAX_ROWS:,} rows at {rate:g} a second; check its frame rate, or split it",
            code="too_large",
        )
    row, tick = expand_ranges(first, end)
    following = row + continues[row]
    fraction = (tick - ticks[row]) / np.where(continues[row], ticks[following] - ticks[row], np.inf)
    xy = recording.xy[row] + fraction[:, None] * (recording.xy[following] - recording.xy[row])
    return Trajectories(frame=tick, id=track[row], xy=xy, fps=rate)
