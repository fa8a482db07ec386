"""One scale for a whole world, and how sure it is.

The keyframes' scales differ by the metric network's own noise. Applied frame by frame to a world
that the frames share, they would move everyone in it, so they are pooled.
"""

from dataclasses import dataclass

import numpy as np

from ...data.columns import run_offsets
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..placement import NINETY, SPREAD_PER_DEVIATION

# Errors of logarithms that no clip can show of itself, and that more frames do not average out: of
# metric depth in one scene, and of a crowd's mean height as its boxes give it.
METRIC_BIAS, HEIGHT_BIAS = 0.12, 0.03
_CLIPPED_SPREADS = 2
# The normal quantile that leaves 10% on one side, over the one that leaves 5%.
_ONE_SIDED = 1.282 / NINETY


@dataclass(frozen=True, kw_only=True)
class Scale:
    metres_per_unit: float
    spread: float  # of its logarithm
    mean_height: float | None  # by the metric depth, before any rescaling
    from_people: bool


def _pooled(values: NDArray) -> tuple[float, float]:
    """The mean and the spread of the logarithms, with outliers drawn in."""
    logs = np.log(values)
    middle = np.median(logs)
    spread = float(SPREAD_PER_DEVIATION * np.median(np.abs(logs - middle)))
    bound = _CLIPPED_SPREADS * spread
    return float(logs.clip(middle - bound, middle + bound).mean()), spread


def _each_persons(stature: NDArray, person: NDArray) -> NDArray:
    """Medians, so that a long track counts as one person."""
    offsets, ordered = run_offsets(person), stature[np.lexsort((stature, person))]
    return np.asarray(ordered[(offsets[:-1] + offsets[1:]) // 2])


def choose_scale(
    keyframes: NDArray, stature: NDArray, person: NDArray, settings: Settings
) -> Scale | None:
    """From the keyframes' scales, and from statures in the world's unit, sorted by person."""
    metric, doubt = None, np.inf
    if len(keyframes):
        metric, scatter = _pooled(keyframes)
        doubt = np.hypot(METRIC_BIAS, scatter / np.sqrt(len(keyframes)))
    if not len(stature):
        if metric is None:
            return None
        unchecked = float(np.exp(metric))
        return Scale(metres_per_unit=unchecked, spread=doubt, mean_height=None, from_people=False)

    people, usual = _each_persons(stature, person), settings.geometry.height_spread
    height, scatter = _pooled(people)
    by_people = np.log(settings.geometry.person_height) - height
    spread = np.hypot(HEIGHT_BIAS, max(scatter, usual) / np.sqrt(len(people)))
    # People who differ far more than people do show that the ground or the cameras are wrong.
    misfit = np.sqrt(max(scatter**2 - (2 * usual) ** 2, 0))
    mean_height, chosen = None, by_people
    if metric is not None:
        mean_height = float(np.exp(metric + height))
        if settings.depth.shortest_mean_height <= mean_height <= settings.depth.tallest_mean_height:
            chosen = metric
            # The truth is likeliest between the two scales, and the interval must reach there.
            trust = doubt**2 / (doubt**2 + spread**2)
            offset, spread = trust * abs(by_people - metric), np.sqrt(trust) * spread
            spread = max(np.hypot(spread, offset / NINETY), offset / NINETY + _ONE_SIDED * spread)
    return Scale(
        metres_per_unit=float(np.exp(chosen)),
        spread=float(np.hypot(spread, misfit)),
        mean_height=mean_height,
        from_people=chosen != metric,
    )
