"""Parses a delimited text file into columns, with Arrow's CSV reader.

Arrow's conversions (`to_numpy`, `pyarrow.array`) import pandas, which takes as long as reading
hundreds of files, so values are passed as buffers instead.
"""

import re
from array import array
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...data.columns import MAX_EXACT_INTEGER
from ...errors import InputError, first_line
from ...kernels.arrays import NDArray
from ..text import COMMENT_LINE, COMMENT_MARKS, MISSING, is_number, read_text, with_decimal_point
from .header import TableHeader, find_header, find_unknown_header, split_preamble

_SPACE, _NEWLINE = b" \n"
_INSIDE_QUOTES = '[^"]*(?:""[^"]*)*'

Column = Any  # a pyarrow.ChunkedArray of strings, with null for a missing value

_BLOCK_BYTES = 1 << 24  # no row may be longer

MAX_TABLE_BYTES = 1 << 30

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_GROUPED = re.compile(r"[-+]?(?:0|[1-9]\d{0,2}(?:[.,]\d{3}){0,3})", re.ASCII)


def _has_open_quote(data: bytes, separator: str) -> bool:
    """Arrow would read the rest of the file as one cell. `data` has had its padding stripped."""
    closing_quote = rf'"(?<=[{separator}\n]"){_INSIDE_QUOTES}("?)'
    return b'"' in data and b"" in re.findall(closing_quote.encode(), data)


def _unquoted_spaces(data: bytes, separator: str) -> NDArray:
    spaces: NDArray = np.frombuffer(data, np.uint8) == _SPACE
    if b'"' in data:
        padding = "" if separator == " " else " *"
        quoted_cell = rf'(?<=[{separator}\n]){padding}("{_INSIDE_QUOTES}"?)'
        for match in re.finditer(quoted_cell.encode(), data):
            spaces[match.start(1) : match.end(1)] = False
    return spaces


def _drop_bytes(data: bytes, dropped: NDArray) -> bytes:
    """Arrow's filter copies whole runs, where NumPy's goes byte by byte."""
    if not dropped.any():
        return data
    bits = ~np.packbits(dropped, bitorder="little")
    characters = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
    kept = characters.filter(
        pa.Array.from_buffers(pa.bool_(), len(data), [None, pa.py_buffer(bits)])
    )
    return bytes(kept.buffers()[1][: len(kept)])


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    characters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, " ")
    breaks = characters == _NEWLINE
    has_trailing = spaces[np.flatnonzero(breaks) - 1].any()
    breaks |= spaces
    spaces[1:] &= breaks[:-1]
    data = _drop_bytes(data, spaces)
    return data.replace(b" \n", b"\n") if has_trailing else data


def _strip_padding(data: bytes, separator: str) -> bytes:
    """Strips leading spaces from cells, and collapses a whitespace separator to one space.

    `data` starts and ends with a line break.
    """
    if separator == " ":
        return _single_spaced(data)
    if b" " not in data:
        return data
    characters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, separator)
    starts, ends = (np.flatnonzero(spaces[1:] != spaces[:-1]) + 1).reshape(-1, 2).T
    before = characters[starts - 1]
    spaces[spaces] = np.repeat((before == ord(separator)) | (before == _NEWLINE), ends - starts)
    return _drop_bytes(data, spaces)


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
    """The column as float64, with NaN for a missing value. None if any cell is other text."""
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


@dataclass(frozen=True)
class TextTable:
    """Columns of text cells. Its methods convert a column, and name the line of a bad cell."""

    columns: list[Column]
    lines: NDArray  # each row's line in the file
    preamble: list[str]  # titles, comments and the header
    header: TableHeader | None
    unknown_header: str | None  # a line in the header's position with too few known names

    @property
    def width(self) -> int:
        return len(self.columns)

    def cell(self, row: int, column: int) -> str | None:
        cell: str | None = self.columns[column][row].as_py()
        return cell

    def reject_rows(self, bad: NDArray, column: int, name: str, hint: str) -> None:
        """Raises InputError for the first row that `bad` marks, if any."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.cell(row, column)
            value = "missing" if cell is None else repr(cell.removesuffix(".0")[:40])
            raise InputError(f"line {self.lines[row]}: {name} is {value}; {hint}", code="bad_value")

    def has_numbers(self, column: int) -> bool:
        if is_number(self.cell(0, column) or "") or plain_numbers(self.columns[column]) is not None:
            return True
        return any(re.search(r"\d", cell) for cell in self._text(column))

    def starts_with_number(self, column: int) -> bool:
        """False for a column of dates or words."""
        return is_number((self.cell(0, column) or "").strip())

    def numbers(self, column: int, name: str) -> NDArray:
        """float64, with NaN for a missing value."""
        return self._numbers(plain_numbers(self.columns[column]), column, name)

    def grouped_integers(self, column: int) -> NDArray | None:
        """The column, if every cell is an integer with a point or comma as thousands separator."""
        text = self._text(column)
        if not all(_GROUPED.fullmatch(cell) or cell in MISSING for cell in text):
            return None
        return np.array(
            [np.nan if cell in MISSING else int(re.sub("[.,]", "", cell)) for cell in text]
        )

    def integers(self, column: int, name: str) -> NDArray:
        return self._integers(self.numbers(column, name), column, name)

    def ids(self, column: int) -> NDArray:
        """Integers, or strings where the ids are names."""
        self.reject_rows(~is_present(self.columns[column]), column, "id", "every row needs one")
        plain = plain_numbers(self.columns[column])
        if plain is None:
            names = self._text(column)
            # Among numbers, a word is a damaged cell rather than a name.
            if np.mean([is_number(name) for name in set(names)]) < 0.5:
                too_long = np.array([len(name) > 64 for name in names])
                self.reject_rows(too_long, column, "id", "the limit is 64 characters")
                return np.array(names, str)
        return self._integers(self._numbers(plain, column, "id"), column, "id")

    def words(self, column: int, name: str) -> NDArray:
        """The column as lower-case strings."""
        self.reject_rows(~is_present(self.columns[column]), column, name, "every row needs one")
        return np.strings.strip(np.char.lower(np.array(self._text(column), "U64")), "\"'")

    def _numbers(self, plain: NDArray | None, column: int, name: str) -> NDArray:
        values = self._parse_text(column, name) if plain is None else plain
        self.reject_rows(
            np.abs(values) > MAX_EXACT_INTEGER, column, name, "expected a smaller number"
        )
        return values

    def _integers(self, values: NDArray, column: int, name: str) -> NDArray:
        hint = "" if self.header else ", or the columns' names, as in --format time,id,x,y"
        self.reject_rows(values != np.floor(values), column, name, f"expected a whole number{hint}")
        return values.astype(np.int64)

    def _text(self, column: int) -> list[str]:
        return [(cell or "").strip() for cell in self.columns[column].to_pylist()]

    def _parse_text(self, column: int, name: str) -> NDArray:
        """Numbers with decimal commas or typeset minus signs."""
        text, missing = self._text(column), set(MISSING)
        bad = np.array([cell not in missing and not is_number(cell) for cell in text])
        self.reject_rows(bad, column, name, "expected a plain number")
        given = [cell for cell in text if cell not in missing]
        commas = [cell for cell in given if "," in cell]
        could_group = len(commas) < len(given) and all(map(_THOUSANDS.fullmatch, commas))
        if commas and (could_group or any("." in cell for cell in given)):
            hint = "its comma could mark decimals or thousands, so save plain numbers"
            self.reject_rows(np.array(["," in cell for cell in text]), column, name, hint)
        return np.array(
            [np.nan if cell in missing else float(with_decimal_point(cell)) for cell in text]
        )


def read_table_text(path: Path) -> str:
    return read_text(path, MAX_TABLE_BYTES)


def parse_table(text: str) -> TextTable:
    if not text or text.isspace():
        raise InputError("is empty; save or copy it again", code="empty_file")
    preamble, separator, first_width = split_preamble(text)
    header, skipped = find_header(preamble, separator, first_width)

    width = header.width if header else first_width
    if first_width > width + 1 or (separator == " " and first_width != width):
        raise InputError(
            f"the header has {width} names, but the rows have {first_width} cells; "
            "check the separators and decimal marks",
            code="bad_value",
        )
    unknown = None if header else find_unknown_header(preamble, separator, width)

    start = sum(len(line) + 1 for line in preamble[:skipped])
    columns, lines = split_rows(
        text[start:], separator, usual_width=first_width, width=width, skipped=skipped
    )
    if not header:
        # Tabs are also doubled for alignment; with other separators an inner empty column stays.
        used = [index for index, column in enumerate(columns) if column.null_count < len(column)]
        if used and separator != "\t":
            used = list(range(used[0], used[-1] + 1))
        columns = [columns[index] for index in used]
    table = TextTable(columns, lines, preamble, header, unknown)
    return table if header else _without_numbered_header(table)


def _without_numbered_header(table: TextTable) -> TextTable:
    """pandas names columns 0, 1, 2, ..., after an empty name if it writes its index."""
    first = [table.cell(0, column) for column in range(table.width)]
    has_index = int(first[0] is None)
    if len(table.lines) < 2 or first[has_index:] != [*map(str, range(table.width - has_index))]:
        return table
    rest = replace(table, columns=[c[1:] for c in table.columns[has_index:]], lines=table.lines[1:])
    if has_index or table.width != 4:
        return rest
    # In a small typed file, 0,1,2,3 may be a real row: person 1 starts at (2, 3).
    _, ids, x, y = (plain_numbers(column) for column in rest.columns)
    if ids is None or x is None or y is None or "." in f"{rest.cell(0, 2)}{rest.cell(0, 3)}":
        return rest
    return table if (np.hypot(x - 2, y - 3)[ids == 1][:1] <= 2).any() else rest
