"""One metric scale for a whole world, and its uncertainty.

The keyframes' scales differ by the metric network's noise. Applied frame by frame to a world that
the frames share, they would move everyone in it, so they are pooled.
"""

from dataclasses import dataclass

import numpy as np

from ...data.columns import run_offsets
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..projection import MAD_TO_STD, Z_90

# Assumed standard deviations of log scale, which no clip can reveal and more frames do not reduce:
# of metric depth in one scene, and of a crowd's mean height as its boxes give it.
_METRIC_DEPTH_STD, _CROWD_HEIGHT_STD = 0.12, 0.03
_WINSORIZE_STDS = 2
# The normal quantile that leaves 10% on one side, over the one that leaves 5%.
_ONE_SIDED_RATIO = 1.282 / Z_90


@dataclass(frozen=True, kw_only=True)
class MetricScale:
    metres_per_unit: float
    log_std: float
    mean_height: float | None  # in metres by the metric depth, before any rescaling
    from_people: bool


def _log_mean_and_std(values: NDArray) -> tuple[float, float]:
    """The winsorized mean of the logarithms, and their standard deviation by the MAD."""
    logs = np.log(values)
    median = np.median(logs)
    std = float(MAD_TO_STD * np.median(np.abs(logs - median)))
    bound = _WINSORIZE_STDS * std
    return float(logs.clip(median - bound, median + bound).mean()), std


def _median_by_track(values: NDArray, track: NDArray) -> NDArray:
    offsets, ordered = run_offsets(track), values[np.lexsort((values, track))]
    return np.asarray(ordered[(offsets[:-1] + offsets[1:]) // 2])


def estimate_scale(
    keyframe_scales: NDArray, heights: NDArray, track: NDArray, settings: Settings
) -> MetricScale | None:
    """The keyframes' pooled scale if people then have a plausible mean height, and otherwise the
    scale that gives them `person_height`. None if there are neither keyframes nor heights.

    `heights` [N] are in the world's unit, sorted by `track` [N]. Each track counts once.
    """
    from_depth, depth_std = None, np.inf  # like `from_people`, the logarithm of a scale
    if len(keyframe_scales):
        from_depth, scatter = _log_mean_and_std(keyframe_scales)
        depth_std = np.hypot(_METRIC_DEPTH_STD, scatter / np.sqrt(len(keyframe_scales)))
    if not len(heights):
        if from_depth is None:
            return None
        return MetricScale(
            metres_per_unit=float(np.exp(from_depth)),
            log_std=depth_std,
            mean_height=None,
            from_people=False,
        )

    people, height_std = _median_by_track(heights, track), settings.geometry.height_spread
    log_height, scatter = _log_mean_and_std(people)
    from_people = np.log(settings.geometry.person_height) - log_height
    std = np.hypot(_CROWD_HEIGHT_STD, max(scatter, height_std) / np.sqrt(len(people)))
    # Heights that scatter far more than people's do show that the ground or the cameras are wrong.
    excess_scatter = np.sqrt(max(scatter**2 - (2 * height_std) ** 2, 0))
    mean_height, log_scale = None, from_people
    if from_depth is not None:
        mean_height = float(np.exp(from_depth + log_height))
        if settings.depth.shortest_mean_height <= mean_height <= settings.depth.tallest_mean_height:
            log_scale = from_depth
            # The posterior mean lies between the two scales, and the interval must reach there.
            gain = depth_std**2 / (depth_std**2 + std**2)
            bias, std = gain * abs(from_people - from_depth), np.sqrt(gain) * std
            std = max(np.hypot(std, bias / Z_90), bias / Z_90 + _ONE_SIDED_RATIO * std)
    return MetricScale(
        metres_per_unit=float(np.exp(log_scale)),
        log_std=float(np.hypot(std, excess_scatter)),
        mean_height=mean_height,
        from_people=log_scale != from_depth,
    )
