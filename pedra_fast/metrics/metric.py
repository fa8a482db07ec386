"""A metric is the mean of a sample, so a clip is summed up by a sum and a count for each."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..data import Trajectories
from ..errors import InputError, UsageError, first_line
from ..kernels.arrays import Array, NDArray, to_host

Direction: TypeAlias = Literal["real", "lower", "higher"]

_MAX_TEXT_LENGTH = 64
# So that no sum of sums overflows.
_MAX_VALUE = 1e100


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


@dataclass(frozen=True)
class Metric:
    """`function` takes a clip's `Trajectories` and returns its sample, a 1-D array, whose mean is
    the metric. `direction` says what is better: "lower", "higher", or "real" for nearer to real
    crowds. Built-in and stored metrics have no `function`."""

    name: str
    unit: str = ""
    function: Callable[[Trajectories], Array] | None = field(default=None, compare=False)
    direction: Direction | None = None

    def __post_init__(self) -> None:
        for key, text in (("name", self.name), ("unit", self.unit)):
            if not (isinstance(text, str) and text.isprintable() and len(text) <= _MAX_TEXT_LENGTH):
                raise UsageError(
                    f"Metric: expected a {key} of up to {_MAX_TEXT_LENGTH} characters, got {text!r}"
                )
        if not self.name.strip():
            raise UsageError("Metric: expected a name, got an empty one")
        if self.direction not in (None, "real", "lower", "higher"):
            raise UsageError(
                f"metric {self.name}: expected the direction lower, higher or real, "
                f"got {self.direction!r}"
            )

    @property
    def columns(self) -> tuple[str, str, str]:
        """Its mean, sum and count in a run's clips.parquet."""
        return self.name, f"{self.name}_sum", f"{self.name}_count"

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "unit": self.unit, "direction": self.direction}


def evaluate(metric: Metric, trajectories: Trajectories, clip: str) -> Total:
    """Calls a user's function. Its failure is a fault of the call, not of the clip: a summary of
    only the clips on which it works would be biased."""
    assert metric.function
    where = f"metric {metric.name}, on {clip}"
    try:
        returned = metric.function(trajectories)
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UsageError(f"{where}: its function raised {cause}", code="bad_metric") from error
    if np.ma.isMaskedArray(returned) and returned.ndim == 1:
        returned = returned.compressed()
    try:
        sample = to_host("its sample", returned).astype(np.float64)
        if sample.ndim != 1:
            raise InputError(f"expected a 1-D sample, got the shape {list(sample.shape)}")
        if not (is_finite := np.abs(sample) <= _MAX_VALUE).all():
            raise InputError(f"its sample holds {sample[~is_finite][0]:g}; leave such values out")
    except InputError as error:
        raise UsageError(f"{where}: {error}", code="bad_metric") from None
    return Total.of(sample)


def means(totals: Totals, metrics: Iterable[Metric]) -> dict[str, float | None]:
    return {metric.name: totals.get(metric.name, Total()).mean for metric in metrics}


def pool(sums: Sequence[float], counts: Sequence[int]) -> Total:
    """The sum is exact, so it does not depend on the order of the clips."""
    return Total(math.fsum(sums), sum(counts))
