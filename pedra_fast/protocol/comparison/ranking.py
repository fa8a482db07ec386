"""Paired significance tests between models, and the ranks that follow from them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import stdtr

from ...data import Notice
from ..bootstrap import CONFIDENCE_LEVEL, ROUNDING, BootstrapStatistic


@dataclass(kw_only=True)
class ProtocolResult:
    """What either protocol hands to the ranking."""

    ranked_by: str
    sign: int  # 1 if a higher value of that statistic is better, and else -1
    # By model, then by name. These are tested for differences.
    statistics: dict[str, dict[str, BootstrapStatistic]] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # each model's JSON
    overall: dict[str, Any] = field(default_factory=dict)  # the JSON that belongs to no model
    warnings: list[Notice] = field(default_factory=list)


def _p_value(difference: BootstrapStatistic, scale: float) -> float | None:
    """A two-sided t test, with the bootstrap's standard error."""
    if difference.value is None or len(difference.replicates) < 2:
        return None
    error = max(float(difference.replicates.std(ddof=1)), ROUNDING * scale)
    return float(2 * stdtr(difference.dof, -abs(difference.value) / error)) if error else 1.0


def paired_differences(
    statistics: Mapping[str, Mapping[str, BootstrapStatistic]], *, skip: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Tests each statistic for each pair of models. Holm's correction holds the family-wise error
    rate, over all pairs and statistics, to 5%. The key `real` means significant."""
    tests: list[dict[str, Any]] = []
    for (a, of_a), (b, of_b) in combinations(statistics.items(), 2):
        for name in (name for name in of_a if name in of_b and name not in skip):
            difference = of_a[name].minus(of_b[name])
            if difference.value is not None:
                p = _p_value(difference, abs(of_a[name].values[0]) + abs(of_b[name].values[0]))
                interval = difference.interval(lower=-np.inf)
                tests.append({"a": a, "b": b, "figure": name, **interval, "p": p, "real": False})
    family = sorted((test for test in tests if test["p"] is not None), key=lambda test: test["p"])
    adjusted = 0.0
    for index, test in enumerate(family):
        adjusted = min(max(adjusted, test["p"] * (len(family) - index)), 1.0)
        test |= {"p": adjusted, "real": adjusted < 1 - CONFIDENCE_LEVEL}
    return tests


def rank_models(
    scores: Mapping[str, float | None], differences: list[dict[str, Any]], name: str, *, sign: int
) -> dict[str, dict[str, Any]]:
    """Best first, by `sign` times the statistic `name`. `rank_range` has the ranks that no
    significant difference rules out."""
    # Rounded, so that the order of a summation does not separate equal models.
    known = {m: sign * float(f"{score:.10g}") for m, score in scores.items() if score is not None}
    wins = [
        (test["a"], test["b"]) if sign * test["value"] > 0 else (test["b"], test["a"])
        for test in differences
        if test["figure"] == name and test["real"]
    ]
    ranked: dict[str, dict[str, Any]] = {
        model: {
            "rank": 1 + sum(other > known[model] for other in known.values()),
            "rank_range": [
                1 + sum(loser == model for _, loser in wins),
                len(known) - sum(winner == model for winner, _ in wins),
            ],
        }
        for model in sorted(known, key=lambda model: -known[model])
    }
    return ranked | {m: {"rank": None, "rank_range": None} for m in scores if m not in known}
