"""A list of clips, each with its labels, frame rate, homography and start frame."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..data.columns import checked_fps
from ..errors import InputError, UsageError
from .header import known_roles
from .homography import AXES
from .manifest_names import _field_of
from .manifest_rows import (
    _MAX_HEADER_LINES,
    _csv_rows,
    _find_csv_header,
    _jsonl_rows,
    _LineReader,
    _Row,
)
from .preamble import looks_like_a_row
from .text import (
    MISSING,
    SEPARATORS,
    is_number,
    read_text,
    split_cells,
    split_numbers,
    with_decimal_point,
)

MAX_MANIFEST_BYTES = 1 << 30
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson"})

_SNIFFED_CHARACTERS = 1 << 16
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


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
