"""Puts weights and exports into a cache as real files, each folder whole or not at all."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from ..errors import ModelError
from .cache import Export
from .download import complete_snapshot, download_to
from .fetched import StoredModel
from .folders import known_caches, locked, staged
from .hub import checkpoint_files, is_checkpoint, require_checkpoint
from .hub_cache import cached_snapshot, matches_its_blob
from .record import damage, has_record, is_intact, stored_files, write_record
from .runtimes.onnx import OnnxRuntime

Action: TypeAlias = Literal["kept", "copied", "downloaded", "exported", "repaired"]


@dataclass(frozen=True)
class Stored:
    folder: Path
    action: Action


def _copy(files: Iterable[Path], folder: Path) -> Action:
    for file in files:
        shutil.copyfile(file, folder / file.name)
    return "copied"


def _store(
    target: Path,
    name: str,
    revision: str,
    fill: Callable[[Path], Action],
    announce: Callable[[str], None],
    can_adopt: Callable[[Path], bool] = lambda _: False,
) -> Stored:
    # Before the lock too, so that a complete cache is not written to.
    if is_intact(target):
        return Stored(target, "kept")
    with locked(target):
        if can_adopt(target):
            write_record(target, name, revision)
            return Stored(target, "kept")
        if (fault := damage(target, by_checksum=True)) is None:
            return Stored(target, "kept")
        if was_there := target.exists():
            announce(f"Repairing {target} ({fault})")
        with staged(target) as partial:
            action = fill(partial)
            write_record(partial, name, revision)
    return Stored(target, "repaired" if was_there else action)


def _weights_at_hand(name: str, commit: str) -> list[Path]:
    """The files of a sound copy on this machine, if there is one."""
    for cache in known_caches():
        if is_intact(other := StoredModel(cache, name).folder / commit):
            return stored_files(other)
    snapshot = cached_snapshot(name, commit) and complete_snapshot(name, commit)
    files = checkpoint_files(snapshot) if snapshot and is_checkpoint(snapshot) else []
    return files if all(file.is_file() and matches_its_blob(file) for file in files) else []


def store_weights(model: StoredModel, commit: str, announce: Callable[[str], None]) -> Stored:
    def fill(folder: Path) -> Action:
        if files := _weights_at_hand(model.name, commit):
            return _copy(files, folder)
        announce(f"Fetching {model.name} at {commit[:10]}")
        download_to(folder, model.name, commit)
        shutil.rmtree(folder / ".cache", ignore_errors=True)
        require_checkpoint(model.name, folder)
        return "downloaded"

    return _store(model.folder / commit, model.name, commit, fill, announce)


def store_export(export: Export, cache: Path, announce: Callable[[str], None]) -> Stored:
    def loads_without_record(folder: Path) -> bool:
        """An export that scoring made has no checksums yet."""
        if has_record(folder):
            return False
        try:
            export.check_card(folder)
            OnnxRuntime(folder / export.graph_file)
        except ModelError:
            return False
        return True

    def fill(folder: Path) -> Action:
        for other in (known / export.entry for known in known_caches()):
            if is_intact(other) or loads_without_record(other):
                return _copy(stored_files(other), folder)
        export.write(folder, announce)
        return "exported"

    source = export.checkpoint
    return _store(
        cache / export.entry, source.name, source.revision, fill, announce, loads_without_record
    )
