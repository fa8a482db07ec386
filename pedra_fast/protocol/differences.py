"""Which differences between models are real, and the ranking."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import stdtr

from .bootstrap import LEVEL, ROUNDING, Series


def _chance(difference: Series, scale: float) -> float | None:
    """Of one this large between equal models."""
    if difference.value is None or len(difference.resampled) < 2:
        return None
    error = max(float(difference.resampled.std(ddof=1)), ROUNDING * scale)
    return float(2 * stdtr(difference.freedom, -abs(difference.value) / error)) if error else 1.0


def differences(figures: Mapping[str, Mapping[str, Series]]) -> list[dict[str, Any]]:
    """`figures` is by model and then by name. Holm's rule holds the risk of any false "real",
    among all pairs and figures together, to 5%."""
    found: list[dict[str, Any]] = []
    for (a, of_a), (b, of_b) in combinations(figures.items(), 2):
        for name in (name for name in of_a if name in of_b):
            difference = of_a[name].minus(of_b[name])
            if difference.value is not None:
                p = _chance(difference, abs(of_a[name].values[0]) + abs(of_b[name].values[0]))
                told = difference.figure(least=-np.inf)
                found.append({"a": a, "b": b, "figure": name, **told, "p": p, "real": False})
    tested = sorted((own for own in found if own["p"] is not None), key=lambda own: own["p"])
    adjusted = 0.0
    for done, own in enumerate(tested):
        adjusted = min(max(adjusted, own["p"] * (len(tested) - done)), 1.0)
        own |= {"p": adjusted, "real": adjusted < 1 - LEVEL}
    return found


def ranks(
    scores: Mapping[str, float | None], found: list[dict[str, Any]], name: str, *, sign: int
) -> dict[str, dict[str, Any]]:
    """Best first, by the figure `name` times `sign`. A model could hold any rank that no real
    difference rules out."""
    # Rounded, so that the order of a sum does not part equal models.
    known = {m: sign * float(f"{score:.10g}") for m, score in scores.items() if score is not None}
    wins = [
        (own["a"], own["b"]) if sign * own["value"] > 0 else (own["b"], own["a"])
        for own in found
        if own["figure"] == name and own["real"]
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
