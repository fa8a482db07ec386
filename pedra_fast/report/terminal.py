"""A comparison's tables for the terminal."""

import textwrap
from collections.abc import Iterable, Iterator

from .grid import Cell, Column, Estimate, Grid
from .text import aligned

_NOTE_WIDTH = 100


def _two_lines(cell: Cell, column: Column) -> tuple[str, str]:
    """An interval goes under its value, so that a table stays narrow."""
    if not isinstance(cell, Estimate):
        return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell, ""
    return cell.value_text(column.digits), cell.interval_text(column.digits)


def grid_lines(grid: Grid) -> Iterator[str]:
    rows, above = [[column.name for column in grid.columns]], None
    if any(units := [column.unit for column in grid.columns]):
        rows.append(units)
    header = len(rows)
    for row in grid.rows:
        values, intervals = map(list, zip(*map(_two_lines, row, grid.columns), strict=True))
        if row[0] == above:
            values[0] = ""
        rows += [values, intervals] if any(intervals) else [values]
        above = row[0]
    yield grid.title
    yield from aligned(rows, grid.labels, header_rows=header)
    yield from textwrap.wrap(grid.note, _NOTE_WIDTH)


def comparison_lines(grids: Iterable[Grid]) -> Iterator[str]:
    for grid in grids:
        if not grid.is_detail:
            yield from grid_lines(grid)
            yield ""
    yield "`pedra report`, --tables and --json have more."
