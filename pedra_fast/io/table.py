"""The one place where a text file becomes columns of numbers."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..data.columns import MAX_EXACT_INTEGER
from ..errors import InputError
from ..kernels.arrays import NDArray
from .cells import Column, is_present, plain_numbers, split_rows
from .header import TableHeader
from .preamble import find_header, find_unknown_header, split_preamble
from .text import MISSING, is_number, read_text, with_decimal_point

MAX_TABLE_BYTES = 1 << 30

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
_GROUPED = re.compile(r"[-+]?(?:0|[1-9]\d{0,2}(?:[.,]\d{3}){0,3})", re.ASCII)


@dataclass(frozen=True)
class TextTable:
    """Columns of text cells. Its methods convert a column, and name the line of a bad cell."""

    columns: list[Column]
    lines: NDArray  # each row's line in the file
    preamble: list[str]  # titles, comments and the header
    header: TableHeader | None
    find_unknown_header: str | None  # a line in the header's position with too few known names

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
