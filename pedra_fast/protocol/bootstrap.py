"""A stratified cluster bootstrap.

The sampling *unit* (cluster) is a clip, or all the clips of one prompt or start frame. A resample
is a vector of weights over the units, so no sample is ever copied.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri, stdtrit

from .. import _core
from ..errors import UsageError
from ..kernels.arrays import NDArray

CONFIDENCE_LEVEL = 0.95
_TAILS = (1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2
_MIN_RESAMPLES, _MAX_RESAMPLES = 100, 100_000

# A relative difference below this is rounding error.
ROUNDING = 1e-9

# {"value", "low", "high"}: a point estimate and its confidence interval, as in the JSON document.
Interval: TypeAlias = dict[str, float | None]


class BootstrapStatistic(NamedTuple):
    """A statistic and its bootstrap replicates. Differences and means are taken replicate by
    replicate, so a derived statistic gets its confidence interval in the same way."""

    values: NDArray  # [1 + resamples]: the point estimate, then the replicates. NaN if undefined
    dof: int  # degrees of freedom: units minus strata

    @property
    def value(self) -> float | None:
        return None if np.isnan(self.values[0]) else float(self.values[0])

    @property
    def replicates(self) -> NDArray:
        """Without the NaNs. Empty if there are too few units for an interval."""
        defined = self.values[1:][~np.isnan(self.values[1:])]
        return defined if self.dof > 0 and self.value is not None else defined[:0]

    @property
    def deviations(self) -> NDArray:
        """From the replicates' mean, not the estimate: resampling biases a distance upwards."""
        replicates = self.replicates
        return np.asarray(replicates - replicates.mean())

    def minus(self, other: "BootstrapStatistic") -> "BootstrapStatistic":
        """The paired difference."""
        return BootstrapStatistic(self.values - other.values, min(self.dof, other.dof))

    def interval(self, lower: float = 0.0, upper: float = np.inf) -> Interval:
        """The percentile interval, centred on the estimate, widened by `t_correction`, and clipped
        to the statistic's domain."""
        if (value := self.value) is None or not len(self.replicates):
            return {"value": value, "low": None, "high": None}
        below, above = np.quantile(self.deviations, _TAILS) * t_correction(self.dof)
        low, high = np.clip(value + np.array([min(below, 0), max(above, 0)]), lower, upper)
        return {"value": value, "low": float(low), "high": float(high)}


class BootstrapWeights(NamedTuple):
    """The resamples, restricted to the units of some clips."""

    unit_weights: NDArray  # [1 + resamples, units]; the first row is all ones
    unit_of_clip: NDArray  # [clips]
    stratum_of_unit: NDArray  # [units]

    def dof(self, has_data: NDArray) -> int:
        """`has_data` is bool[units]. A stratum costs one degree of freedom, unless it also has
        units without data to draw."""
        counts = np.bincount(self.stratum_of_unit, has_data)
        sizes = np.bincount(self.stratum_of_unit)
        return int(min(np.minimum(counts, sizes - 1).clip(0).sum(), max(has_data.sum() - 1, 0)))

    def sum_by_unit(self, per_clip: NDArray) -> NDArray:
        return np.bincount(self.unit_of_clip, per_clip, len(self.stratum_of_unit))

    def mean(self, sums: NDArray, counts: NDArray) -> BootstrapStatistic:
        """The pooled mean, from each clip's sum and count."""
        sums, counts = self.sum_by_unit(sums), self.sum_by_unit(counts)
        # Not `@`, whose order of summation depends on the number of threads.
        total, size = (np.einsum("ru,u->r", self.unit_weights, x) for x in (sums, counts))
        return BootstrapStatistic(total / np.where(size > 0, size, np.nan), self.dof(counts > 0))


class Bootstrap:
    """One set of resamples for all models. That pairs them: a prompt that is hard for every model
    cancels in their differences."""

    def __init__(
        self, strata: Mapping[str, tuple[Hashable, Hashable]], resamples: int, seed: int
    ) -> None:
        """`strata` maps each unit to (the models that have it, its category)."""
        members = defaultdict(list)
        for unit in sorted(strata):
            members[strata[unit]].append(unit)
        # Strata of one unit are collapsed, since they would have no variance.
        collapsed: dict[Hashable, list[str]] = defaultdict(list)
        for (models, category), units in members.items():
            collapsed[models, category if len(units) > 1 else None] += units
        sizes = np.array([*map(len, collapsed.values())], np.int64)
        ordered = (unit for units in collapsed.values() for unit in units)
        self.resamples, self.seed = resamples, seed
        self._index = {unit: index for index, unit in enumerate(ordered)}
        self._stratum = np.repeat(np.arange(len(sizes)), sizes)
        # Drawing all n would underestimate the variance by the fraction 1 / n (Rao and Wu).
        draws = np.maximum(sizes - 1, 1)
        counts = draw_counts(seed, sizes.tolist(), draws.tolist(), resamples)
        counts *= np.repeat(sizes / draws, sizes)
        self._weights = np.vstack([np.ones(len(self._index)), counts])

    def of(self, units: Sequence[str]) -> BootstrapWeights:
        """The weights for some clips, given each clip's unit."""
        indices = np.array([self._index[unit] for unit in units], np.int64)
        used, unit_of_clip = np.unique(indices, return_inverse=True)
        return BootstrapWeights(self._weights[:, used], unit_of_clip, self._stratum[used])


def draw_counts(seed: int, sizes: Sequence[int], draws: Sequence[int], resamples: int) -> NDArray:
    """[resamples, units]: how often each unit is drawn. Stratum i is the next `sizes[i]` units, and
    is drawn from `draws[i]` times, with replacement."""
    offsets = np.cumsum([0, *sizes], dtype=np.int64)
    counts = np.empty((resamples, offsets[-1]))
    _core.resample(seed % 2**64, offsets, np.array(draws, np.int64), counts)
    return counts


def t_correction(dof: int) -> float:
    """Student's quantile over the normal one: how much to widen an interval for few units."""
    return float(stdtrit(dof, _TAILS[-1]) / ndtri(_TAILS[-1]))


def mean_statistic(
    statistics: Sequence[BootstrapStatistic], *, independent: bool = False, skip_nan: bool = False
) -> BootstrapStatistic:
    """The unweighted mean of the statistics that are defined. A replicate is NaN if any of its
    terms is, unless `skip_nan`. The degrees of freedom of `independent` statistics add up."""
    defined = [term for term in statistics if term.value is not None] or statistics[:1]
    dofs = [term.dof for term in defined]
    dof = sum(dofs) if independent and min(dofs) > 0 else min(dofs)
    values = np.array([term.values for term in defined])
    count = (~np.isnan(values)).sum(axis=0)
    count = np.where(count >= (1 if skip_nan else len(defined)), count, np.nan)
    return BootstrapStatistic(np.nansum(values, axis=0) / count, dof)


def checked_bootstrap(resamples: int, seed: int) -> tuple[int, int]:
    """Validates the options `resamples` and `seed`."""
    resamples = _checked_integer("resamples", resamples, _MIN_RESAMPLES, _MAX_RESAMPLES)
    return resamples, _checked_integer("seed", seed, 0, 2**32 - 1)


def _checked_integer(name: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name}: expected a whole number from {low} to {high}, got {value!r}")
    return int(value)
