"""A table of results that is independent of any format, and its text for the terminal."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..text import aligned

_NOTE_WIDTH = 100


class Estimate(NamedTuple):
    """A value with its 95% confidence interval, or with a range that the table's note explains."""

    value: float
    low: float | None = None
    high: float | None = None
    is_range: bool = False
    is_marked: bool = False  # shown with *, which the table's note explains

    def value_text(self, digits: int) -> str:
        return f"{self.value:z.{digits}f}{'*' * self.is_marked}"

    def interval_text(self, digits: int) -> str:
        if self.low is None or self.high is None:
            return ""
        bounds = f"{self.low:z.{digits}f}, {self.high:z.{digits}f}"
        return f"({bounds})" if self.is_range else f"[{bounds}]"


# A string may be a user's, so each format escapes it. None is a value that cannot be computed.
Cell: TypeAlias = str | int | Estimate | None


class Column(NamedTuple):
    name: str
    unit: str = ""
    digits: int = 2


@dataclass(frozen=True, kw_only=True)
class ResultTable:
    name: str  # the stem of its exported files
    title: str
    note: str
    columns: list[Column]
    rows: list[list[Cell]]
    labels: int = 1  # the number of leading columns that identify a row
    is_detail: bool = False  # left out in the terminal, and collapsed in the page


def estimate_of(interval: Mapping[str, Any] | None) -> Estimate | None:
    """From the JSON form. It is marked if it is above the floor, or a significant difference."""
    if not interval or interval["value"] is None:
        return None
    is_marked = bool(interval.get("above_floor") or interval.get("real"))
    return Estimate(interval["value"], interval["low"], interval["high"], is_marked=is_marked)


def terminal_lines(table: ResultTable) -> Iterator[str]:
    rows, previous_label = [[column.name for column in table.columns]], None
    if any(units := [column.unit for column in table.columns]):
        rows.append(units)
    header_rows = len(rows)
    for row in table.rows:
        values, intervals = map(list, zip(*map(_two_lines, row, table.columns), strict=True))
        if row[0] == previous_label:
            values[0] = ""
        rows += [values, intervals] if any(intervals) else [values]
        previous_label = row[0]
    yield table.title
    yield from aligned(rows, table.labels, header_rows=header_rows)
    yield from textwrap.wrap(table.note, _NOTE_WIDTH)


def _two_lines(cell: Cell, column: Column) -> tuple[str, str]:
    """An interval goes under its value, so that the table stays narrow."""
    if not isinstance(cell, Estimate):
        return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell, ""
    return cell.value_text(column.digits), cell.interval_text(column.digits)
