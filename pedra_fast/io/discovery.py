"""Turns the paths that the user gives into a list of clips."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, UsageError
from .homography import read_matrix
from .preamble import looks_like_a_row
from .text import split_numbers

MOVIE_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi"})
ANIMATION_SUFFIXES = frozenset({".gif", ".webp"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"})
TABLE_SUFFIXES = frozenset({".txt", ".csv", ".tsv"})

# Videos and tables that are not read. In a folder they are listed, so that none goes unnoticed.
_UNREAD_SUFFIXES = frozenset({".mpg", ".mpeg", ".ts", ".flv", ".wmv", ".ogv", ".xls", ".xlsx"})

_SNIFFED_BYTES = 1 << 16


@dataclass(frozen=True)
class Found:
    clips: dict[str, Path]  # by id
    skipped: list[Path]  # files in folders that might have been clips, but are not


def natural_order(path: Path) -> list[int | str]:
    """So that frame 2 comes before frame 10."""
    parts = re.split(r"([0-9]+)", path.name.lower())
    return [*(int(part) if odd % 2 else part for odd, part in enumerate(parts)), -1, path.name]


def is_footage(path: Path) -> bool:
    return (
        path.is_dir() or path.suffix.lower() in MOVIE_SUFFIXES | ANIMATION_SUFFIXES | IMAGE_SUFFIXES
    )


def _entries(folder: Path) -> list[Path]:
    return sorted((p for p in folder.iterdir() if not p.name.startswith(".")), key=natural_order)


def _is_animated_webp(path: Path) -> bool:
    if not path.exists():
        return True  # a broken link, to be reported as a clip that failed
    with path.open("rb") as file:
        start = file.read(21)
    return len(start) == 21 and start[12:16] == b"VP8X" and bool(start[20] & 2)


def _is_video_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return _is_animated_webp(path) if suffix == ".webp" else suffix in MOVIE_SUFFIXES | {".gif"}


def _is_frame_file(path: Path) -> bool:
    numbered_image = path.suffix.lower() in IMAGE_SUFFIXES and re.search("[0-9]", path.stem)
    return bool(numbered_image) and path.is_file() and not _is_video_file(path)


def frame_files(folder: Path) -> list[Path]:
    """The numbered still images of a folder, in order."""
    return list(filter(_is_frame_file, _entries(folder)))


def _is_plainly_no_clip(path: Path) -> bool:
    """Prompts, notes and homographies often lie beside clips. A damaged table is not skipped."""
    try:
        read_matrix(path)
    except InputError:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_SNIFFED_BYTES)
    except OSError:
        return False
    else:
        return True
    prose = path.suffix.lower() == ".txt" and bool(text.strip()) and "\0" not in text
    return prose and not any(looks_like_a_row(*split_numbers(line)) for line in text.splitlines())


def _walk(folder: Path, skipped: list[Path], seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    entries = _entries(folder)
    # A broken link is kept, to be reported as a clip that failed.
    files = [path for path in entries if path.is_file() or not path.exists()]
    videos = [path for path in files if _is_video_file(path)]
    tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES]
    others = [path for path in tables if _is_plainly_no_clip(path)]
    skipped += others + [path for path in files if path.suffix.lower() in _UNREAD_SUFFIXES]
    clips = {*videos, *tables} - {*others}
    # A few images among clips are their thumbnails or plots.
    if sum(map(_is_frame_file, files)) > 3 * len(clips):
        yield folder
    for path in entries:
        if path in clips:
            yield path
        elif path.is_dir():
            yield from _walk(path, skipped, seen)


def _files_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        for path in _entries(folder):
            yield from _files_below(path, seen) if path.is_dir() else [path]


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """To any depth, without hidden files, prompts and homographies."""
    try:
        files = [p for p in _files_below(folder, set()) if p.suffix.lower() in suffixes]
        files = [path for path in files if path.is_file()]
        return [
            p for p in files if p.suffix.lower() not in TABLE_SUFFIXES or not _is_plainly_no_clip(p)
        ]
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None


def find_clips(paths: Sequence[Path]) -> Found:
    """Each clip's id is its path below the folder that all the inputs share."""
    clips: dict[Path, Path] = {}
    skipped: list[Path] = []
    roots = []
    for path in paths:
        try:
            if not (path.is_file() or path.is_dir()):
                kind = "is not a file or a folder" if path.exists() else "does not exist"
                raise UsageError(f"{path}: {kind}; check the path")
            found = list(_walk(path, skipped, set())) if path.is_dir() else [path]
        except OSError as error:
            raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None
        if not found:
            raise UsageError(f"{path}: holds no video, numbered frames or table of tracks")
        absolute = Path(os.path.normpath(path.absolute()))
        roots.append(absolute.parent if path in found else absolute)
        for clip in found:
            clips.setdefault(Path(os.path.normpath(clip.absolute())), clip)
    root = os.path.commonpath(roots) if roots else ""
    return Found({key.relative_to(root).as_posix(): clip for key, clip in clips.items()}, skipped)
