"""Exports tables as CSV, Markdown and LaTeX. Each format escapes users' text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...errors import UsageError
from ...io.output import (
    blank_checksum,
    crc32,
    is_unedited,
    require_replaceable,
    with_checksum,
    write_atomically,
)
from ..text import printable
from .latex import as_latex
from .result_table import Cell, Column, Estimate, ResultTable

# Where the decimal mark is a comma, spreadsheets also start a cell at a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[ "]*[-+=@\uff0b\uff0d\uff1d\uff20].)""")
# With GitHub's additions: mathematics, emoji and bare addresses.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)
_ESTIMATE_SUFFIXES = ("", "_low", "_high", "_marked")


def _csv_cells(cell: Cell, is_estimate: bool) -> list[str | float | None]:
    if isinstance(cell, Estimate):
        bounds = (None if bound is None else float(bound) for bound in (cell.low, cell.high))
        return [float(cell.value), *bounds, int(cell.is_marked)]
    plain = _FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell
    return [plain, *[None] * (len(_ESTIMATE_SUFFIXES) - 1) * is_estimate]


def as_csv(table: ResultTable) -> str:
    """A column of estimates becomes four: NAME, NAME_low, NAME_high and NAME_marked."""
    columns = ([row[index] for row in table.rows] for index in range(len(table.columns)))
    are_estimates = [
        any(isinstance(cell, Estimate) for cell in cells) or set(cells) == {None}
        for cells in columns
    ]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        _csv_cells((column.name or "kind") + suffix, False)[0]
        for column, is_estimate in zip(table.columns, are_estimates, strict=True)
        for suffix in (_ESTIMATE_SUFFIXES if is_estimate else _ESTIMATE_SUFFIXES[:1])
    )
    for row in table.rows:
        writer.writerow(value for cells in map(_csv_cells, row, are_estimates) for value in cells)
    return text.getvalue()


def _markdown_text(text: str) -> str:
    # No escape keeps a mail address from becoming a link, but a comment inside it does.
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("@", "@<!-- -->")


def _markdown_cell(cell: Cell, column: Column) -> str:
    if isinstance(cell, Estimate):
        value = cell.value_text(column.digits).replace("*", r"\*")
        return f"{value} {cell.interval_text(column.digits)}".rstrip()
    return "-" if cell is None else _markdown_text(cell) if isinstance(cell, str) else f"{cell:,}"


def _markdown_lines(table: ResultTable) -> Iterator[str]:
    names = (f"{name} ({unit})" if unit else name for name, unit, _ in table.columns)
    rule = [":--" if index < table.labels else "--:" for index in range(len(table.columns))]
    rows = (map(_markdown_cell, row, table.columns) for row in table.rows)
    yield f"### {_markdown_text(table.title)}\n"
    yield from (f"| {' | '.join(row)} |" for row in (map(_markdown_text, names), rule, *rows))
    if table.note:
        yield f"\n{_markdown_text(table.note)}"


def as_markdown(table: ResultTable) -> str:
    return "\n".join(_markdown_lines(table)) + "\n"


def _latex_with_checksums(table: ResultTable) -> str:
    """CSV has no comments, so the last line here has the checksums of all three formats."""
    others = " ".join(crc32(render(table).encode()) for render in (as_csv, as_markdown))
    text = f"{as_latex(table)}% {others} {blank_checksum('table')}\n"
    return with_checksum(text.encode(), "table").decode()


def _is_unedited_export(path: Path, content: bytes) -> bool:
    if (existing := path.read_bytes()) == content:
        return True
    if path.suffix == ".tex":
        return is_unedited(path, "table")
    return crc32(existing).encode() in path.with_suffix(".tex").read_bytes().rpartition(b"%")[2]


class ExportFormat(NamedTuple):
    name: str
    suffix: str
    media_type: str
    render: Callable[[ResultTable], str]


FORMATS = (
    ExportFormat("CSV", ".csv", "text/csv", as_csv),
    ExportFormat("Markdown", ".md", "text/markdown", as_markdown),
    ExportFormat("LaTeX", ".tex", "application/x-tex", _latex_with_checksums),
)


def write_tables(folder: Path, tables: list[ResultTable], force: bool | None = None) -> None:
    """NAME.csv, NAME.md and NAME.tex for each, or none of them if a user's file is in the way."""
    files = {
        folder / (table.name + export.suffix): export.render(table).encode()
        for table in tables
        for export in FORMATS
    }
    path = folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            require_replaceable(
                path, partial(_is_unedited_export, content=content), "--tables", force
            )
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"{path}: cannot be written ({cause}); choose another folder for --tables"
        ) from None
