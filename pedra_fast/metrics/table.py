"""The one table of metrics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ..kernels.arrays import NDArray


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    # Which way is better. "real" is nearer to real crowds.
    direction: Literal["real", "lower", "higher"]


METRICS = (
    Metric("velocity", "m/s", "real"),
    Metric("acceleration", "m/s²", "real"),
    Metric("distance", "m", "real"),
    Metric("stationary", "%", "real"),
    Metric("collision", "%", "real"),
    Metric("population", "people", "real"),
    Metric("flow", "1/(m·s)", "real"),
    Metric("nearest_neighbor", "m", "real"),
    Metric("disappearance", "%", "lower"),
    Metric("mot_confidence", "", "higher"),
    Metric("geometry_confidence", "", "higher"),
    Metric("appearance", "%", "lower"),
    Metric("merge", "%", "lower"),
)


class Total(NamedTuple):
    sum: float = 0.0
    size: int = 0

    @classmethod
    def of(cls, sample: NDArray) -> "Total":
        return cls(float(sample.sum()), len(sample))

    @property
    def mean(self) -> float | None:
        return self.sum / self.size if self.size else None


Totals: TypeAlias = dict[str, Total]


def means(totals: Totals) -> dict[str, float | None]:
    return {metric.name: totals.get(metric.name, Total()).mean for metric in METRICS}


def pooled(clips: Sequence[Totals]) -> Totals:
    """The sums are exact, so they do not depend on the order of the clips."""
    parts = {m.name: [clip[m.name] for clip in clips if m.name in clip] for m in METRICS}
    return {
        name: Total(math.fsum(total.sum for total in totals), sum(total.size for total in totals))
        for name, totals in parts.items()
    }
