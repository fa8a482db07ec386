"""The figures that every group of clips has, in either protocol."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..metrics import METRICS
from ..metrics.events import NO_HEIGHT_COUNTS, rates_by_height
from .bootstrap import Figure, Series, Weights
from .clips import Clips

_MOST = {metric.name: 100.0 for metric in METRICS if metric.unit == "%"} | {
    "mot_confidence": 1.0,
    "realism": 1.0,
}


def metric_means(clips: Clips, weights: Weights) -> dict[str, Series]:
    return {metric.name: weights.mean(*clips.totals(metric.name)) for metric in METRICS}


def figures_of(series: Mapping[str, Series]) -> dict[str, Figure]:
    return {name: own.figure(most=_MOST.get(name, np.inf)) for name, own in series.items()}


def failures_by_height(clips: Clips, weights: Weights) -> list[dict[str, Any]]:
    """As `Scores.by_height`, with a figure for each share."""
    counts = clips.column("by_height").reshape(-1, *NO_HEIGHT_COUNTS.shape)
    bands = rates_by_height(counts.sum(axis=0))
    for band, own in zip(bands, counts.swapaxes(0, 1)[counts[..., 0].any(axis=0)], strict=True):
        failed = zip([*band][3:], own.T[1:], strict=True)
        band |= figures_of({name: weights.mean(100.0 * n, own[:, 0]) for name, n in failed})
    return bands
