"""A table's rows as columns of text, and text as numbers, by Arrow.

Arrow's own bridges to NumPy and lists (`to_numpy`, `pyarrow.array`) import pandas, which takes as
long as reading hundreds of files. So values cross as buffers.
"""

from array import array
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..errors import InputError, first_line
from ..kernels.arrays import NDArray
from .padding import _has_open_quote, _strip_padding
from .text import COMMENT_LINE, COMMENT_MARKS, MISSING

Column = Any  # a pyarrow.ChunkedArray of strings, with null for a missing value

_BLOCK_BYTES = 1 << 24  # bytes; no row may be longer


def is_present(column: Column) -> NDArray:
    if not column.null_count:
        return np.ones(len(column), bool)
    return _to_numpy(column.is_valid().cast(pa.uint8()), np.uint8).view(bool)


def _to_numpy(column: Column, dtype: Any) -> NDArray:
    parts = [
        np.frombuffer(chunk.buffers()[1], dtype, chunk.offset + len(chunk))[chunk.offset :]
        for chunk in column.chunks
        if len(chunk)
    ]
    return np.concatenate(parts or [np.empty(0, dtype)])


def plain_numbers(column: Column) -> NDArray | None:
    """The column as float64, with NaN for a missing value. None if any other cell is not a number."""
    # A cast that fails is slow, so the first cell tells whether to trim beforehand.
    if len(column) and (column[0].as_py() or "").endswith((" ", "\t")):
        column = pc.ascii_trim_whitespace(column)
    try:
        values = _to_numpy(column.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        trimmed = pc.ascii_trim_whitespace(column)
        return None if trimmed.equals(column) else plain_numbers(trimmed)
    if column.null_count:
        values[~is_present(column)] = np.nan
    # Arrow takes more spellings for NaN than those that mean a missing value.
    return values if np.count_nonzero(np.isnan(values)) == column.null_count else None


def _take(columns: list[Column], rows: NDArray) -> list[Column]:
    buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])
    return [column.take(indices) for column in columns]


def _too_many_cells_error(line: int, width: int) -> InputError:
    return InputError(
        f"line {line} has more than the {width} cells of the first row; "
        "check its separators and decimal marks",
        code="bad_value",
    )


@lru_cache(maxsize=16)
def _csv_options(width: int) -> dict[str, Any]:
    names = list(map(str, range(width)))
    return {
        "read_options": csv.ReadOptions(
            use_threads=False, block_size=_BLOCK_BYTES, column_names=names, skip_rows=1
        ),
        # Left to infer types, Arrow would also read 0x1F, true and dates.
        "convert_options": csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=MISSING,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    }


def _parse(data: bytes, separator: str, width: int, on_ragged_row: Any = None) -> list[Column]:
    """`data` starts with an empty line, which is skipped."""
    # Arrow's reading thread could be the last to hold a Python buffer, and abort Python's exit.
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    dialect = csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=b'"' in data,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged_row,
    )
    return list(csv.read_csv(buffer, parse_options=dialect, **_csv_options(width)).columns)


def _parse_ragged(
    data: bytes, separator: str, usual_width: int, width: int, skipped: int
) -> list[Column]:
    """Parses up to `width + 1` columns. Rows without `usual_width` cells are padded."""
    ragged_rows, padded, overlong = array("q"), bytearray(b"\n"), []

    def set_aside(row: Any) -> str:
        if row.actual_columns > width + 1:
            overlong.append(row.number - 1)
            return "error"
        ragged_rows.append(row.number - 2)
        padded.extend(f"{row.text}{separator * (width + 1 - row.actual_columns)}\n".encode())
        return "skip"

    try:
        columns = _parse(data, separator, usual_width, set_aside)
        ragged_columns = _parse(bytes(padded), separator, width + 1) if ragged_rows else []
    except pa.ArrowInvalid as error:
        if overlong:
            raise _too_many_cells_error(skipped + overlong[0], width) from None
        raise InputError(f"is not a table ({first_line(error)})", code="bad_value") from None
    rows = len(columns[0])
    if missing_columns := max(width, len(ragged_columns), usual_width) - usual_width:
        columns += [pa.chunked_array([pa.nulls(rows, pa.string())])] * missing_columns
    if not ragged_rows:
        return columns
    ragged = np.zeros(rows + len(ragged_rows), bool)
    ragged[ragged_rows] = True
    order = np.where(ragged, rows + np.cumsum(ragged), np.cumsum(~ragged)) - 1
    joined = [
        pa.chunked_array(a.chunks + b.chunks) for a, b in zip(columns, ragged_columns, strict=True)
    ]
    return _take(joined, order)


def _check_not_sparse(text: str, width: int) -> None:
    """Short rows are padded, so one very wide row could make a small file exhaust the memory."""
    if width > 64 and width * text.count("\n") > max(64 * len(text), 10**7):
        raise InputError(
            f"has {width:,} columns, but most lines are far shorter; check its first row",
            code="too_large",
        )


def split_rows(
    text: str, separator: str, *, usual_width: int, width: int, skipped: int
) -> tuple[list[Column], NDArray]:
    """Returns `width` columns, and the line number of each non-empty row. `skipped` lines of the
    file come before `text`."""
    if any(mark[0] in text for mark in COMMENT_MARKS):
        text = COMMENT_LINE.sub("", text)
    _check_not_sparse(text, width)
    ending = b"" if text.endswith("\n") else b"\n"
    data = _strip_padding(b"".join([b"\n", text.encode(), ending]), separator)
    is_open = _has_open_quote(data, separator)
    # Close the quote, so that an overlong row above it is reported first.
    columns = _parse_ragged(data + b'"\n' * is_open, separator, usual_width, width, skipped)
    if is_open:
        raise InputError("is not a table (a quote is never closed)", code="bad_value")
    lines = np.arange(skipped + 1, skipped + 1 + len(columns[0]))

    # One extra cell may come from a trailing separator, or be a comment.
    if len(columns) > width and (extra := columns.pop()).null_count < len(extra):
        for line, cell in zip(lines.tolist(), extra.to_pylist(), strict=True):
            if cell is not None and not cell.startswith("#"):
                raise _too_many_cells_error(line, width)
    if all(column.null_count for column in columns):
        rows = np.flatnonzero(np.logical_or.reduce([is_present(column) for column in columns]))
        return _take(columns, rows), lines[rows]
    return columns, lines
