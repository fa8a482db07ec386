"""Turns the paths that the user gives into a list of clips."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from ..errors import InputError, UsageError
from .edinburgh import is_edinburgh
from .homography import read_matrix
from .preamble import looks_like_a_row
from .text import split_numbers

MOVIE_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi"})
ANIMATION_SUFFIXES = frozenset({".gif", ".webp", ".apng"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"})
TABLE_SUFFIXES = frozenset({".txt", ".csv", ".tsv"})
LABELS_FILE = "labels.txt"  # of CVAT, beside its gt.txt

# Readers use these beside a clip, so they are not listed as skipped.
_SIDECARS = (".frames.json", ".camera.json", "seqinfo.ini", "estimated_scales.yaml")
# Generators save a clip, and then a copy with sound under such a name.
_AUDIO_TWIN = re.compile(r"(.+?)[-_ .](?:with[-_ ])?(?:audio|sound)\.\w+", re.IGNORECASE)
_FOOTAGE_SUFFIXES = MOVIE_SUFFIXES | ANIMATION_SUFFIXES | IMAGE_SUFFIXES
_SNIFFED_BYTES = 1 << 16
_DIGITS = re.compile(r"([0-9]+)")
# Too many for a matrix, and no prose.
_FOUR_ROWS = re.compile(rb"(?:\n(?:-?[0-9]++(?:\.[0-9]++)?[, \t]){3}[-0-9., \t]++\r?){4}")

# Paths are strings here, since a Path costs as much as the rest of the work on a stored clip.
_Entry: TypeAlias = os.DirEntry[str]


class FoundClip(NamedTuple):
    source: str  # as the user would write it
    absolute: str
    is_footage: bool


@dataclass(frozen=True)
class Found:
    clips: list[FoundClip]
    roots: list[str]  # the absolute folder of each input
    skipped: list[str]  # the other files in the folders


def _natural_order(entry: _Entry) -> list[int | str]:
    """So that frame 2 comes before frame 10."""
    parts: list[Any] = _DIGITS.split(entry.name.lower())
    parts[1::2] = map(int, parts[1::2])
    return [*parts, -1, entry.name]


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_footage(path: Path) -> bool:
    return path.suffix.lower() in _FOOTAGE_SUFFIXES or path.is_dir()


def _entries(folder: str | Path) -> list[_Entry]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if entry.name[0] != "."), key=_natural_order)


def _followed(entry: _Entry) -> _Entry | Path:
    """A Path answers False for a link that leads in a circle, where an entry raises."""
    return Path(entry) if entry.is_symlink() else entry


def _is_animated_webp(file: BinaryIO) -> bool:
    start = file.read(21)
    return len(start) == 21 and start[12:16] == b"VP8X" and bool(start[20] & 2)


def _is_animated_png(file: BinaryIO) -> bool:
    """Its number of frames stands in a chunk before the first pixels."""
    if file.read(8) != b"\x89PNG\r\n\x1a\n":
        return False
    while len(chunk := file.read(12)) == 12 and chunk[4:8] not in (b"acTL", b"IDAT"):
        file.seek(int.from_bytes(chunk[:4]), os.SEEK_CUR)
    return chunk[4:8] == b"acTL" and int.from_bytes(chunk[8:]) > 1


def _is_video_file(entry: _Entry, suffix: str) -> bool:
    if suffix not in (".webp", ".png"):
        return suffix in MOVIE_SUFFIXES or suffix in ANIMATION_SUFFIXES
    try:
        with Path(entry).open("rb") as file:
            return (_is_animated_png if suffix == ".png" else _is_animated_webp)(file)
    except OSError:
        return suffix == ".webp"  # to be reported as a clip, or a frame, that failed


def _is_frame_file(entry: _Entry, suffix: str) -> bool:
    numbered_image = suffix in IMAGE_SUFFIXES and _DIGITS.search(entry.name)
    return bool(numbered_image) and _followed(entry).is_file() and not _is_video_file(entry, suffix)


def _one_sequence(images: list[str]) -> list[str]:
    """Without the few whose names follow another pattern, such as a plot or a preview."""
    patterns = [_DIGITS.sub("#", name.rpartition(".")[0].lower()) for name in images]
    counts = Counter(patterns)
    least = max(counts.values(), default=0) / 3
    return [name for name, pattern in zip(images, patterns, strict=True) if counts[pattern] > least]


def frame_files(folder: Path) -> list[Path]:
    """The numbered still images of a folder, in order."""
    images = [
        entry.name for entry in _entries(folder) if _is_frame_file(entry, _suffix(entry.name))
    ]
    return [folder / name for name in _one_sequence(images)]


def _audio_twins(videos: list[str]) -> set[str]:
    stems = {name.rpartition(".")[0] for name in videos}
    return {name for name in videos if (twin := _AUDIO_TWIN.fullmatch(name)) and twin[1] in stems}


def _begins_with_rows(path: str) -> bool:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return _FOUR_ROWS.search(os.read(descriptor, 1024)) is not None
    finally:
        os.close(descriptor)


def _is_plainly_no_clip(entry: _Entry) -> bool:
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


def _walk(folder: FoundClip, skipped: list[str], seen: set[str]) -> Iterator[FoundClip]:
    if (real := os.path.realpath(folder.source)) in seen:
        return
    seen.add(real)
    shown = "" if folder.source == "." else folder.source.rstrip("/") + "/"
    absolute = folder.absolute.rstrip("/") + "/"
    below: list[tuple[str, bool, bool]] = []  # a name, whether it is footage, and whether a folder
    others: list[str] = []
    images: list[str] = []
    for entry in _entries(folder.source):
        name, suffix, target = entry.name, _suffix(entry.name), _followed(entry)
        # A broken link is kept, to be reported as a clip that failed.
        if not target.is_file() and (target is entry or Path(entry).exists()):
            if target.is_dir():
                below.append((name, True, True))
        elif suffix in TABLE_SUFFIXES and not _is_plainly_no_clip(entry):
            below.append((name, False, False))
        elif _is_video_file(entry, suffix):
            below.append((name, True, False))
        elif not name.endswith(_SIDECARS):
            others.append(name)
            images += [name] * (suffix in IMAGE_SUFFIXES and bool(_DIGITS.search(name)))
    if "run.json" in others and "clips.parquet" in others:
        skipped.append(folder.source)
        return
    twins = _audio_twins([name for name, is_footage, is_folder in below if is_footage > is_folder])
    frames = set(_one_sequence(images))
    # A few images among clips are their thumbnails or plots.
    if len(frames) > 3 * sum(not is_folder for *_, is_folder in below):
        yield folder
        others = [name for name in others if name not in frames]
    skipped += [shown + name for name in (*others, *sorted(twins))]
    for name, is_footage, is_folder in below:
        found = FoundClip(shown + name, absolute + name, is_footage)
        if is_folder:
            yield from _walk(found, skipped, seen)
        elif name not in twins:
            yield found


def _files_below(folder: Path, seen: set[Path]) -> Iterator[_Entry]:
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        for entry in _entries(folder):
            if _followed(entry).is_dir():
                yield from _files_below(Path(entry), seen)
            elif _followed(entry).is_file():
                yield entry


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """To any depth, without hidden files, prompts and homographies."""
    try:
        return [
            Path(entry)
            for entry in _files_below(folder, set())
            if (suffix := _suffix(entry.name)) in suffixes
            and not (suffix in TABLE_SUFFIXES and _is_plainly_no_clip(entry))
        ]
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None


def as_clip(path: Path) -> FoundClip:
    return FoundClip(str(path), os.path.normpath(path.absolute()), is_footage(path))


def find_clips(paths: Sequence[Path]) -> Found:
    """Each once, in the order given."""
    clips: dict[str, FoundClip] = {}
    skipped: list[str] = []
    roots = []
    for path in paths:
        try:
            if not (path.is_file() or path.is_dir()):
                kind = "is not a file or a folder" if path.exists() else "does not exist"
                raise UsageError(f"{path}: {kind}; check the path")
            given = as_clip(path)
            found = list(_walk(given, skipped, set())) if path.is_dir() else [given]
        except OSError as error:
            raise UsageError(f"{error.filename}: cannot be read ({error.strerror})") from None
        if not found:
            unread = f", only files such as {Path(skipped[-1]).name}" if skipped else ""
            raise UsageError(f"{path}: holds no video, numbered frames or table of tracks{unread}")
        roots.append(str(Path(given.absolute).parent) if found[0] == given else given.absolute)
        for clip in found:
            clips.setdefault(clip.absolute, clip)
    return Found(list(clips.values()), roots, skipped)
