"""Tables as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..io.output import (
    blank_checksum,
    crc32,
    is_unedited,
    require_replaceable,
    with_checksum,
    write_atomically,
)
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


def _latex_with_checksums(grid: Grid) -> str:
    """CSV has no comments, so the last line here vouches for all three files of a table."""
    others = " ".join(crc32(text_of(grid).encode()) for text_of in (as_csv, as_markdown))
    text = f"{as_latex(grid)}% {others} {blank_checksum('table')}\n"
    return with_checksum(text.encode(), "table").decode()


def _is_ours(path: Path, content: bytes) -> bool:
    if (present := path.read_bytes()) == content:
        return True
    if path.suffix == ".tex":
        return is_unedited(path, "table")
    return crc32(present).encode() in path.with_suffix(".tex").read_bytes().rpartition(b"%")[2]


class Format(NamedTuple):
    name: str
    suffix: str
    media_type: str
    text_of: Callable[[Grid], str]


FORMATS = (
    Format("CSV", ".csv", "text/csv", as_csv),
    Format("Markdown", ".md", "text/markdown", as_markdown),
    Format("LaTeX", ".tex", "application/x-tex", _latex_with_checksums),
)


def write_tables(folder: Path, grids: list[Grid], force: bool | None = None) -> None:
    """NAME.csv, NAME.md and NAME.tex for each, or none of them if a user's file is in the way."""
    files = {
        folder / (grid.name + form.suffix): form.text_of(grid).encode()
        for grid in grids
        for form in FORMATS
    }
    path = folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            require_replaceable(path, partial(_is_ours, content=content), "--tables", force)
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"{path}: cannot be written ({cause}); choose another folder for --tables"
        ) from None
