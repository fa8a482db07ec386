"""The files that come with the clips: their tracks, and their reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..errors import InputError, UsageError
from ..io.discovery import TABLE_SUFFIXES, find_files
from ..io.pairing import Pairing, pair_by_name
from .clip import ClipSpec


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
class Sidecars:
    """Each is one file for one clip, or a folder with a file for each."""

    tracks: Path | None = None
    reconstruction: Path | None = None

    def paired_with(self, clips: Sequence[ClipSpec]) -> list[ClipSpec]:
        """Those that are still clips, and not some video's tracks, each with its files."""
        clips = self._with_tracks(self.tracks, clips) if self.tracks else list(clips)
        if not (folder := self.reconstruction):
            return clips
        if not folder.is_dir():
            if len(clips) > 1:
                raise _one_for_many(folder, "--reconstruction", len(clips))
            return [clip._replace(reconstruction=folder) for clip in clips]
        files, pairings = find_files(folder, {".npz"}), {}
        # A video and the tracks that were saved from it may share a file.
        for kind in (True, False):
            paths = [clip.path for clip in clips if clip.source and clip.is_footage == kind]
            pairings[kind] = pair_by_name(paths, folder, files, "--reconstruction", ".npz")
        return [s._replace(reconstruction=_file_of(s, pairings[s.is_footage])) for s in clips]

    @staticmethod
    def _with_tracks(tracks: Path, clips: Sequence[ClipSpec]) -> list[ClipSpec]:
        if not (videos := [clip.path for clip in clips if clip.is_footage]):
            raise UsageError(
                "--tracks needs the videos as inputs; give a MOT file without one as an input"
            )
        pairing = None
        if tracks.is_dir():
            files = find_files(tracks, TABLE_SUFFIXES)
            pairing = pair_by_name(videos, tracks, files, "--tracks", ".txt")
        elif len(videos) > 1:
            raise _one_for_many(tracks, "--tracks", len(videos))
        used = pairing.used if pairing else {tracks.resolve()}
        return [
            s._replace(tracks=_file_of(s, pairing) if pairing else tracks) if s.is_footage else s
            for s in clips
            if s.is_footage or not s.source or s.path.resolve() not in used
        ]


def _file_of(clip: ClipSpec, pairing: Pairing) -> Path | InputError:
    if not clip.source:
        return InputError(
            "data in memory has no name to find its reconstruction by; give the file itself",
            code="no_pair",
        )
    try:
        return pairing.file_of(clip.path)
    except InputError as error:
        return error.with_traceback(None)
