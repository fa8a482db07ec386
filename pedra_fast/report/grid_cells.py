"""A comparison's figures as the cells of tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..metrics import METRICS
from .grid import Cell, Column, Estimate

Json = Mapping[str, Any]

UNITS = {metric.name: metric.unit for metric in METRICS}
UNITS |= {"path_error": "m", "path_diversity": "m"}
FLOOR_NOTE = (
    "Lower is better. The floor is what real clips give against real clips at that sample size "
    "(up to its 95th percentile); * is above it."
)


def estimate_of(figure: Json | None) -> Estimate | None:
    if not figure or figure["value"] is None:
        return None
    is_marked = bool(figure.get("above_floor") or figure.get("real"))
    return Estimate(figure["value"], figure["low"], figure["high"], is_marked=is_marked)


def range_of(own: Json | None) -> Estimate | None:
    return Estimate(own["mean"], own["low"], own["high"], is_range=True) if own else None


def floor_of(emd: Json) -> Estimate | None:
    return None if emd["floor"] is None else Estimate(emd["floor"], 0, emd["floor_high"], True)


def columns_of(names: Sequence[str]) -> list[Column]:
    return [Column(name, UNITS.get(name, "")) for name in names]


def figure_cells(group: Json, names: Sequence[str]) -> list[Cell]:
    return [estimate_of(group["metrics"].get(name)) for name in names]


def range_cells(ranges: Json, names: Sequence[str]) -> list[Cell]:
    return [range_of(ranges.get(name)) for name in names]


def with_values(groups: Sequence[Json], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(figure_cells(own, [name])[0] for own in groups)]
