"""The EMD from generated clips to the real ones of a scene, and the floor that chance sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import NDArray
from ..metrics import METRICS
from ..metrics.trajectories import GRADED
from .bootstrap import (
    LEVEL,
    ROUNDING,
    Pool,
    Series,
    Weights,
    draw_counts,
    mean_of,
    resampled_emd,
    widening,
)
from .clips import Clips
from .details import Details

# The two confidences are shown as they are.
COMPARED = tuple(metric.name for metric in METRICS if metric.direction != "higher")


def pools_of(clips: Clips, details: Details, groups: NDArray) -> dict[str, Pool]:
    """`groups` numbers the clips: by their units, or each by itself."""
    pools = {}
    for name in COMPARED:
        if name in GRADED:
            values, clip = details.samples[name]
            pools[name] = Pool(values, groups[clip], np.ones(len(values)))
            continue
        sums, counts = (np.bincount(groups, column) for column in clips.totals(name))
        mass = np.concatenate([counts - sums / 100, sums / 100])
        place = np.flatnonzero(mass)
        pools[name] = Pool(100.0 * (place // len(sums)), place % len(sums), mass[place])
    return pools


class Distance(NamedTuple):
    found: Series
    floor: Series  # its resamples are real against real

    def to_dict(self) -> dict[str, Any]:
        figure, chance = self.found.figure(), self.floor.resampled
        if figure["value"] is None or figure["low"] is None or not len(chance):
            return figure | {"floor": None, "floor_high": None, "above_floor": None}
        usual, high = np.quantile(chance, [0.5, LEVEL]) * [1, widening(self.floor.freedom)]
        # The real clips may lack something rare, so the excess must not rest on a clip or two.
        each = np.minimum(self.found.resampled, figure["value"] + self.found.errors)
        is_above = figure["value"] > high and np.quantile(each, 1 - LEVEL) > usual + ROUNDING
        floor = {"floor": float(usual), "floor_high": float(high)}
        return figure | floor | {"above_floor": bool(is_above)}


def mean_distance(parts: Sequence[Distance], *, are_independent: bool) -> Distance:
    found, floors = zip(*parts, strict=True)
    return Distance(
        mean_of(found, are_independent=are_independent),
        mean_of(floors, are_independent=are_independent, skips_gaps=True),
    )


class Side(NamedTuple):
    pools: dict[str, Pool]
    weights: Weights
    measured: NDArray  # marks the units that have a sample


def side_of(clips: Clips, details: Details, weights: Weights) -> Side:
    measured = weights.by_unit(clips.column("population_count")) > 0
    return Side(pools_of(clips, details, weights.unit_of_clip), weights, measured)


def _real_draws(real: Side, units: int, seed: int) -> NDArray:
    """As many of the real units as one side has. One fewer makes up for their finite number."""
    weights = np.zeros_like(real.weights.of_units)
    size = int(real.measured.sum())
    draws = max(round(units * (size - 1) / max(size, 1)), 1)
    weights[0], weights[1:, real.measured] = 1, draw_counts(seed, [size], [draws], len(weights) - 1)
    return weights


def distances(
    generated: Side, real: Side, seed: int
) -> tuple[dict[str, Distance], dict[str, Distance]]:
    """Plain, and normalised. Each resample of the floor is normalised by its own real side, since
    one that lacks the rare, large values makes any other look far."""
    as_generated = _real_draws(real, int(generated.measured.sum()), 2 * seed)
    as_real = _real_draws(real, int(real.measured.sum()), 2 * seed + 1)
    plain, normalised = {}, {}
    for name in COMPARED:
        a, b = generated.pools[name], real.pools[name]
        of_a, of_b = (
            side.weights.freedom(side.pools[name].sizes(len(side.measured)) > 0)
            for side in (generated, real)
        )
        emd = resampled_emd(a, generated.weights.of_units, b, real.weights.of_units)
        floor = resampled_emd(b, as_generated, b, as_real)
        floor[0] = emd[0]  # so that the two are null together
        unit, freedom = b.deviations(as_real), min(of_a, of_b)
        plain[name] = Distance(Series(emd, freedom), Series(floor, of_b))
        normalised[name] = Distance(Series(emd / unit[0], freedom), Series(floor / unit, of_b))
    return plain, normalised
