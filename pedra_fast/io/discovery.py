"""Finds the clips in the files and folders that the user gives."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from ..errors import InputError, UsageError
from .homography import read_matrix
from .tables.edinburgh import is_edinburgh
from .tables.header import looks_like_a_row
from .text import split_numbers

MOVIE_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi"})
ANIMATION_SUFFIXES = frozenset({".gif", ".webp", ".apng"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"})
TABLE_SUFFIXES = frozenset({".txt", ".csv", ".tsv"})
LABELS_FILE = "labels.txt"  # of CVAT, beside its gt.txt

# Readers use these beside a clip, so they are not listed as skipped.
_SIDECARS = (".frames.json", ".camera.json", "seqinfo.ini", "estimated_scales.yaml")
# Generators save a clip, and then a copy with sound under such a name.
_AUDIO_COPY = re.compile(r"(.+?)[-_ .](?:with[-_ ])?(?:audio|sound)\.\w+", re.IGNORECASE)
_FOOTAGE_SUFFIXES = MOVIE_SUFFIXES | ANIMATION_SUFFIXES | IMAGE_SUFFIXES
_SNIFFED_BYTES = 1 << 16
_DIGITS = re.compile(r"([0-9]+)")
# Four rows of numbers: too many for a 3×3 matrix, and not prose.
_FOUR_ROWS = re.compile(rb"(?:\n(?:-?[0-9]++(?:\.[0-9]++)?[, \t]){3}[-0-9., \t]++\r?){4}")

# Paths are strings here, since a Path costs as much as the rest of the work on a stored clip.
_DirEntry: TypeAlias = os.DirEntry[str]


class ClipPath(NamedTuple):
    source: str  # as the user would write it
    absolute: str
    is_footage: bool


@dataclass(frozen=True)
class ClipListing:
    clips: list[ClipPath]
    roots: list[str]  # the absolute folder of each input
    skipped: list[str]  # the other files in the folders


def _natural_order(entry: _DirEntry) -> list[int | str]:
    """So that frame 2 comes before frame 10."""
    parts: list[Any] = _DIGITS.split(entry.name.lower())
    parts[1::2] = map(int, parts[1::2])
    return [*parts, -1, entry.name]


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_footage(path: Path) -> bool:
    """Whether the path is a video file, an image or a folder of frames, rather than a table."""
    return path.suffix.lower() in _FOOTAGE_SUFFIXES or path.is_dir()


def _entries(folder: str | Path) -> list[_DirEntry]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if entry.name[0] != "."), key=_natural_order)


def _follow_link(entry: _DirEntry) -> _DirEntry | Path:
    """For a symlink loop, a Path's `is_file` returns False, whereas a DirEntry's raises."""
    return Path(entry) if entry.is_symlink() else entry


def _is_animated_webp(file: BinaryIO) -> bool:
    start = file.read(21)
    return len(start) == 21 and start[12:16] == b"VP8X" and bool(start[20] & 2)


def _is_animated_png(file: BinaryIO) -> bool:
    """An APNG has its frame count in an acTL chunk, before the first IDAT chunk."""
    if file.read(8) != b"\x89PNG\r\n\x1a\n":
        return False
    while len(chunk := file.read(12)) == 12 and chunk[4:8] not in (b"acTL", b"IDAT"):
        file.seek(int.from_bytes(chunk[:4]), os.SEEK_CUR)
    return chunk[4:8] == b"acTL" and int.from_bytes(chunk[8:]) > 1


def _is_video_file(entry: _DirEntry, suffix: str) -> bool:
    if suffix not in (".webp", ".png"):
        return suffix in MOVIE_SUFFIXES or suffix in ANIMATION_SUFFIXES
    try:
        with Path(entry).open("rb") as file:
            return (_is_animated_png if suffix == ".png" else _is_animated_webp)(file)
    except OSError:
        return suffix == ".webp"  # to be reported as a clip, or a frame, that failed


def _is_frame_file(entry: _DirEntry, suffix: str) -> bool:
    numbered_image = suffix in IMAGE_SUFFIXES and _DIGITS.search(entry.name)
    return (
        bool(numbered_image) and _follow_link(entry).is_file() and not _is_video_file(entry, suffix)
    )


def _main_sequence(images: list[str]) -> list[str]:
    """Drops the few images whose names follow another pattern, such as a plot or a preview."""
    patterns = [_DIGITS.sub("#", name.rpartition(".")[0].lower()) for name in images]
    counts = Counter(patterns)
    min_count = max(counts.values(), default=0) / 3
    return [
        name for name, pattern in zip(images, patterns, strict=True) if counts[pattern] > min_count
    ]


def frame_files(folder: Path) -> list[Path]:
    """The numbered still images of a folder, in order."""
    images = [
        entry.name for entry in _entries(folder) if _is_frame_file(entry, _suffix(entry.name))
    ]
    return [folder / name for name in _main_sequence(images)]


def _audio_copies(videos: list[str]) -> set[str]:
    stems = {name.rpartition(".")[0] for name in videos}
    return {name for name in videos if (match := _AUDIO_COPY.fullmatch(name)) and match[1] in stems}


def _begins_with_rows(path: str) -> bool:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return _FOUR_ROWS.search(os.read(descriptor, 1024)) is not None
    finally:
        os.close(descriptor)


def _is_prose_or_matrix(entry: _DirEntry) -> bool:
    """Prompts, notes and homographies often lie beside clips. A damaged table is not skipped."""
    try:
        if _begins_with_rows(entry.path):
            return False
        read_matrix(Path(entry))
    except InputError:
        with Path(entry).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_SNIFFED_BYTES)
    except OSError:
        return False
    else:
        return True
    prose = _suffix(entry.name) == ".txt" and bool(text.strip()) and "\0" not in text
    rows = (looks_like_a_row(*split_numbers(line)) for line in text.splitlines())
    return prose and not is_edinburgh(text) and not any(rows)


def _walk(folder: ClipPath, skipped: list[str], visited: set[str]) -> Iterator[ClipPath]:
    if (real := os.path.realpath(folder.source)) in visited:
        return
    visited.add(real)
    prefix = "" if folder.source == "." else folder.source.rstrip("/") + "/"
    absolute = folder.absolute.rstrip("/") + "/"
    children: list[
        tuple[str, bool, bool]
    ] = []  # a name, whether it is footage, and whether a folder
    others: list[str] = []
    images: list[str] = []
    for entry in _entries(folder.source):
        name, suffix, target = entry.name, _suffix(entry.name), _follow_link(entry)
        # A broken link is kept, to be reported as a clip that failed.
        if not target.is_file() and (target is entry or Path(entry).exists()):
            if target.is_dir():
                children.append((name, True, True))
        elif suffix in TABLE_SUFFIXES and not _is_prose_or_matrix(entry):
            children.append((name, False, False))
        elif _is_video_file(entry, suffix):
            children.append((name, True, False))
        elif not name.endswith(_SIDECARS):
            others.append(name)
            images += [name] * (suffix in IMAGE_SUFFIXES and bool(_DIGITS.search(name)))
    if "run.json" in others and "clips.parquet" in others:
        skipped.append(folder.source)
        return
    audio_copies = _audio_copies(
        [name for name, is_footage, is_folder in children if is_footage > is_folder]
    )
    frames = set(_main_sequence(images))
    # A few images among clips are their thumbnails or plots.
    if len(frames) > 3 * sum(not is_folder for *_, is_folder in children):
        yield folder
        others = [name for name in others if name not in frames]
    skipped += [prefix + name for name in (*others, *sorted(audio_copies))]
    for name, is_footage, is_folder in children:
        child = ClipPath(prefix + name, absolute + name, is_footage)
        if is_folder:
            yield from _walk(child, skipped, visited)
        elif name not in audio_copies:
            yield child


def _walk_files(folder: Path, visited: set[Path]) -> Iterator[_DirEntry]:
    if folder.resolve() not in visited:
        visited.add(folder.resolve())
        for entry in _entries(folder):
            if _follow_link(entry).is_dir():
                yield from _walk_files(Path(entry), visited)
            elif _follow_link(entry).is_file():
                yield entry


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with these suffixes at any depth, except hidden files, prompts and homographies."""
    try:
        return [
            Path(entry)
            for entry in _walk_files(folder, set())
            if (suffix := _suffix(entry.name)) in suffixes
            and not (suffix in TABLE_SUFFIXES and _is_prose_or_matrix(entry))
        ]
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None


def to_clip_path(path: Path) -> ClipPath:
    return ClipPath(str(path), os.path.normpath(path.absolute()), is_footage(path))


def find_clips(paths: Sequence[Path]) -> ClipListing:
    """Lists each clip once, in the order of `paths`."""
    clips: dict[str, ClipPath] = {}
    skipped: list[str] = []
    roots = []
    for path in paths:
        try:
            if not (path.is_file() or path.is_dir()):
                kind = "is not a file or a folder" if path.exists() else "does not exist"
                raise UsageError(f"{path}: {kind}; check the path")
            root = to_clip_path(path)
            listed = list(_walk(root, skipped, set())) if path.is_dir() else [root]
        except OSError as error:
            raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None
        if not listed:
            unread = f", only files such as {Path(skipped[-1]).name}" if skipped else ""
            raise UsageError(f"{path}: holds no video, numbered frames or table of tracks{unread}")
        roots.append(str(Path(root.absolute).parent) if listed[0] == root else root.absolute)
        for clip in listed:
            clips.setdefault(clip.absolute, clip)
    return ClipListing(list(clips.values()), roots, skipped)
