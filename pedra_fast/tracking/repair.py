"""Mends boxes whose size jumps, as when legs are hidden or a box takes in a neighbour.

A person's size changes slowly. So a box gets its track's size, and may slide as far as that leaves
room: until one of its sides meets the detector's. A box of the right size does not move, so a
person's own jerks stay in.
"""

import numpy as np

from ..kernels import smooth_tracks
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .native import running_median
from .pieces import Pieces

# Seconds over which the size, and the path that a box slides towards, are smoothed.
_SIZE_REACH, _SIZE_TAU, _PATH_TAU = 1.5, 0.3, 0.5
_ROUNDS = 2
# In log height, and in seconds.
_LEAST_JUMP, _LASTING = 0.2, 0.5


def _bridged(values: NDArray, good: NDArray, tracks: Pieces) -> NDArray:
    """Rows that are not good, from the good ones of their track, where it has any."""
    rows = np.arange(len(values))
    before = np.maximum.accumulate(np.where(good, rows, -1))
    after = np.minimum.accumulate(np.where(good, rows, len(rows))[::-1])[::-1]
    has_before, has_after = before >= tracks.first[tracks.owner], after <= tracks.last[tracks.owner]
    a = np.where(has_before, before, np.where(has_after, after, rows))
    b = np.where(has_after, after, a)
    span = tracks.time[b] - tracks.time[a]
    share = (tracks.time - tracks.time[a]) / np.where(span > 0, span, np.inf)
    return np.asarray(values[a] + share * (values[b] - values[a]))


def _hidden_share(tracks: Pieces, box: NDArray) -> NDArray:
    """The log of the factor by which each box is too short, where that lasts too long for a median.
    Such a stretch starts or ends with a jump of the bottom alone, and its boxes are squatter."""
    height = np.log(box[:, 3])
    step, top_step = np.diff(height, prepend=height[0]), np.diff(box[:, 1], prepend=box[0, 1])
    jumps = (np.abs(step) > _LEAST_JUMP) & (np.abs(top_step) < np.abs(step) * box[:, 3] / 3)
    jumps[tracks.first] = False
    starts = np.union1d(np.flatnonzero(jumps), tracks.first)
    stretches = Pieces(tracks.seen, tracks.rows, np.r_[starts, len(box)])
    slender, lasting = stretches.mean(height - np.log(box[:, 2])), stretches.duration >= _LASTING
    # Of each stretch against the one before it.
    change, rise = np.diff(slender, prepend=0), step[starts]
    real = jumps[starts] & lasting & np.roll(lasting, 1) & (change * rise > rise**2 / 2)
    sides = np.array([-rise * real, np.roll(rise * real, -1)])
    bounded = (sides > 0) | ~np.array([jumps[starts], np.roll(jumps[starts], -1)])
    share = sides.sum(axis=0) / np.maximum((sides > 0).sum(axis=0), 1)
    return np.asarray(np.where(bounded.all(axis=0), share, 0)[stretches.owner])


def _usual_size(tracks: Pieces, size: NDArray) -> NDArray:
    """A median about the trend. By itself, it would flatten the size at a track's ends, and so slow
    those who come nearer or go away."""
    time, offsets, size = tracks.time, tracks.offsets, np.log(size)

    def median(values: NDArray) -> NDArray:
        return np.column_stack([running_median(v, time, offsets, _SIZE_REACH) for v in values.T])

    def smooth(values: NDArray, tau: float) -> NDArray:
        return np.asarray(smooth_tracks(time, values, offsets, tau=tau, check=False).position)

    rough = median(size)
    trend = smooth(np.where(np.abs(size - rough) < _LEAST_JUMP, size, rough), _SIZE_REACH)
    return np.asarray(np.exp(smooth(trend + median(size - trend), _SIZE_TAU)))


def repaired_boxes(tracks: Pieces, settings: TrackerSettings) -> tuple[NDArray, NDArray]:
    """Each row's box, and whether its height was far off."""
    box, time, offsets = tracks.seen.box[tracks.rows], tracks.time, tracks.offsets
    left, top, right, bottom = tracks.seen.edges[tracks.rows].T
    lost = np.where(top | bottom, 0, _hidden_share(tracks, box))
    box[:, 3] *= np.exp(lost)
    cut = np.column_stack([left | right, top | bottom])
    size = _usual_size(
        tracks, np.column_stack([_bridged(box[:, 2], ~cut[:, 0], tracks), box[:, 3]])
    )
    # Someone who leaves by the top or the bottom also changes in size, so that cannot be told.
    size[:, 1] = np.where(cut[:, 1], box[:, 3], size[:, 1])
    size[:, 0] = np.where(cut[:, 0], np.maximum(size[:, 0], box[:, 2]), size[:, 0])

    room = (box[:, 2:] - size) / 2
    centre = box[:, :2] + box[:, 2:] / 2
    centre[:, 0] += room[:, 0] * (left.astype(int) - right)
    room[cut] = 0
    odd = 2 * np.abs(room) > settings.max_size_change * size[:, 1:]
    path = np.column_stack([_bridged(centre[:, axis], ~odd[:, axis], tracks) for axis in (0, 1)])
    for _ in range(_ROUNDS):
        path = path.clip(centre - np.abs(room), centre + np.abs(room))
        path = smooth_tracks(time, path, offsets, tau=_PATH_TAU, check=False).position
    centre = path.clip(centre - np.abs(room), centre + np.abs(room))
    return np.hstack([centre - size / 2, size]), odd[:, 1] | (lost > 0)
