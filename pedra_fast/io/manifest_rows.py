"""A manifest's text as rows of named cells, from a table or from JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..errors import InputError, first_line
from .manifest_names import LABELS, _column_keys, _field_of
from .text import is_number, split_cells

_MAX_HEADER_LINES = 100  # lines
_MAX_LINE_LENGTH = 1 << 17
_MAX_JSON_DEPTH = 16

_CSV_SEPARATORS = ",;\t|"
_COMMENT_STARTS = ("# ", "```")
# Where a spreadsheet would begin a formula. With a decimal comma, a semicolon starts a cell too.
_FORMULA = r"""(?=['"\s]*[-+=@])"""

_Row = dict[str, str]  # without its empty cells


class _CsvHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]


class _LineReader(Iterator[str]):
    """Iterates over lines. `row_start` is the line number to report for an error in a row."""

    def __init__(self, text: str) -> None:
        self._matches = re.finditer(r".*\n|.+", text)
        self.read = self.row_start = 0

    def __next__(self) -> str:
        line = next(self._matches)[0]
        self.read += 1
        if len(line) > _MAX_LINE_LENGTH:
            self.row_start = self.read
            raise InputError(
                f"is over {_MAX_LINE_LENGTH:,} characters; put each clip on a separate line"
            )
        return line


def _escape_formulas(cell: str) -> str:
    return re.sub(f"(^|;){_FORMULA}", r"\1'", cell)


def _unescape_formulas(cell: str) -> str:
    """Undoes `_escape_formulas`."""
    return re.sub(f"(^|;)'{_FORMULA}", r"\1", cell) if "'" in cell else cell


def _find_csv_header(text: str) -> _CsvHeader | None:
    """The first line that names a path column and the most other known columns. A title may contain
    the word "Video" too."""
    best, best_score = None, 0
    for number, match in enumerate(islice(re.finditer(r".*\n|.+", text), _MAX_HEADER_LINES), 1):
        line = match[0][:_MAX_LINE_LENGTH]
        for separator in [mark for mark in _CSV_SEPARATORS if mark in line] or ",":
            names = split_cells(line, separator)
            fields = {_field_of(name) for name in names} - {None}
            known = len(fields) + sum(name.lower() in LABELS for name in names)
            # In a tie, a line of one word is the title.
            score = 2 * known + (sum(map(bool, names)) > 1)
            if "path" in fields and score > best_score and not any(map(is_number, names)):
                best, best_score = _CsvHeader(number, separator, names), score
    return best


def _records(lines: _LineReader, separator: str) -> Iterator[list[str]]:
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


def _csv_rows(lines: _LineReader, header: _CsvHeader) -> Iterator[_Row]:
    for _ in islice(lines, header.line):
        lines.row_start = lines.read
    keys = _column_keys(tuple(header.names))
    for cells in _records(lines, header.separator):
        if not any(cells) or cells == header.names:  # joined files repeat their header
            continue
        row = {
            key: _unescape_formulas(cell) for key, cell in zip(keys, cells, strict=False) if cell
        }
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
        if _is_deeper(value, _MAX_JSON_DEPTH - 1):
            raise RecursionError
        value = json.dumps(value, ensure_ascii=False)
    # JSON can spell half a surrogate pair, which no output could hold.
    return str(value.encode(errors="backslashreplace").decode().strip())


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return members


def _jsonl_rows(lines: _LineReader) -> Iterator[_Row]:
    decode = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys).decode
    hint = 'write one object a line, such as {"path": "walk.mp4"}'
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
            raise InputError(f"is nested over {_MAX_JSON_DEPTH} deep; flatten it") from None
        except ValueError as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
            raise InputError(f"is not a line of JSON Lines ({cause}); {hint}") from None
        keys = _column_keys(tuple(map(_as_cell, members)))
        if row := {key: cell for key, cell in zip(keys, cells, strict=True) if key and cell}:
            yield row
