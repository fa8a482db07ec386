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
from .padding import has_open_quote, without_padding
from .text import COMMENT_LINE, COMMENT_MARKS, MISSING

Column = Any  # a pyarrow.ChunkedArray of strings, with null for a missing value

_BLOCK = 1 << 24  # bytes; no row may be longer


def is_given(column: Column) -> NDArray:
    if not column.null_count:
        return np.ones(len(column), bool)
    return _values(column.is_valid().cast(pa.uint8()), np.uint8).view(bool)


def _values(column: Column, dtype: Any) -> NDArray:
    parts = [
        np.frombuffer(chunk.buffers()[1], dtype, chunk.offset + len(chunk))[chunk.offset :]
        for chunk in column.chunks
        if len(chunk)
    ]
    return np.concatenate(parts or [np.empty(0, dtype)])


def plain_numbers(column: Column) -> NDArray | None:
    """float64, with NaN for a missing value. None if a cell is anything else."""
    # A cast that fails is slow, so the first cell tells whether to trim beforehand.
    if len(column) and (column[0].as_py() or "").endswith((" ", "\t")):
        column = pc.ascii_trim_whitespace(column)
    try:
        values = _values(column.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        trimmed = pc.ascii_trim_whitespace(column)
        return None if trimmed.equals(column) else plain_numbers(trimmed)
    if column.null_count:
        values[~is_given(column)] = np.nan
    # Arrow takes more spellings for NaN than those that mean a missing value.
    return values if np.count_nonzero(np.isnan(values)) == column.null_count else None


def _take(columns: list[Column], rows: NDArray) -> list[Column]:
    buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])
    return [column.take(indices) for column in columns]


def _too_long(line: int, width: int) -> InputError:
    return InputError(
        f"line {line} has more than the {width} cells of the first row; "
        "check its separators and decimal marks",
        code="bad_value",
    )


@lru_cache(maxsize=16)
def _options(width: int) -> dict[str, Any]:
    names = list(map(str, range(width)))
    return {
        "read_options": csv.ReadOptions(
            use_threads=False, block_size=_BLOCK, column_names=names, skip_rows=1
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
    return list(csv.read_csv(buffer, parse_options=dialect, **_options(width)).columns)


def _parse_ragged(
    data: bytes, separator: str, usual: int, width: int, skipped: int
) -> list[Column]:
    """Up to `width + 1` columns. Rows without the `usual` number of cells are filled up."""
    places, filled, overlong = array("q"), bytearray(b"\n"), []

    def set_aside(row: Any) -> str:
        if row.actual_columns > width + 1:
            overlong.append(row.number - 1)
            return "error"
        places.append(row.number - 2)
        filled.extend(f"{row.text}{separator * (width + 1 - row.actual_columns)}\n".encode())
        return "skip"

    try:
        columns = _parse(data, separator, usual, set_aside)
        others = _parse(bytes(filled), separator, width + 1) if places else []
    except pa.ArrowInvalid as error:
        if overlong:
            raise _too_long(skipped + overlong[0], width) from None
        raise InputError(f"is not a table ({first_line(error)})", code="bad_value") from None
    rows = len(columns[0])
    if lacking := max(width, len(others), usual) - usual:
        columns += [pa.chunked_array([pa.nulls(rows, pa.string())])] * lacking
    if not places:
        return columns
    ragged = np.zeros(rows + len(places), bool)
    ragged[places] = True
    order = np.where(ragged, rows + np.cumsum(ragged), np.cumsum(~ragged)) - 1
    joined = [pa.chunked_array(a.chunks + b.chunks) for a, b in zip(columns, others, strict=True)]
    return _take(joined, order)


def _refuse_sparse(text: str, width: int) -> None:
    """Short rows are filled up, so one very wide row could make a small file fill the memory."""
    if width > 64 and width * text.count("\n") > max(64 * len(text), 10**7):
        raise InputError(
            f"has {width:,} columns, but most lines are far shorter; check its first row",
            code="too_large",
        )


def split_rows(
    text: str, separator: str, *, usual: int, width: int, skipped: int
) -> tuple[list[Column], NDArray]:
    """`width` columns, and the line of each row that is not empty, after `skipped` other lines."""
    if any(mark[0] in text for mark in COMMENT_MARKS):
        text = COMMENT_LINE.sub("", text)
    _refuse_sparse(text, width)
    ending = b"" if text.endswith("\n") else b"\n"
    data = without_padding(b"".join([b"\n", text.encode(), ending]), separator)
    is_open = has_open_quote(data, separator)
    # An overlong row above the open quote is the first fault, so the quote is closed to find it.
    columns = _parse_ragged(data + b'"\n' * is_open, separator, usual, width, skipped)
    if is_open:
        raise InputError("is not a table (a quote is never closed)", code="bad_value")
    lines = np.arange(skipped + 1, skipped + 1 + len(columns[0]))

    # One more cell may be a trailing separator's, or a comment.
    if len(columns) > width and (spare := columns.pop()).null_count < len(spare):
        for line, cell in zip(lines.tolist(), spare.to_pylist(), strict=True):
            if cell is not None and not cell.startswith("#"):
                raise _too_long(line, width)
    if all(column.null_count for column in columns):
        rows = np.flatnonzero(np.logical_or.reduce([is_given(column) for column in columns]))
        return _take(columns, rows), lines[rows]
    return columns, lines
