"""How far a lost clip counts, so that losing it cannot bring a model nearer to the real clips.

The EMD is convex in the generated sample, so one clip adds at most its share of that sample times
its own EMD. By the triangle inequality, the latter is at most the mean distance of its values from
the real mean, plus that of the real values. A clip's *bound* is this, times its size over the mean
size where it has more values than most.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import NDArray
from .bootstrap import Pool, Series, Weights


class Bounds(NamedTuple):
    """Of one metric, for one model's clips of a scene or the real ones. In the metric's unit."""

    by_unit: dict[str, float]  # the largest; 0 for a unit that was not measured
    mean: float


def bounds_of(pool: Pool, real: Pool, units: NDArray) -> Bounds:
    """`pool` is by clip, and `units` has each clip's."""
    by_unit, sizes = dict.fromkeys(units.tolist(), 0.0), pool.sizes(len(units))
    if not sizes.any() or not len(real.values):
        return Bounds(by_unit, 0.0)
    centre = np.average(real.values, weights=real.mass)
    deviation = np.average(np.abs(real.values - centre), weights=real.mass)
    sums = np.bincount(pool.unit, pool.mass * np.abs(pool.values - centre), len(units))
    bounds = (sums + deviation * sizes) / sizes.clip(1, sizes[sizes > 0].mean())
    for unit, bound in zip(units.tolist(), bounds.tolist(), strict=True):
        by_unit[unit] = max(by_unit[unit], bound)
    return Bounds(by_unit, float(bounds[sizes > 0].mean()))


class Charges:
    """Of one metric in one scene."""

    def __init__(self, models: Sequence[Bounds], real: Bounds, deviation: float) -> None:
        self._deviation, self._real = deviation, real
        self._worst_mean = max(bounds.mean for bounds in (*models, real))
        self._models = [(bounds.by_unit, max(bounds.by_unit.values())) for bounds in models]

    def _of_unit(self, unit: str) -> float:
        """Where a model names its clips in another way, any of them may be of this unit."""
        bounds = (by_unit.get(unit, largest) for by_unit, largest in self._models)
        return max(self._worst_mean, self._real.by_unit.get(unit, 0.0), *bounds)

    def charged(
        self, emd: Series, units: NDArray, is_lost: NDArray, weights: Weights, least: float
    ) -> Series:
        """The mean over the clips: the normalised `emd` for those that count, and the charge for
        the lost ones, which is at least `least`. With no sample at all, `emd` is the worst."""
        if not is_lost.any() and emd.value is not None:
            return emd
        charges, ones = np.zeros(len(units)), np.ones(len(units))
        charges[is_lost] = [max(self._of_unit(unit), least) for unit in units[is_lost]]
        charge, kept = weights.mean(charges / self._deviation, ones), weights.mean(~is_lost, ones)
        values = np.where(np.isnan(emd.values), self._worst_mean / self._deviation, emd.values)
        return Series(kept.values * values + charge.values, charge.freedom)
