"""What people say about a pose. Their heights fix the horizon and the scale across the picture. The
focal length stretches the ground in depth, and how fast people walk does not depend on their
heading. No speed is assumed; only ratios of speeds enter."""

from dataclasses import dataclass

import numpy as np

from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from .pose import Poses
from .ranging import ranges
from .sightings import Sightings

# Cauchy's constant for 95% efficiency, in standard deviations.
_CAUCHY = 2.385
# Lens distortion, slopes and the way boxes are drawn do not average out, so a cue never counts
# for more than this many boxes or strides.
_MOST_EVIDENCE = 200
# A stride joins boxes this many periods apart, and counts if it is this many times its own noise.
_STRIDE_PERIODS, _CLEAR_STRIDE = 3, 3.0
# Strides vary more than people do, since noise in range adds to them.
_STRIDE_LOOSENESS = 1.5
# The usual spread of speeds counts as much as that of so many people.
_USUAL_CROWD = 6


def _by_track(
    values: NDArray, seen: Sightings, within: float, between: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Each row's deviation from its track's mean, that mean, and its spread. A person may be tall
    or quick throughout, so one long track does not outweigh many short ones."""
    mean = seen.sums(values) / seen.counts
    return (
        (values - seen.for_rows(mean)) / within,
        mean,
        np.sqrt(between**2 + within**2 / seen.counts),
    )


def _judged(errors: NDArray, rows: int) -> tuple[NDArray, NDArray]:
    worth, excess = min(1, _MOST_EVIDENCE / rows), (errors / _CAUCHY) ** 2
    return worth / (1 + excess), worth * _CAUCHY**2 * np.log1p(excess).sum(axis=1)


@dataclass(frozen=True)
class HeightCue:
    seen: Sightings
    settings: GeometrySettings

    def errors(self, poses: Poses) -> NDArray:
        seen, settings = self.seen, self.settings
        ratio = seen.nearness_by_foot(poses) / seen.nearness_by_height(
            poses, settings.person_height
        )
        # The logarithm, continued as a line where a foot nears the horizon or passes it.
        error = np.log(np.maximum(ratio, 0.25)) + 4 * np.minimum(ratio - 0.25, 0)
        rows, mean, spread = _by_track(error, seen, settings.box_noise, settings.height_spread)
        return np.hstack([rows, mean / spread])

    def judged(self, errors: NDArray) -> tuple[NDArray, NDArray]:
        return _judged(errors, len(self.seen))


def heading_cost(seen: Sightings, poses: Poses, settings: GeometrySettings) -> NDArray:
    """[B], from the strides that stand clear of the noise under the middle pose."""
    end = np.arange(_STRIDE_PERIODS, len(seen))
    end = end[seen.track[end] == seen.track[end - _STRIDE_PERIODS]]
    found, middle = ranges(seen, poses, settings), len(poses) // 2
    xy = found.xy
    length = np.linalg.norm(xy[:, end] - xy[:, end - _STRIDE_PERIODS], axis=2)
    # A box's centre also sways with the arms and legs.
    noise = np.hypot((found.distance * found.by_bottom)[middle, end] / 2, settings.person_height)
    clear = length[middle] > _CLEAR_STRIDE * settings.box_noise * noise
    if clear.sum() < 2:
        return np.zeros(len(poses))
    seconds = seen.time[end] - seen.time[end - _STRIDE_PERIODS]
    speed = np.log(length / seconds + 1e-9)[:, clear]
    within = _STRIDE_LOOSENESS * settings.speed_spread
    rows, mean, spread = _by_track(speed, seen[end[clear]], within, settings.speed_spread)
    centre = np.median(mean, axis=1, keepdims=True)
    for _ in range(4):
        weight = 1 / (spread**2 + ((mean - centre) / _CAUCHY) ** 2)
        centre = np.average(mean, axis=1, weights=weight, keepdims=True)
    # A crowd may be more alike in speed than usual, or less, so that spread is integrated out.
    apart = _judged((mean - centre) / spread, len(spread))[1]
    people = min(len(spread), _MOST_EVIDENCE) - 1 + _USUAL_CROWD
    return np.asarray(_judged(rows, clear.sum())[1] + people * np.log1p(apart / _USUAL_CROWD))
