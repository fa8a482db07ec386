"""Resampling. A *unit* is what is drawn: a clip, or all the clips of one prompt or start frame.

A *series* is a figure on the data itself, followed by the same figure in each resample. Sums,
differences and means of series are series, so every figure gets its interval the same way.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .. import _core
from ..kernels.arrays import NDArray

LEVEL = 0.95
_TAILS = (1 - LEVEL) / 2, (1 + LEVEL) / 2

# Differences this small beside the figures themselves are rounding.
ROUNDING = 1e-9

Figure = dict[str, float | None]


def draw_counts(seed: int, sizes: Sequence[int], draws: Sequence[int], resamples: int) -> NDArray:
    """[resamples, units]: how often each unit is drawn. The strata are runs of `sizes` units."""
    offsets = np.cumsum([0, *sizes], dtype=np.int64)
    counts = np.empty((resamples, offsets[-1]))
    _core.resample(seed % 2**64, offsets, np.array(draws, np.int64), counts)
    return counts


class Resamples:
    """All models share the draws, so a prompt that is hard for all of them cancels in their
    differences."""

    def __init__(
        self, strata: Mapping[str, tuple[Hashable, Hashable]], count: int, seed: int
    ) -> None:
        """Each unit's stratum is the models that have it, and its kind of scene."""
        members = defaultdict(list)
        for unit in sorted(strata):
            members[strata[unit]].append(unit)
        # A unit that is alone in its stratum would never vary.
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for (models, kind), units in members.items():
            groups[models, kind if len(units) > 1 else None] += units
        sizes = np.array([*map(len, groups.values())], np.int64)
        self.count, self.seed = count, seed
        self.place = {unit: i for i, unit in enumerate(u for own in groups.values() for u in own)}
        self._stratum = np.repeat(np.arange(len(sizes)), sizes)
        # Drawing all n would leave the variance short by a share of 1 / n (Rao and Wu).
        draws = np.maximum(sizes - 1, 1)
        counts = draw_counts(seed, sizes.tolist(), draws.tolist(), count)
        counts *= np.repeat(sizes / draws, sizes)
        self._weights = np.vstack([np.ones(len(self.place)), counts])

    def of(self, units: Sequence[str]) -> "Weights":
        """For some clips, each given as its unit."""
        places = np.array([self.place[unit] for unit in units], np.int64)
        used, unit_of_clip = np.unique(places, return_inverse=True)
        return Weights(self._weights[:, used], unit_of_clip, self._stratum[used])


class Series(NamedTuple):
    values: NDArray  # NaN where the figure cannot be computed
    freedom: int  # the units that it rests on, less their strata

    @property
    def value(self) -> float | None:
        return None if np.isnan(self.values[0]) else float(self.values[0])

    @property
    def resampled(self) -> NDArray:
        """Empty where there are too few units for an interval."""
        own = self.values[1:][~np.isnan(self.values[1:])]
        return own if self.freedom > 0 and self.value is not None else own[:0]

    @property
    def errors(self) -> NDArray:
        """From the resamples' own mean, since resampling inflates a distance."""
        return np.asarray(self.resampled - self.resampled.mean())

    def minus(self, other: "Series") -> "Series":
        return Series(self.values - other.values, min(self.freedom, other.freedom))

    def figure(self, least: float = 0.0, most: float = np.inf) -> Figure:
        """The percentile interval, widened as Student's is for few units."""
        if self.value is None or not len(self.resampled):
            return {"value": self.value, "low": None, "high": None}
        below, above = np.quantile(self.errors, _TAILS) * widening(self.freedom)
        low, high = np.clip(self.value + np.array([min(below, 0), max(above, 0)]), least, most)
        return {"value": self.value, "low": float(low), "high": float(high)}


def widening(freedom: int) -> float:
    return float(stdtrit(freedom, _TAILS[-1]) / ndtri(_TAILS[-1]))


def mean_of(
    parts: Sequence[Series], *, are_independent: bool = False, skips_gaps: bool = False
) -> Series:
    """Of those that have a value. A resample in which one has none is lost, unless `skips_gaps`."""
    known = [part for part in parts if part.value is not None] or parts[:1]
    freedoms = [part.freedom for part in known]
    freedom = sum(freedoms) if are_independent and min(freedoms) > 0 else min(freedoms)
    values = np.array([part.values for part in known])
    count = (~np.isnan(values)).sum(axis=0)
    count = np.where(count >= (1 if skips_gaps else len(known)), count, np.nan)
    return Series(np.nansum(values, axis=0) / count, freedom)


class Weights(NamedTuple):
    of_units: NDArray  # [1 + resamples, units]
    unit_of_clip: NDArray
    stratum_of_unit: NDArray

    def freedom(self, used: NDArray) -> int:
        """`used` marks units. A stratum costs one, unless it has others to draw."""
        having, sizes = np.bincount(self.stratum_of_unit, used), np.bincount(self.stratum_of_unit)
        return int(min(np.minimum(having, sizes - 1).clip(0).sum(), max(used.sum() - 1, 0)))

    def by_unit(self, of_clips: NDArray) -> NDArray:
        return np.bincount(self.unit_of_clip, of_clips, len(self.stratum_of_unit))

    def mean(self, sums: NDArray, counts: NDArray) -> Series:
        """Of a pooled sample, from each clip's sum and count."""
        sums, counts = self.by_unit(sums), self.by_unit(counts)
        # Not `@`, whose order of summing depends on the number of threads.
        total, size = (np.einsum("ru,u->r", self.of_units, own) for own in (sums, counts))
        return Series(total / np.where(size > 0, size, np.nan), self.freedom(counts > 0))


class Pool(NamedTuple):
    """A sample whose values know their unit, and how many times they stand in it."""

    values: NDArray
    unit: NDArray
    mass: NDArray

    def sizes(self, units: int) -> NDArray:
        return np.bincount(self.unit, self.mass, units)

    def deviations(self, weights: NDArray) -> NDArray:
        """The standard deviation for each row of the weights. NaN where the sample is then empty
        or constant."""
        centred = self.values - (self.values.mean() if len(self.values) else 0)
        powers = [self.mass * centred**power for power in range(3)]
        by_unit = [np.bincount(self.unit, own, weights.shape[1]) for own in powers]
        size, total, squares = np.einsum("ru,pu->pr", weights, by_unit)
        spread = squares * size - total**2
        varies = spread > ROUNDING * squares * size
        return np.asarray(np.sqrt(np.where(varies, spread, np.nan)) / np.where(varies, size, 1))


def resampled_emd(a: Pool, a_weights: NDArray, b: Pool, b_weights: NDArray) -> NDArray:
    """One for each row of the weights, and NaN where either side is then empty."""
    signed = []
    for pool, weights, sign in ((a, a_weights, 1), (b, b_weights, -1)):
        size = np.einsum("ru,u->r", weights, pool.sizes(weights.shape[1]))
        signed.append(weights * (sign / np.where(size > 0, size, np.nan))[:, None])
    values = np.concatenate([a.values, b.values])
    order = np.argsort(values, kind="stable")
    unit = np.concatenate([a.unit, b.unit + a_weights.shape[1]])[order]
    mass, weights = np.concatenate([a.mass, b.mass])[order], np.hstack(signed)
    distance = np.empty(len(weights))
    _core.resampled_emd(values[order], unit, mass, np.ascontiguousarray(weights), distance)
    is_empty = np.isnan(weights).any(axis=1) | (not len(a.values) or not len(b.values))
    return np.where(is_empty, np.nan, distance)
