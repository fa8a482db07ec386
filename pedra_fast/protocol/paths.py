"""How near paths are to real ones, and how much they differ from each other, by DTW."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import Trajectories
from ..data.columns import TIME_SLACK, expand_ranges, group_of_rows
from ..kernels import dtw
from ..kernels.arrays import NDArray

# ETH and UCY's own step, in seconds. A path longer than the most points is sampled more thinly.
_STEP, _MOST_POINTS = 0.4, 64
_PAIRS_IN_A_CLIP, _MOST_PATHS = 64, 2000


class Paths(NamedTuple):
    xy: NDArray
    offsets: NDArray
    clip: NDArray  # of each path; it never falls

    def take(self, chosen: NDArray) -> "Paths":
        first, end = self.offsets[:-1][chosen], self.offsets[1:][chosen]
        offsets = np.r_[0, np.cumsum(end - first)]
        return Paths(self.xy[expand_ranges(first, end)[1]], offsets, self.clip[chosen])

    def thinned(self) -> "Paths":
        count = len(self.clip)
        return self.take(np.arange(min(count, _MOST_PATHS)) * count // min(count, _MOST_PATHS))


def joined(parts: Sequence[Paths]) -> Paths:
    lengths = np.concatenate([np.zeros(0, int), *(np.diff(part.offsets) for part in parts)])
    xy = np.concatenate([np.zeros((0, 2)), *(part.xy for part in parts)])
    clip = np.concatenate([np.zeros(0, int), *(part.clip for part in parts)])
    return Paths(xy, np.r_[0, np.cumsum(lengths)], clip)


def paths_of(clip: Trajectories, place: int, min_duration: float) -> Paths:
    """Its lasting tracks, at even steps of time, so that the frame rate does not matter."""
    time = clip.time
    first, spans = time[clip.offsets[:-1]], time[clip.offsets[1:] - 1] - time[clip.offsets[:-1]]
    points = np.rint(spans / _STEP).astype(int).clip(1, _MOST_POINTS - 1) + 1
    points *= spans >= min_duration - TIME_SLACK
    track, step = expand_ranges(np.zeros_like(points), points)
    # Track i's times are mapped into [2i, 2i + 1], so that one interpolation serves all.
    owner = group_of_rows(clip.offsets)
    known = 2 * owner + (time - first[owner]) / np.where(spans > 0, spans, 1)[owner]
    wanted = 2 * track + step / (points[track] - 1)
    xy = np.column_stack([np.interp(wanted, known, axis) for axis in clip.xy.T])
    kept = points[points > 0]
    return Paths(xy, np.r_[0, np.cumsum(kept)], np.full(len(kept), place))


def diversity(paths: Paths, clips: int) -> tuple[NDArray, NDArray]:
    """Each clip's sum and count, which is 1 or 0. Its value is the mean distance between two of
    its paths, once they start at the same point."""
    lengths, people = np.diff(paths.offsets), np.bincount(paths.clip, minlength=clips)
    every = people * (people - 1) // 2
    taken = np.minimum(every, _PAIRS_IN_A_CLIP)
    clip, number = expand_ranges(np.zeros_like(taken), taken)
    if not len(clip):
        return np.zeros(clips), np.zeros(clips)
    # Pair k is path k mod n with the one that is 1 + k div n after it, round the circle.
    shift, one = np.divmod(number * every[clip] // taken[clip], people[clip])
    pairs = np.column_stack([one, (one + shift + 1) % people[clip]])
    pairs += (np.cumsum(people) - people)[clip, None]
    moved = paths.xy - np.repeat(paths.xy[paths.offsets[:-1]], lengths, axis=0)
    cost = dtw(moved, moved, a_offsets=paths.offsets, b_offsets=paths.offsets, pairs=pairs)
    metres = cost / lengths[pairs].max(axis=1)
    return np.bincount(clip, metres, clips) / np.maximum(taken, 1), 1.0 * (taken > 0)


def errors(
    paths: Paths, real: Paths, clips: int, *, are_real: bool = False
) -> tuple[NDArray, NDArray]:
    """Each clip's sum and count of the distances from its paths to the nearest real one. A real
    path looks in the other clips."""
    if not len(paths.clip) or not len(real.clip):
        return np.zeros(clips), np.zeros(clips)
    paths, real = paths.thinned(), real.thinned()
    cost = dtw(paths.xy, real.xy, a_offsets=paths.offsets, b_offsets=real.offsets)
    metres = cost / np.maximum.outer(np.diff(paths.offsets), np.diff(real.offsets))
    if are_real:
        metres[paths.clip[:, None] == real.clip] = np.inf
    nearest = metres.min(axis=1)
    known = paths.clip[np.isfinite(nearest)]
    sums = np.bincount(known, nearest[np.isfinite(nearest)], clips)
    return sums, 1.0 * np.bincount(known, minlength=clips)
