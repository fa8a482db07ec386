"""Reads and writes manifests: lists of clips with labels, frame rate, homography and start frame.

A manifest is a CSV table or JSON Lines; docs/inputs.md lists its columns.
"""

import csv
import difflib
import io
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..data.columns import checked_fps
from ..errors import InputError, UsageError, first_line
from .homography import AXES
from .tables.header import known_roles, looks_like_a_row
from .text import (
    MISSING,
    SEPARATORS,
    is_number,
    read_text,
    reject_duplicate_keys,
    split_cells,
    split_numbers,
    with_decimal_point,
)

_MAX_COLUMNS = 1000
LABELS = ("model", "scene", "category", "prompt")

_SPELLINGS = {
    "path": "path file filename filepath video videopath videofile videofilename "
    "clip clippath clipfile",
    "fps": "fps framerate framespersecond videofps",
    "homography": "homography homographies homographypath homographyfile homographymatrix",
    "homography_axes": "homographyaxes homographyaxis",
    "start_frame": "startframe startframepath startframefile",
}
_FIELDS = {name: field for field, names in _SPELLINGS.items() for name in names.split()}
# A misspelt path column fails anyway, but these would pass as labels and change the scores.
_OPTIONAL = [name for name, field in _FIELDS.items() if field != "path"]
_FRAME_NUMBER = re.compile("startframe(id|idx|index|no|nr|num|number)")

_MAX_HEADER_LINES = 100
_MAX_LINE_LENGTH = 1 << 17
_MAX_JSON_DEPTH = 16

_CSV_SEPARATORS = ",;\t|"
_COMMENT_STARTS = ("# ", "```")
# Where a spreadsheet would begin a formula. With a decimal comma, a semicolon starts a cell too.
_FORMULA = r"""(?=['"\s]*[-+=@])"""

_Row = dict[str, str]  # without its empty cells

MAX_MANIFEST_BYTES = 1 << 30
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson"})

_SNIFFED_CHARACTERS = 1 << 16
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')

ManifestRow = Mapping[str, str | int]


def _normalize_name(name: str) -> str:
    """Strips case, punctuation and a remark in brackets, as in "Frame rate (Hz)"."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.lower())


def _field_of(name: str) -> str | None:
    return _FIELDS.get(_normalize_name(name))


def _check_not_misspelt(name: str) -> None:
    if _FRAME_NUMBER.fullmatch(letters := _normalize_name(name)):
        return
    matches = difflib.get_close_matches(letters, _OPTIONAL, 1, cutoff=0.88)
    if set(letters) == set("fps"):  # too short for a ratio to tell
        matches = ["fps"]
    if matches or letters.startswith("homogr"):
        meant = _FIELDS[matches[0]] if matches else "homography"
        raise InputError(
            f"the column {name[:40]!r} is not known; did you mean {meant}? "
            "If it is a label, give it a less similar name"
        )


@lru_cache(maxsize=256)  # each line of JSON repeats its names
def _column_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Each column's field, or else its lower-case name as a label; empty for an unnamed column."""
    if len(names) > _MAX_COLUMNS:
        raise InputError(f"has {len(names):,} columns; keep at most {_MAX_COLUMNS:,}")
    labels = [" ".join(name.lower().split()) for name in names]
    has_plain_path = "path" in labels
    columns: dict[str, str] = {}
    keys = []
    for name, label in zip(names, labels, strict=True):
        field = _field_of(name)
        if field is None:
            _check_not_misspelt(name)
        key = label if field is None or (field == "path" and has_plain_path) else field
        if key and key in columns:
            hint = "name the right one path" if key == "path" else "rename one"
            raise InputError(
                f"the columns {columns[key][:40]!r} and {name[:40]!r} could both be {key[:40]}; "
                f"{'rename one' if has_plain_path else hint}"
            )
        columns[key] = name
        keys.append(key)
    return tuple(keys)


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
        # Even an empty cell too many is an error, since "29,97" may have pushed it there.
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


def _jsonl_rows(lines: _LineReader) -> Iterator[_Row]:
    decode = json.JSONDecoder(object_pairs_hook=reject_duplicate_keys).decode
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


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    line: int
    path: str  # as written
    labels: dict[str, str]  # by lower-case name, without the empty ones
    fps: float | None
    homography: str | tuple[float, ...] | None  # a path as written, or nine numbers, row by row
    homography_axes: str | None
    start_frame: str | None = None  # a path as written


@lru_cache(maxsize=256)
def _parse_fps(cell: str) -> float:
    parts = [part.strip() for part in cell.lower().removesuffix("fps").split("/")]
    if len(parts) <= 2 and all(map(is_number, parts)):
        frames, seconds, *_ = (float(with_decimal_point(part)) for part in (*parts, "1"))
        if seconds:
            return checked_fps(frames / seconds)
    raise InputError(f"fps is {cell[:40]!r}; expected a rate such as 16, 29.97 or 30000/1001")


@lru_cache(maxsize=256)
def _parse_homography(cell: str) -> str | tuple[float, ...]:
    bracketed = cell.startswith(("[", "{")) and cell.endswith(("]", "}"))
    if not bracketed and not re.fullmatch(r"[-+−\d\s.,;eE]*\d[\s.,;]*", cell):
        return cell
    groups = re.findall(r"\[([^\[\]]*)\]", cell.replace('"', "")) or [cell]
    # A comma marks decimals only where the rest already separates nine numbers.
    for number in (r"[^\s;]+", r"[^\s;,]+"):
        rows = [re.findall(number, group) for group in groups]
        cells = [value for row in rows for value in row]
        if list(map(len, rows)) in ([9], [3, 3, 3]) and all(map(is_number, cells)):
            values = tuple(float(with_decimal_point(value)) for value in cells)
            if all(map(math.isfinite, values)):
                return values
    raise InputError(f"homography is {cell[:40]!r}; expected nine finite numbers, or a file's path")


def _parse_axes(cell: str) -> str:
    if cell.lower() not in AXES:
        raise InputError(f"homography_axes is {cell[:40]!r}; expected one of {', '.join(AXES)}")
    return cell.lower()


def _parse_entry(line: int, row: _Row) -> ManifestEntry:
    path = row.pop("path", "")
    if not path or "\0" in path or "\n" in path:
        cause = f"the path {path[:40]!r} cannot be a file's" if path else "has no path"
        raise InputError(f"{cause}; give the clip's path, or remove the row")
    fps, homography, axes = (row.pop(key, "") for key in ("fps", "homography", "homography_axes"))
    # A number is not an image's path but a frame index in some video, so it stays a label.
    start_frame = "" if is_number(row.get("start_frame", "")) else row.pop("start_frame", "")
    if "\0" in start_frame:
        raise InputError(f"the start_frame {start_frame[:40]!r} cannot be a file; give its path")
    return ManifestEntry(
        line=line,
        path=path,
        labels=row,
        fps=None if fps in MISSING else _parse_fps(fps),
        homography=None if homography in MISSING else _parse_homography(homography),
        homography_axes=None if axes in MISSING else _parse_axes(axes),
        start_frame=None if start_frame in MISSING else start_frame,
    )


def _parse_rows(path: Path, text: str, lines: _LineReader) -> Iterator[_Row]:
    if path.suffix.lower() in JSON_SUFFIXES or _JSON_START.match(text):
        return _jsonl_rows(lines)
    if header := _find_csv_header(text):
        return _csv_rows(lines, header)
    raise InputError(
        f"has no column named path in its first {_MAX_HEADER_LINES} lines; "
        "add a header such as path,model,scene"
    )


def read_manifest(path: Path) -> list[ManifestEntry]:
    entries: dict[str, ManifestEntry] = {}
    lines = _LineReader("")
    try:
        if path.exists() and not path.is_file():
            raise InputError("is not a file; give a CSV or JSON Lines file")
        text = read_text(path, MAX_MANIFEST_BYTES)
        lines = _LineReader(text)
        for row in _parse_rows(path, text, lines):
            entry = _parse_entry(lines.row_start, row)
            first = entries.setdefault(os.path.normpath(entry.path), entry)
            if first is not entry:
                raise InputError(f"{entry.path[:200]!r} is also in line {first.line}; keep one row")
    except OSError as error:
        cause = f"cannot be read ({error.strerror}); check the path"
        raise UsageError(f"{path}: {cause}", code="bad_manifest") from None
    except InputError as error:
        location = f"{path}, line {lines.row_start}" if lines.row_start else path
        raise UsageError(f"{location}: {error}", code="bad_manifest") from None
    if not entries:
        raise UsageError(f"{path}: lists no clips; add a row for each", code="bad_manifest")
    return list(entries.values())


def _has_position_columns(line: str) -> bool:
    splits = (known_roles(split_cells(line, separator)) for separator in SEPARATORS)
    return any({"x", "y"} <= roles or {"left", "top"} <= roles for roles in splits)


def is_manifest(path: Path) -> bool:
    """Whether the file lists clips, rather than being a table of tracks. Only its start is read."""
    try:
        if not path.is_file():
            return False
        if path.suffix.lower() in JSON_SUFFIXES:
            return True
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_SNIFFED_CHARACTERS)
    except OSError:
        return False
    if "\0" in text or (header := _find_csv_header(text)) is None:
        return False
    lines = [line for line in text.split("\n")[header.line - 1 :] if line.strip()]
    if sum(map(bool, header.names)) == 1:  # it may be a title above tracks
        return not any(
            _has_position_columns(line) or looks_like_a_row(*split_numbers(line))
            for line in lines[:10]
        )
    if any(map(_has_position_columns, lines[:10])):
        return False
    # Tracks with unknown column names still show by repeating one video's path.
    column = [_field_of(name) for name in header.names].index("path")
    paths = [split_cells(line, header.separator)[column : column + 1] for line in lines[1:3]]
    return not ("frame" in known_roles(header.names) and len(paths) == 2 and paths[0] == paths[1])


def manifest_jsonl(rows: Sequence[ManifestRow]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def manifest_csv(rows: Sequence[ManifestRow]) -> str:
    """CSV text that `read_manifest` reads back unchanged, and in which a spreadsheet finds no
    formula."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for cells in [names, *([str(row.get(name, "")) for name in names] for row in rows)]:
        writer.writerow(map(_escape_formulas, cells))
    return text.getvalue()
