"""Percentages with intervals from a cluster bootstrap."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ...errors import UsageError
from ...protocol.bootstrap import Figure, Resamples, Series
from ..records.results import NOT_APPLICABLE, Outcome

_MOST_WEIGHTS = 250_000_000
NO_FIGURE: Figure = {"value": None, "low": None, "high": None}


class Clusters:
    """Scenarios or clips. All figures share the draws, so their differences are paired."""

    def __init__(self, names: Iterable[str], resamples: int, seed: int) -> None:
        strata = dict.fromkeys(names, (None, None))
        if len(strata) * resamples > _MOST_WEIGHTS:
            raise UsageError(
                f"{len(strata):,} clusters are too many to resample; lower --resamples"
            )
        self._draws = Resamples(strata, resamples, seed) if strata else None

    def series(self, names: Sequence[str], sums: Any, counts: Any = None) -> Series:
        if not names or not self._draws:
            return Series(np.full(1, np.nan), 0)
        counts = np.ones(len(names)) if counts is None else np.asarray(counts, float)
        return self._draws.of(names).mean(np.asarray(sums, float), counts)

    def share(self, names: Sequence[str], sums: Any, counts: Any = None) -> Figure:
        return self.series(names, 100 * np.asarray(sums, float), counts).figure(0, 100)

    def rate(self, names: Sequence[str], outcomes: Sequence[Outcome | None]) -> dict[str, Any]:
        """What is undecided, or has no verdict, is not a pass, and stays in the denominator.
        What is not applicable does not."""
        applies = [outcome != NOT_APPLICABLE for outcome in outcomes]
        names, outcomes = [*compress(names, applies)], [*compress(outcomes, applies)]
        counts = {"count": outcomes.count("pass"), "undecided": outcomes.count("undecided")}
        figure = self.share(names, [own == "pass" for own in outcomes])
        return {**figure, **counts, "total": len(outcomes)}

    def median(self, names: Sequence[str], values: Sequence[float]) -> Figure:
        if not names or not self._draws:
            return NO_FIGURE
        weights, order = self._draws.of(names), np.argsort(values)
        mass = weights.of_units[:, weights.unit_of_clip[order]].cumsum(axis=1)
        half, rising = mass[:, -1:] / 2, np.asarray(values)[order]
        middles = (rising[(mass >= half + slack).argmax(axis=1)] for slack in (-1e-9, 1e-9))
        series = np.where(half[:, 0] > 0, sum(middles) / 2, np.nan)
        return Series(series, len(set(names)) - 1).figure(-np.inf)
