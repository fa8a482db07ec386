"""Tables as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..io.atomic import write_atomically
from .grid import Cell, Column, Estimate, Grid
from .latex import as_latex
from .text import printable

# Where the decimal mark is a comma, spreadsheets also start a cell at a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[ "]*[-+=@\uff0b\uff0d\uff1d\uff20].)""")
# With GitHub's additions: mathematics, emoji and bare addresses.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)
_PARTS = ("", "_low", "_high", "_marked")


def _csv_cells(cell: Cell, is_figure: bool) -> list[str | float | None]:
    if isinstance(cell, Estimate):
        ends = (None if end is None else float(end) for end in (cell.low, cell.high))
        return [float(cell.value), *ends, int(cell.is_marked)]
    plain = _FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell
    return [plain, *[None] * (len(_PARTS) - 1) * is_figure]


def as_csv(grid: Grid) -> str:
    cells = ([row[place] for row in grid.rows] for place in range(len(grid.columns)))
    are_figures = [
        any(isinstance(cell, Estimate) for cell in own) or set(own) == {None} for own in cells
    ]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        _csv_cells((column.name or "kind") + part, False)[0]
        for column, is_figure in zip(grid.columns, are_figures, strict=True)
        for part in (_PARTS if is_figure else _PARTS[:1])
    )
    for row in grid.rows:
        writer.writerow(part for own in map(_csv_cells, row, are_figures) for part in own)
    return text.getvalue()


def _markdown_text(text: str) -> str:
    # No escape keeps a mail address from becoming a link, but a comment inside it does.
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("@", "@<!-- -->")


def _markdown_cell(cell: Cell, column: Column) -> str:
    if isinstance(cell, Estimate):
        value = cell.value_text(column.digits).replace("*", r"\*")
        return f"{value} {cell.interval_text(column.digits)}".rstrip()
    return "-" if cell is None else _markdown_text(cell) if isinstance(cell, str) else f"{cell:,}"


def _markdown_lines(grid: Grid) -> Iterator[str]:
    names = (f"{name} ({unit})" if unit else name for name, unit, _ in grid.columns)
    rule = [":--" if place < grid.labels else "--:" for place in range(len(grid.columns))]
    rows = (map(_markdown_cell, row, grid.columns) for row in grid.rows)
    yield f"### {_markdown_text(grid.title)}\n"
    yield from (f"| {' | '.join(row)} |" for row in (map(_markdown_text, names), rule, *rows))
    if grid.note:
        yield f"\n{_markdown_text(grid.note)}"


def as_markdown(grid: Grid) -> str:
    return "\n".join(_markdown_lines(grid)) + "\n"


class Format(NamedTuple):
    name: str
    suffix: str
    media_type: str
    text_of: Callable[[Grid], str]


FORMATS = (
    Format("CSV", ".csv", "text/csv", as_csv),
    Format("Markdown", ".md", "text/markdown", as_markdown),
    Format("LaTeX", ".tex", "application/x-tex", as_latex),
)


def write_tables(folder: Path, grids: list[Grid]) -> None:
    """NAME.csv, NAME.md and NAME.tex for each. The folder is made if it is not there."""
    path = folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for grid in grids:
            for form in FORMATS:
                write_atomically(path := folder / (grid.name + form.suffix), form.text_of(grid))
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"{path}: cannot be written ({cause}); choose another folder for --tables"
        ) from None
