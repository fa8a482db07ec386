"""What a clip's input is: its content, and a stamp by which to know it again without reading it."""

import hashlib
import os
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.discovery import LABELS_FILE, frame_files
from ..io.tables.sdd import find_scales_file
from ..pipeline.clip import ClipSpec, Sidecar
from ..pipeline.origin import Origin
from ..timing import timed

# A file that changed this lately could change again, and keep its times.
_FRESH_NS, _FRESH_IN_WHOLE_SECONDS_NS = 50_000_000, 2_000_000_000
_UNREADABLE, _NO_CONTENT = "unreadable", "\0"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


class Stamp(NamedTuple):
    text: str  # of the files' sizes, times and inodes
    is_settled: bool  # whether any later change will show in it
    bytes: int


@lru_cache(maxsize=1024)
def _sequence_file(folder: str, current: str) -> str:
    above = Path(current, folder)
    return str((above.parent if above.name in ("gt", "det") else above) / "seqinfo.ini")


def _with_sidecars(path: str) -> list[str]:
    """All that the readers in `io` may look at."""
    folder = path[: path.rfind("/") + 1]
    sequence = _sequence_file(folder, "" if folder[:1] == "/" else os.getcwd())  # noqa: PTH109
    beside: tuple[str, ...] = path + ".frames.json", path + ".camera.json", sequence
    beside += (folder + LABELS_FILE,) * path.endswith("gt.txt")
    found = [path, *(file for file in beside if os.access(file, os.F_OK))]
    return [*found, scales] if (scales := find_scales_file(path)) else found


def _input_files(clip: ClipSpec) -> list[str]:
    if clip.source is None:
        return []
    if not clip.is_footage:
        return _with_sidecars(clip.source)
    if not clip.path.is_dir():
        return [clip.source]
    beside = _with_sidecars(str(clip.path.absolute()))[1:]  # "." has no parent in its name
    return [*map(str, frame_files(clip.path)), *beside]


def _files(clip: ClipSpec) -> tuple[list[str], list[str], list[str], list[str]]:
    tracks, views, start = clip.tracks, clip.reconstruction, clip.start_frame
    return (
        _input_files(clip),
        _with_sidecars(str(tracks)) if isinstance(tracks, Path) else [],
        [str(views)] if isinstance(views, Path) else [],
        # One that cannot be read fails the clip, but must not cost it its detections.
        [str(start)] if start and os.access(start, os.R_OK) and start.is_file() else [],
    )


def _unpaired(sidecar: Sidecar) -> str:
    return str(sidecar) if isinstance(sidecar, InputError) else ""


def _start(clip: ClipSpec, files: list[str]) -> str:
    """Nothing for a clip without a start frame. The name counts only where the file is missing."""
    return "" if clip.start_frame is None else "start" if files else f"no {clip.start_frame}"


def stamp_of(clip: ClipSpec) -> Stamp:
    text, size, changed = _unpaired(clip.tracks) + _unpaired(clip.reconstruction), 0, 0
    try:
        text += _start(clip, (roles := _files(clip))[-1])
        for role, files in enumerate(roles):
            for file in files:
                stat = os.stat(file)  # noqa: PTH116
                times = f"{stat.st_mtime_ns} {stat.st_ctime_ns}"
                text += f"{role}{file} {stat.st_size} {times} {stat.st_ino}\n"
                size, changed = size + stat.st_size, max(changed, stat.st_ctime_ns)
    except OSError:
        return Stamp(_UNREADABLE, False, 0)
    fresh = _FRESH_NS if changed % 1_000_000_000 else _FRESH_IN_WHOLE_SECONDS_NS
    return Stamp(digest(text), bool(clip.source) and time.time_ns() - changed > fresh, size)


def _of_file(path: Path) -> str:
    """One that cannot be read is told from others by its path."""
    try:
        if not path.is_file():  # to open a pipe would wait for ever
            return f"{_NO_CONTENT} {path}"
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return f"{_NO_CONTENT} {error.errno} {path}"


def _of_files(files: list[str], *, named: bool) -> str:
    """A file's name is no part of it, but for its suffix, which chooses the reader."""
    paths = map(Path, files)
    return "".join(f"{p.name if named else p.suffix.lower()} {_of_file(p)}\n" for p in paths)


def _marked_digest(text: str) -> str:
    return _UNREADABLE * (_NO_CONTENT in text) + digest(text)


def _of_data(rows: object) -> str:
    """Of every column and attribute."""
    content = hashlib.sha256(type(rows).__name__.encode())
    for name, value in sorted(vars(rows).items()):
        if isinstance(value, np.ndarray):
            content.update(f"{name} {value.dtype} {value.shape}".encode() + value.tobytes())
        elif isinstance(value, Origin):
            content.update(value.fingerprint.encode())
        else:
            content.update((_of_data(value) if name == "frames" else repr(value)).encode())
    return content.hexdigest()


@timed("hashing")
def content_of(clip: ClipSpec) -> str:
    """Two digests, as "clip/geometry". The second is of its reconstruction and its start frame,
    which do not bear on the detections."""
    try:
        files, tracks, views, start = _files(clip)
    except OSError as error:
        return _marked_digest(f"{_NO_CONTENT} {error.errno} {clip.source}") + "/"
    inputs = _of_data(clip.data) if clip.source is None else ""
    inputs += _of_files(files, named=bool(files) and files[0] != clip.source)
    inputs += "tracks" + _of_files(tracks, named=False) + _unpaired(clip.tracks)
    geometry = _of_files(views, named=False) + _unpaired(clip.reconstruction)
    geometry += _start(clip, start) + _of_files(start, named=False)
    return f"{_marked_digest(inputs)}/{geometry and _marked_digest(geometry)}"


def input_digest(content: str) -> str:
    """The first part of `content_of`, on which the detections rest."""
    return content.partition("/")[0]


def is_readable(content: str) -> bool:
    return _UNREADABLE not in content


def stamp_to_store(stamp: Stamp, content: str) -> str | None:
    return stamp.text if stamp.is_settled and is_readable(content) else None
