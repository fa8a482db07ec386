"""The files that come with the clips: their tracks, and their reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Self

from ..errors import InputError, UsageError
from ..io.discovery import TABLE_SUFFIXES, files_below, is_footage
from ..io.pairing import Pairing, pair_by_name


def checked_path(name: str, path: object) -> Path | None:
    if path is None:
        return None
    if not isinstance(path, str | PathLike) or path == "":
        raise UsageError(f"{name}: expected the path of a file or a folder, got {path!r}")
    try:
        Path(path).stat()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check --{name}") from None
    if not (Path(path).is_file() or Path(path).is_dir()):
        raise UsageError(f"{path}: is not a file or a folder; check --{name}")
    return Path(path)


def _one_for_many(path: Path, flag: str, count: int) -> UsageError:
    return UsageError(
        f"{path}: is one file for {count} clips; give {flag} a folder with a file for each"
    )


@dataclass(frozen=True)
class Companions:
    """Each is one file for one clip, or a folder with a file for each."""

    tracks: Path | None = None
    reconstruction: Path | None = None
    _tracks: Pairing | None = None
    _reconstructions: dict[bool, Pairing] = field(default_factory=dict)  # for videos, and tables

    def paired_with(self, paths: Sequence[Path], in_memory: int = 0) -> tuple[Self, list[Path]]:
        """Also gives those of `paths` that are still clips, and not some video's tracks."""
        videos, tracks, reconstructions = list(filter(is_footage, paths)), None, {}
        if self.tracks:
            if not videos:
                raise UsageError(
                    "--tracks needs the videos as inputs; give a MOT file without one as an input"
                )
            if self.tracks.is_dir():
                files = files_below(self.tracks, TABLE_SUFFIXES)
                tracks = pair_by_name(videos, self.tracks, files, "--tracks", ".txt")
            elif len(videos) > 1:
                raise _one_for_many(self.tracks, "--tracks", len(videos))
            used = tracks.used if tracks else {self.tracks.resolve()}
            paths = [path for path in paths if is_footage(path) or path.resolve() not in used]
        if (folder := self.reconstruction) and folder.is_dir():
            files = files_below(folder, {".npz"})
            # A video and the tracks that were saved from it may share a file.
            for kind in (True, False):
                clips = [path for path in paths if is_footage(path) == kind]
                reconstructions[kind] = pair_by_name(
                    clips, folder, files, "--reconstruction", ".npz"
                )
        elif folder and len(paths) + in_memory > 1:
            raise _one_for_many(folder, "--reconstruction", len(paths) + in_memory)
        return replace(self, _tracks=tracks, _reconstructions=reconstructions), list(paths)

    def tracks_of(self, video: Path) -> Path | None:
        return self._tracks.file_of(video) if self._tracks else self.tracks

    def reconstruction_of(self, clip: Path | None) -> Path | None:
        if not self._reconstructions:
            return self.reconstruction
        if clip is None:
            raise InputError(
                "data in memory has no name to find its reconstruction by; give the file itself",
                code="no_pair",
            )
        return self._reconstructions[is_footage(clip)].file_of(clip)
