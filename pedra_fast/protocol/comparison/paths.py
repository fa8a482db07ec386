"""`path_error` and `path_diversity`, by dynamic time warping (DTW).

The distance between two paths is their DTW cost over the longer one's number of points, in metres.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data import Trajectories
from ...data.columns import TIME_SLACK, expand_ranges, group_of_rows
from ...kernels import dtw
from ...kernels.arrays import NDArray

_STEP = 0.4  # s, as in ETH and UCY
_MAX_POINTS = 64  # a longer path gets a longer step
_MAX_PAIRS_PER_CLIP, _MAX_PATHS = 64, 2000


class PathSet(NamedTuple):
    xy: NDArray  # [points, 2]
    offsets: NDArray  # [paths + 1]
    clip: NDArray  # [paths], sorted

    def subsample(self) -> "PathSet":
        """At most _MAX_PATHS, evenly spread."""
        count = min(len(self.clip), _MAX_PATHS)
        chosen = np.arange(count) * len(self.clip) // count
        first, end = self.offsets[:-1][chosen], self.offsets[1:][chosen]
        offsets = np.r_[0, np.cumsum(end - first)]
        return PathSet(self.xy[expand_ranges(first, end)[1]], offsets, self.clip[chosen])


def concatenate_paths(sets: Sequence[PathSet]) -> PathSet:
    lengths = np.concatenate([np.zeros(0, int), *(np.diff(paths.offsets) for paths in sets)])
    xy = np.concatenate([np.zeros((0, 2)), *(paths.xy for paths in sets)])
    clip = np.concatenate([np.zeros(0, int), *(paths.clip for paths in sets)])
    return PathSet(xy, np.r_[0, np.cumsum(lengths)], clip)


def resample_paths(clip: Trajectories, index: int, min_duration: float) -> PathSet:
    """The tracks of at least `min_duration`, at even time steps, whatever the frame rate."""
    time = clip.time
    start = time[clip.offsets[:-1]]
    duration = time[clip.offsets[1:] - 1] - start
    points = np.rint(duration / _STEP).astype(int).clip(1, _MAX_POINTS - 1) + 1
    points *= duration >= min_duration - TIME_SLACK
    track, step = expand_ranges(np.zeros_like(points), points)
    # Track i's times are mapped into [2i, 2i + 1], so that one interpolation serves all tracks.
    row_track = group_of_rows(clip.offsets)
    span = np.where(duration > 0, duration, 1)
    knots = 2 * row_track + (time - start[row_track]) / span[row_track]
    queries = 2 * track + step / (points[track] - 1)
    xy = np.column_stack([np.interp(queries, knots, axis) for axis in clip.xy.T])
    lengths = points[points > 0]
    return PathSet(xy, np.r_[0, np.cumsum(lengths)], np.full(len(lengths), index))


def path_diversity(paths: PathSet, clips: int) -> tuple[NDArray, NDArray]:
    """Each clip's sum, and its count of 1 or 0. The sum is the mean distance between two of the
    clip's paths, both translated to start at the origin."""
    lengths, people = np.diff(paths.offsets), np.bincount(paths.clip, minlength=clips)
    all_pairs = people * (people - 1) // 2
    used_pairs = np.minimum(all_pairs, _MAX_PAIRS_PER_CLIP)
    clip, number = expand_ranges(np.zeros_like(used_pairs), used_pairs)
    if not len(clip):
        return np.zeros(clips), np.zeros(clips)
    # Among n paths, pair k is (k mod n, (k + 1 + k div n) mod n).
    shift, first = np.divmod(number * all_pairs[clip] // used_pairs[clip], people[clip])
    pairs = np.column_stack([first, (first + shift + 1) % people[clip]])
    pairs += (np.cumsum(people) - people)[clip, None]
    xy = paths.xy - np.repeat(paths.xy[paths.offsets[:-1]], lengths, axis=0)
    cost = dtw(xy, xy, a_offsets=paths.offsets, b_offsets=paths.offsets, pairs=pairs)
    distance = cost / lengths[pairs].max(axis=1)
    return np.bincount(clip, distance, clips) / np.maximum(used_pairs, 1), 1.0 * (used_pairs > 0)


def path_error(
    paths: PathSet, real: PathSet, clips: int, *, leave_clip_out: bool = False
) -> tuple[NDArray, NDArray]:
    """Each clip's sum and count of the distances from its paths to the nearest real path.
    `leave_clip_out` is for the real paths themselves, which are matched in other clips only."""
    if not len(paths.clip) or not len(real.clip):
        return np.zeros(clips), np.zeros(clips)
    paths, real = paths.subsample(), real.subsample()
    cost = dtw(paths.xy, real.xy, a_offsets=paths.offsets, b_offsets=real.offsets)
    distance = cost / np.maximum.outer(np.diff(paths.offsets), np.diff(real.offsets))
    if leave_clip_out:
        distance[paths.clip[:, None] == real.clip] = np.inf
    nearest = distance.min(axis=1)
    clip = paths.clip[np.isfinite(nearest)]
    sums = np.bincount(clip, nearest[np.isfinite(nearest)], clips)
    return sums, 1.0 * np.bincount(clip, minlength=clips)
