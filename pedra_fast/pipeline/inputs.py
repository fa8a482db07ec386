"""Turns the inputs and the manifest of a call into its clips."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..data import Camera, Detections, Tracks, Trajectories
from ..errors import UsageError
from ..io.discovery import ClipPath, find_clips, to_clip_path
from ..io.manifest import LABELS, ManifestEntry, is_manifest, read_manifest
from .clip import ClipSpec, Rows
from .config import Named, ScoreConfig, known_camera

Input: TypeAlias = str | PathLike[str] | Detections | Tracks | Trajectories
_INPUT_TYPES = (Trajectories, Tracks, Detections, str, PathLike)

_FOLDER_LABELS = LABELS[:3]


class ClipList(NamedTuple):
    clips: list[ClipSpec]
    skipped: tuple[str, ...]


def split_inputs(inputs: Any, manifest: Named) -> tuple[list[Input], Named]:
    """A manifest may stand in the place of the only input."""
    single = isinstance(inputs, _INPUT_TYPES) or not isinstance(inputs, Iterable)
    items = [inputs] if single else list(inputs)
    for item in items:
        if not isinstance(item, _INPUT_TYPES):
            raise UsageError(
                "inputs: expected paths, Detections, Tracks or Trajectories, "
                f"got {type(item).__name__}"
            )
    if (not items and manifest is None) or "" in items:
        raise UsageError("inputs: expected at least one clip, and no empty path")
    if manifest is None and len(items) == 1 and not isinstance(only := items[0], Rows):
        return ([], only) if is_manifest(Path(only)) else (items, None)
    return items, manifest


@lru_cache(maxsize=256)
def folder_labels(folders: str) -> Mapping[str, str]:
    parts = [part.partition("=") for part in folders.split("/") if part]
    named = {key.lower(): value for key, _, value in parts if key and value}
    plain = ["".join(part) for part in parts if not (part[0] and part[2])]
    return (
        dict(zip((key for key in _FOLDER_LABELS if key not in named), plain, strict=False)) | named
    )


def folder_with(written: str, folders: list[Path]) -> Path | None:
    return next((folder for folder in folders if os.path.lexists(folder / written)), None)


class _Manifest:
    """Its rows, each by the clip that it names."""

    def __init__(self, path: Path, folders: list[Path], config: ScoreConfig) -> None:
        self._path, self._folders, self._config = path, [path.parent, *folders], config
        self._real_folder = cache(os.path.realpath)
        self._cameras: dict[tuple[object, str], Camera | None] = {}
        self.rows: dict[str, tuple[ClipPath, ManifestEntry]] = {}
        entries = read_manifest(path)
        folders_of = [folder_with(entry.path, self._folders) for entry in entries]
        # A clip that is not made yet belongs with the others, so that their ids stay as it arrives.
        usual = next(filter(None, folders_of), path.parent)
        for entry, folder in zip(entries, folders_of, strict=True):
            clip = to_clip_path((folder or usual) / entry.path)
            if (first := self.rows.setdefault(self.key(clip), (clip, entry))[1]) is not entry:
                raise self._refusal(entry, f"names the clip of line {first.line}; keep one row")
        if not any(folders_of):
            raise self._refusal(
                entries[0],
                f"{entries[0].path} does not exist, nor does any other clip; "
                "write the paths from the manifest's folder, or give their folder as an input",
            )

    def key(self, clip: ClipPath) -> str:
        """The same by any link to its folder. Two links to one file stay two clips."""
        folder, _, name = clip.absolute.rpartition("/")
        return f"{self._real_folder(folder or '/')}/{name}"

    def _refusal(self, entry: ManifestEntry, cause: str) -> UsageError:
        return UsageError(f"{self._path}: line {entry.line}: {cause}", code="bad_manifest")

    def located(self, written: str) -> Path:
        return (folder_with(written, self._folders) or self._path.parent) / written

    def camera(self, entry: ManifestEntry) -> Camera | None:
        if entry.homography is None and self._config.camera:
            return self._config.camera
        given = entry.homography
        axes = (entry.homography_axes or self._config.homography_axes) if given else "xy"
        if (given, axes) not in self._cameras:
            is_file = isinstance(given, str)
            matrix = self.located(str(given)) if is_file else given and np.reshape(given, (3, 3))
            try:
                self._cameras[given, axes] = known_camera(
                    matrix, axes, self._config.settings.geometry, self._config.protocol
                )
            except UsageError as error:
                raise self._refusal(entry, str(error)) from None
        return self._cameras[given, axes]


def _id_maker(roots: list[str]) -> Callable[[str], str]:
    """From an absolute path to an id, which holds no user's home folder."""
    shared, home = os.path.commonpath(roots or ["/"]).rstrip("/") + "/", f"{Path.home()}/"
    if len(set(roots)) < 2 or not (shared == "/" or (home.startswith(shared) and home != shared)):
        return lambda path: path[len(shared) :]
    parts = {root: f"{root}/".removeprefix(home).strip("/").split("/") for root in roots}
    for length in range(1, max(map(len, parts.values())) + 1):
        names = {root: "/".join(tail[-length:]) for root, tail in parts.items()}
        if len(set(names.values())) == len(names):
            break
    else:
        names = {root: root.removeprefix(shared) for root in roots}

    def id_of(path: str) -> str:
        root = next(str(p) for p in (Path(path), *Path(path).parents) if str(p) in names)
        return f"{names[root]}/{path[len(root) :].lstrip('/')}".strip("/")

    return id_of


def list_clips(items: list[Input], config: ScoreConfig) -> ClipList:
    """Files come first, in the order given, then the manifest's others, then the data in memory.
    A file's id is its path below the folder that all the inputs share."""
    paths = [Path(item) for item in items if not isinstance(item, Rows)]
    found = find_clips(paths)
    files, roots, manifest = found.clips, found.roots, None
    if config.manifest:
        manifest = _Manifest(config.manifest, [path for path in paths if path.is_dir()], config)
        itself = manifest.key(to_clip_path(config.manifest))
        files = [file for file in files if manifest.key(file) != itself]
        listed = set(map(manifest.key, files))
        others = [file for key, (file, _) in manifest.rows.items() if key not in listed]
        folders = {file.absolute.rpartition("/")[0] or "/" for file in others}
        files, roots = files + others, [*roots, *folders]

    id_of, clips = _id_maker(roots), []
    for file in files:
        source, absolute, is_footage = file
        id = id_of(absolute)
        labels, fps, camera = folder_labels(id.rpartition("/")[0]), None, config.camera
        start_frame = None
        if manifest and (row := manifest.rows.get(manifest.key(file))):
            entry = row[1]
            fps, camera = entry.fps, manifest.camera(entry)
            start_frame = manifest.located(entry.start_frame) if entry.start_frame else None
            by_folders = labels if entry.labels.keys().isdisjoint(_FOLDER_LABELS) else {}
            labels = {**by_folders, **entry.labels}
        elif not camera and config.settings.geometry.method == "homography":
            raise UsageError(f"{source}: has no homography; add it to the manifest")
        clips.append(
            ClipSpec(id, source, None, is_footage, labels, fps, camera, start_frame=start_frame)
        )
    for index, item in enumerate(items):
        if isinstance(item, Rows):
            clips.append(ClipSpec(f"#{index}", None, item, camera=config.camera))
    return ClipList(config.sidecars.paired_with(clips), tuple(found.skipped))


def single_clip(path: Path) -> Path:
    clips = find_clips([path]).clips
    if len(clips) > 1:
        raise UsageError(f"{path}: holds {len(clips)} clips; name one of them")
    return Path(clips[0].source)


def check_output_file(out: Path, source: Path) -> None:
    """For a command that writes one file from the clip at `source`."""
    if out.is_dir() or not out.parent.is_dir():
        raise UsageError(f"{out}: --out must name a file in a folder that exists")
    if out.exists() and (not out.is_file() or (source.exists() and out.samefile(source))):
        raise UsageError(f"{out}: is the input or a device; choose another --out")
