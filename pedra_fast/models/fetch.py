"""Fills a cache with what scoring needs, for a machine that cannot reach the hub.

Each folder is stored whole or not at all, with checksums, and with real files in place of the
links that the hub's cache has, so that any tool can copy the result.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeAlias

from ..errors import ModelError, UsageError
from ..io.output import staged_folder
from .cache import Export
from .depth.metadata import DepthTask
from .depth.metric import input_sizes, require_metric
from .depth.reconstructor import VGGT_LICENCE, VggtLetterbox
from .folders import cache_errors, locked, readable_caches
from .hub import (
    CHECKPOINT_FILES,
    Checkpoint,
    HubError,
    cached_snapshot,
    checkpoint_at_hand,
    checkpoint_files,
    commit_on_hub,
    exported_commits,
    fetched_weights,
    hub_client,
    is_checkpoint,
    local_folder,
    local_onnx_file,
    onnx_revision,
    repo_folder,
    require_checkpoint,
    require_hub_name,
)
from .preprocess import Size
from .record import (
    COMMIT,
    RevisionPin,
    find_damage,
    has_checksums,
    is_intact,
    legacy_weights,
    payload_files,
    write_checksums,
)
from .runtimes.onnx import OnnxRuntime

ModelRole: TypeAlias = Literal["detector", "depth", "reconstruction"]
FetchAction: TypeAlias = Literal["kept", "copied", "downloaded", "exported", "repaired"]

_FLAGS = {
    "detector": "--detector",
    "depth": "--depth-model",
    "reconstruction": "--reconstruction-model",
}
# How long to wait for the hub's first response.
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class FetchRequest:
    role: ModelRole
    name: str
    revision: str | None  # a commit, a branch or a tag
    path: Path | None  # of a local folder or ONNX file, which stays where it is

    @classmethod
    def parse(cls, role: ModelRole, text: str) -> Self:
        """From a folder, a detector's ONNX file, NAME or NAME@REVISION."""
        if role == "detector" and (graph := local_onnx_file(text)):
            return cls(role, text, None, graph)
        if folder := local_folder(text):
            require_checkpoint(text, folder)
            return cls(role, text, None, folder)
        name, at_sign, revision = text.partition("@")
        if at_sign and (not revision or local_folder(name)):
            forms = "a folder, a name on the hub or NAME@REVISION"
            raise UsageError(f"{_FLAGS[role]}: expected {forms}, got {text!r}")
        require_hub_name(name, _FLAGS[role])
        return cls(role, name, revision or None, None)


@dataclass(frozen=True)
class FetchedFolder:
    folder: Path
    action: FetchAction


@dataclass(frozen=True)
class FetchedModel:
    request: FetchRequest
    revision: str
    weights: FetchedFolder | None  # None for a local model, and where they were left out
    exports: list[FetchedFolder]


@dataclass(frozen=True, kw_only=True)
class Fetcher:
    cache: Path
    runtime: str  # that the node will score with
    frame_sizes: Sequence[Size]  # that the depth networks will be given
    announce: Callable[[str], None]
    detector_weights: bool = True  # depth networks always need theirs

    def fetch(self, request: FetchRequest) -> FetchedModel:
        if request.role == "reconstruction":
            self.announce(VGGT_LICENCE)
        with cache_errors("--out chooses another folder"):
            if request.path is None:
                return self._fetch_from_hub(request)
            if request.path.is_file():
                return FetchedModel(request, onnx_revision(request.path), None, [])
            # Not named by its path, which would mean nothing once the cache has moved.
            checkpoint = Checkpoint(request.path.resolve().name, None, request.path)
            exports = self._store_exports(request.role, checkpoint)
            return FetchedModel(request, checkpoint.revision, None, exports)

    def _fetch_from_hub(self, request: FetchRequest) -> FetchedModel:
        name, requested = request.name, request.revision
        try:
            commit = self._resolve(name, requested)
            needs_weights = self.detector_weights or request.role != "detector"
            weights = self._store_weights(name, commit) if needs_weights else None
        except HubError as error:
            raise ModelError(
                f"{name}{f'@{requested}' if requested else ''}: is no folder, and cannot be "
                f"fetched from the hub ({error}); check the name, and run pedra fetch on a machine "
                "that is online",
                code="model_unavailable",
            ) from error
        checkpoint = Checkpoint(name, commit, weights.folder if weights else None, self.announce)
        exports = self._store_exports(request.role, checkpoint)
        # Last, so that scoring keeps the old revision until the new one is complete.
        alias = requested if requested != commit else None
        RevisionPin(name=name, revision=commit, requested=alias).write(self.cache)
        return FetchedModel(request, commit, weights, exports)

    def _resolve(self, name: str, revision: str | None) -> str:
        """The commit to store. The hub is asked only if nothing on disk can tell."""
        if revision is None:
            return self._commit_in_use(name) or commit_on_hub(name, None, _TIMEOUT_SECONDS)
        if COMMIT.fullmatch(revision) and (
            any(revision in _commits_in(cache, name) for cache in (self.cache, *readable_caches()))
            or cached_snapshot(name, revision)
        ):
            return revision
        try:
            return commit_on_hub(name, revision, _TIMEOUT_SECONDS)
        except HubError as error:
            with suppress(ModelError):
                if (pin := RevisionPin.read(self.cache, name)) and pin.requested == revision:
                    self.announce(f"Keeping {name}@{revision} as it was fetched ({error})")
                    return pin.revision
            raise

    def _commit_in_use(self, name: str) -> str | None:
        """In the cache that is being filled, or else for scoring on this machine."""
        try:
            if pin := RevisionPin.read(self.cache, name):
                return pin.revision
        except ModelError as error:
            if len(commits := _commits_in(self.cache, name)) > 1:
                raise ModelError(
                    f"{self.cache}: no longer says which revision of {name} is in use; "
                    f"fetch {name}@REVISION with one of {', '.join(sorted(commits))}"
                ) from error
            if commits:
                return commits.pop()
        with suppress(ModelError):
            if checkpoint := checkpoint_at_hand(name, "the option"):
                return checkpoint.commit
        return None

    def _store(
        self,
        target: Path,
        checkpoint: Checkpoint,
        fill: Callable[[Path], FetchAction],
        *,
        lock_file: Path | None = None,
        can_adopt: Callable[[Path], bool] = lambda _: False,
    ) -> FetchedFolder:
        """Calls `fill` on an empty folder that then replaces `target`, unless that is intact."""
        # Before the lock too, so that a complete cache is not written to.
        if is_intact(target):
            return FetchedFolder(target, "kept")
        with locked(target, lock_file):
            if can_adopt(target):
                write_checksums(target, checkpoint.name, checkpoint.revision)
            if (damage := find_damage(target)) is None:
                return FetchedFolder(target, "kept")
            if existed := target.exists():
                self.announce(f"Repairing {target} ({damage})")
            with staged_folder(target) as staging:
                action = fill(staging)
                write_checksums(staging, checkpoint.name, checkpoint.revision)
        return FetchedFolder(target, "repaired" if existed else action)

    def _store_weights(self, name: str, commit: str) -> FetchedFolder:
        def fill(folder: Path) -> FetchAction:
            if files := _intact_weights_on_disk(name, commit):
                return _copy(files, folder)
            self.announce(f"Fetching {name} at {commit[:10]}")
            with hub_client() as hub:
                # Past the hub's cache in the home folder, which may be too small.
                hub.snapshot_download(
                    name,
                    revision=commit,
                    allow_patterns=CHECKPOINT_FILES,
                    ignore_patterns=["*/*"],
                    local_dir=folder,
                    cache_dir=folder / ".cache/hub",
                )
            shutil.rmtree(folder / ".cache", ignore_errors=True)
            require_checkpoint(name, folder)
            return "downloaded"

        # The hub's layout allows no loose file among the snapshots.
        lock_file = repo_folder(self.cache / "hub/.locks", name) / f"{commit}.lock"
        target = fetched_weights(self.cache, name, commit)
        return self._store(target, Checkpoint(name, commit), fill, lock_file=lock_file)

    def _store_export(self, export: Export) -> FetchedFolder:
        def loads_without_checksums(folder: Path) -> bool:
            """An export that scoring made has no checksums yet."""
            if has_checksums(folder):
                return False
            try:
                export.check_metadata(folder)
                OnnxRuntime(folder / export.graph_file)
            except ModelError:
                return False
            return True

        def fill(folder: Path) -> FetchAction:
            for source in (cache / export.entry for cache in readable_caches()):
                if is_intact(source) or loads_without_checksums(source):
                    return _copy(payload_files(source), folder)
            export.write(folder, self.announce)
            return "exported"

        target = self.cache / export.entry
        return self._store(target, export.checkpoint, fill, can_adopt=loads_without_checksums)

    def _store_exports(self, role: ModelRole, checkpoint: Checkpoint) -> list[FetchedFolder]:
        if role == "detector":
            float32 = self._store_export(Export.of_detector(checkpoint))
            return [float32, self._store_export(Export.of_int8(checkpoint, float32.folder))]
        folders = []
        for export in self._depth_exports(role, checkpoint):
            try:
                folders.append(self._store_export(export))
            except ModelError as error:
                if self.runtime != "auto":
                    raise
                self.announce(f"Scoring will have to export, or run in torch, since {error}")
        return folders

    def _depth_exports(self, role: ModelRole, checkpoint: Checkpoint) -> list[Export]:
        """The exports that scoring would make with this runtime."""
        if role == "depth":
            require_metric(checkpoint)
        if self.runtime == "torch" or (role == "reconstruction" and self.runtime == "auto"):
            return []
        if role == "depth":
            sizes = input_sizes(checkpoint, self.frame_sizes)
        else:
            sizes = sorted({VggtLetterbox.of(size).input_size for size in self.frame_sizes})
        if not sizes:
            self.announce(f"{checkpoint.name} is exported only if --size gives the clips' size")
        task: DepthTask = "metric" if role == "depth" else "reconstruction"
        return [Export.of_depth(checkpoint, task, size) for size in sizes]


def _copy(files: Iterable[Path], folder: Path) -> FetchAction:
    for file in files:
        shutil.copyfile(file, folder / file.name)
    return "copied"


def _commits_in(cache: Path, name: str) -> set[str]:
    """The commits of which `cache` holds weights or a detector's export."""
    parents = legacy_weights(cache, name), repo_folder(cache / "hub", name) / "snapshots"
    folders = {path.name for parent in parents for path in parent.glob("*")}
    return set(filter(COMMIT.fullmatch, folders)) | exported_commits(cache, name)


def _matches_blob_name(file: Path) -> bool:
    """In the hub's cache, a file links to a blob that is named by its SHA-256, or git's SHA-1."""
    expected = file.readlink().name if file.is_symlink() else ""
    if len(expected) not in (40, 64):
        return True
    header = b"blob %d\0" % file.stat().st_size
    digest = hashlib.sha256() if len(expected) == 64 else hashlib.sha1(header)
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == expected


def _intact_weights_on_disk(name: str, commit: str) -> list[Path]:
    """The files of a verified copy on this machine, if there is one."""
    for cache in readable_caches():
        if is_intact(folder := fetched_weights(cache, name, commit)):
            return payload_files(folder)
    try:
        with hub_client() as hub:  # fails for a snapshot that is absent or incomplete
            options = {"allow_patterns": CHECKPOINT_FILES, "local_files_only": True}
            snapshot = Path(hub.snapshot_download(name, revision=commit, **options))
    except HubError:
        return []
    files = checkpoint_files(snapshot) if is_checkpoint(snapshot) else []
    return files if all(file.is_file() and _matches_blob_name(file) for file in files) else []
