"""A manifest's text as rows of named cells, from a table or from JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..errors import InputError, first_line
from .manifest_names import LABELS, column_keys, field_of
from .text import is_number, split_cells

HEADER_WITHIN = 100  # lines
LONGEST_LINE = 1 << 17
DEEPEST_JSON = 16

_SEPARATORS = ",;\t|"
_COMMENT_STARTS = ("# ", "```")
# Where a spreadsheet would begin a formula. With a decimal comma, a semicolon starts a cell too.
_FORMULA = r"""(?=['"\s]*[-+=@])"""

Row = dict[str, str]  # without its empty cells


class TableHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]


class Lines(Iterator[str]):
    """The lines of a text. `row_start` is the line to blame for what is wrong with a row."""

    def __init__(self, text: str) -> None:
        self._found = re.finditer(r".*\n|.+", text)
        self.read = self.row_start = 0

    def __next__(self) -> str:
        line = next(self._found)[0]
        self.read += 1
        if len(line) > LONGEST_LINE:
            self.row_start = self.read
            raise InputError(f"is over {LONGEST_LINE:,} characters; give each clip its own line")
        return line


def as_spreadsheet_text(cell: str) -> str:
    return re.sub(f"(^|;){_FORMULA}", r"\1'", cell)


def _as_written(cell: str) -> str:
    """Undoes `as_spreadsheet_text`."""
    return re.sub(f"(^|;)'{_FORMULA}", r"\1", cell) if "'" in cell else cell


def find_table_header(text: str) -> TableHeader | None:
    """The first of the lines that name a path and most else. A title may say "Video" too."""
    best, most = None, 0
    for number, found in enumerate(islice(re.finditer(r".*\n|.+", text), HEADER_WITHIN), 1):
        line = found[0][:LONGEST_LINE]
        for separator in [own for own in _SEPARATORS if own in line] or ",":
            names = split_cells(line, separator)
            fields = {field_of(name) for name in names} - {None}
            known = len(fields) + sum(name.lower() in LABELS for name in names)
            # Among lines that know as much, a lone word is the title.
            merit = 2 * known + (sum(map(bool, names)) > 1)
            if "path" in fields and merit > most and not any(map(is_number, names)):
                best, most = TableHeader(number, separator, names), merit
    return best


def _records(lines: Lines, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        lines.row_start = lines.read + 1
        for cells in reader:
            yield [cell.strip() for cell in cells]
            lines.row_start = lines.read + 1
    except csv.Error as error:
        raise InputError(
            f"a quoted cell does not end where it should ({first_line(error)}); "
            "put the whole cell in quotes, and double each quote inside it"
        ) from None


def table_rows(lines: Lines, header: TableHeader) -> Iterator[Row]:
    for _ in islice(lines, header.line):
        lines.row_start = lines.read
    keys = column_keys(tuple(header.names))
    for cells in _records(lines, header.separator):
        if not any(cells) or cells == header.names:  # joined files repeat their header
            continue
        row = {key: _as_written(cell) for key, cell in zip(keys, cells, strict=False) if cell}
        if cells[0].startswith(_COMMENT_STARTS) and row.get("path", cells[0]) == cells[0]:
            continue
        # Even an empty cell too many is refused, since "29,97" may have pushed it there.
        if len(cells) > len(keys):
            raise InputError(
                f"has {len(cells)} cells, but the header has {len(keys)}; "
                f"put quotes around each cell that holds {header.separator!r}"
            )
        # An unnamed first column is the row number that pandas and R write.
        if row.pop("", None) and any(
            cell and not key for key, cell in zip(keys[1:], cells[1:], strict=False)
        ):
            raise InputError("has a value in a column without a name; name it in the header")
        yield row


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in inner)


def _as_cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        if _is_deeper(value, DEEPEST_JSON - 1):
            raise RecursionError
        value = json.dumps(value, ensure_ascii=False)
    # JSON can spell half a surrogate pair, which no output could hold.
    return str(value.encode(errors="backslashreplace").decode().strip())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return members


def json_rows(lines: Lines) -> Iterator[Row]:
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
    mend = 'write one object a line, such as {"path": "walk.mp4"}'
    for line in lines:
        lines.row_start = lines.read
        if line.isspace() or line.lstrip().startswith(("#", "//", "```")):
            continue
        try:
            members = decode(line)
            if not isinstance(members, dict):
                raise ValueError("it is no object")
            cells = list(map(_as_cell, members.values()))
        except RecursionError:
            raise InputError(f"is nested over {DEEPEST_JSON} deep; flatten it") from None
        except ValueError as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
            raise InputError(f"is not a line of JSON Lines ({cause}); {mend}") from None
        keys = column_keys(tuple(map(_as_cell, members)))
        if row := {key: cell for key, cell in zip(keys, cells, strict=True) if key and cell}:
            yield row
