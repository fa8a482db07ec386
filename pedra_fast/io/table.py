"""The one place where a text file becomes columns of numbers."""

import io
import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import LARGEST_WHOLE
from ..errors import InputError, first_line
from ..kernels.arrays import Host
from .header import Header
from .preamble import find_header, split_preamble, unknown_header
from .text import (
    COMMENT_LINE,
    COMMENT_MARKS,
    MISSING,
    is_number,
    read_text,
    with_decimal_point,
)

LARGEST_TABLE = 1 << 30

_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+"


@dataclass(frozen=True)
class Table:
    cells: Any  # a DataFrame whose index is the line number, and whose columns count from 0
    separator: str
    preamble: list[str]  # titles, comments and the header
    header: Header | None
    unknown_header: str | None  # a line that stands where a header would, but names too little

    @property
    def width(self) -> int:
        return len(self.cells.columns)

    def where(self, keep: Host) -> "Table":
        return self if keep.all() else replace(self, cells=self.cells[keep])

    def refuse(self, bad: Host, column: int, name: str, mend: str) -> None:
        """Raises for the first of the `bad` rows, if there is one."""
        if bad.any():
            cell = self.cells[column].iloc[bad.argmax()]
            value = "missing" if pd.isna(cell) else repr(str(cell).removesuffix(".0")[:40])
            line = self.cells.index[bad.argmax()]
            raise InputError(f"line {line}: {name} is {value}; {mend}", code="bad_value")

    def numbers(self, column: int, name: str) -> Host:
        """float64, with NaN for a missing value."""
        cells = self.cells[column]
        if cells.dtype.kind not in "iuf":
            cells = self._parse_text(column, name)
        values: Host = cells.to_numpy(np.float64, na_value=np.nan)
        self.refuse(np.abs(values) > LARGEST_WHOLE, column, name, "expected a smaller number")
        return values

    def wholes(self, column: int, name: str) -> Host:
        values = self.numbers(column, name)
        self.refuse(values != np.floor(values), column, name, "expected a whole number")
        return values.astype(np.int64)

    def ids(self, column: int) -> Host:
        """Whole numbers, or text where the ids are names."""
        cells = self.cells[column]
        if cells.dtype.kind == "i":
            return np.asarray(cells)
        self.refuse(cells.isna().to_numpy(), column, "id", "every row needs one")
        if cells.dtype.kind == "f":
            return self.wholes(column, "id")
        names = self._text(column)
        # Among numbers, a word is a damaged cell and no name.
        if np.mean([is_number(name) for name in names.unique()]) >= 0.5:
            return self.wholes(column, "id")
        self.refuse((names.str.len() > 64).to_numpy(), column, "id", "the limit is 64 characters")
        return np.asarray(names, str)

    def _text(self, column: int) -> Any:
        return self.cells[column].astype("string").fillna("").str.strip()

    def _parse_text(self, column: int, name: str) -> Any:
        text = self._text(column)
        given = ~text.isin(MISSING)
        bad = given & ~text.map(is_number).astype(bool)
        self.refuse(bad.to_numpy(), column, name, "expected a plain number")
        commas = text.str.contains(",", regex=False)
        could_group = commas.any() and text[commas].str.fullmatch(_THOUSANDS).all()
        if text.str.contains(".", regex=False).any() or (could_group and not commas[given].all()):
            mend = "its comma could mark decimals or thousands, so save plain numbers"
            self.refuse(commas.to_numpy(bool), column, name, mend)
        return text.where(given, "nan").map(lambda cell: float(with_decimal_point(cell)))


def _parse_rows(text: str, separator: str, skipped: int, width: int) -> Any:
    if any(mark in text for mark in COMMENT_MARKS):
        text = COMMENT_LINE.sub("", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            # One spare column takes a trailing separator, or shows a row that is too long.
            cells = pd.read_csv(
                io.BytesIO(b"\n" + text.encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(width + 1),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=MISSING,
                float_precision="round_trip",
                low_memory=False,
            )
    except (pd.errors.ParserError, OverflowError) as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _too_long(int(found[1]) - 1 + skipped, width) from None
        raise InputError(f"is not a table ({first_line(error)})", code="bad_value") from None
    cells.index += skipped
    spare = cells.pop(width).dropna()
    spare = spare[~spare.astype(str).str.startswith("#")]
    if len(spare):
        raise _too_long(spare.index[0], width)
    return cells.dropna(how="all")


def _too_long(line: int, width: int) -> InputError:
    return InputError(
        f"line {line} has more than the {width} cells of the first row; "
        "check its separators and decimal marks",
        code="bad_value",
    )


def read_table(path: Path) -> Table:
    text = read_text(path, LARGEST_TABLE)
    if not text or text.isspace():
        raise InputError("is empty; save or copy it again", code="empty_file")
    preamble, separator, width = split_preamble(text)
    header, skipped = find_header(preamble, separator, width)

    if header:
        if width > header.width + 1 or (separator == " " and width != header.width):
            raise InputError(
                f"the header has {header.width} names, but the rows have {width} cells; "
                "check the separators and decimal marks",
                code="bad_value",
            )
        width = header.width
    unknown = None if header else unknown_header(preamble, separator, width)

    start = sum(len(line) + 1 for line in preamble[:skipped])
    cells = _parse_rows(text[start:], separator, skipped, width)
    if not header:
        # Tabs are also doubled for alignment; elsewhere an empty column keeps its place.
        used = np.flatnonzero(cells.notna().any())
        cells = cells[used if separator == "\t" else range(used[0], used[-1] + 1)]
        cells.columns = range(len(cells.columns))
    return Table(cells, separator, preamble, header, unknown)
