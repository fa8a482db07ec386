"""Finds a model's checkpoint, in a folder or on the hub."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ModelError, first_line, needs_extra
from .hub_cache import cached_snapshot, is_hub_name

# Pickled weights are never read, and no code from a checkpoint is run.
_CHECKPOINT_FILES = ["*.json", "*.safetensors"]


@dataclass(frozen=True)
class Checkpoint:
    name: str  # as the user gave it
    folder: Path
    is_local: bool

    @cached_property
    def revision(self) -> str:
        return _content_digest(self.folder) if self.is_local else self.folder.name

    @property
    def key(self) -> str:
        """Names its exports. A folder keeps them when it is moved."""
        stem = "folder" if self.is_local else re.sub(r"\W", "-", self.name)
        return f"{stem}-{self.revision}"


def _content_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _CHECKPOINT_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def fetched_copy(name: str) -> Path | None:
    snapshot = cached_snapshot(name)
    return snapshot if snapshot and _is_checkpoint(snapshot) else None


def _download(name: str, flag: str, announce: Callable[[str], None]) -> Path:
    """The copy on disk comes first, so that scores do not change when the hub's model does."""
    if folder := fetched_copy(name):
        return folder
    with needs_extra("video"):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    try:
        announce(f"Fetching {name}")
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=_CHECKPOINT_FILES))
    except Exception as error:  # the hub's, the HTTP client's and the disk's
        raise ModelError(
            f"{name}: is no folder, and cannot be fetched from the hub ({first_line(error)}); "
            f"check the name, or give {flag} a folder",
            code="model_unavailable",
        ) from error


def find_checkpoint(name: str, flag: str, announce: Callable[[str], None]) -> Checkpoint:
    """`flag` is the option by which the user chooses this model."""
    local = Path(name).expanduser()
    folder = local if local.is_dir() else _download(name, flag, announce)
    if not _is_checkpoint(folder):
        raise ModelError(
            f"{name}: has no config.json with weights in safetensors; pickled weights are not "
            "read, so save the model again with save_pretrained"
        )
    return Checkpoint(name, folder, local.is_dir())


def checkpoint_on_disk(name: str) -> Checkpoint | None:
    """What `find_checkpoint` would give without the hub."""
    local = Path(name).expanduser()
    folder = local if local.is_dir() else fetched_copy(name)
    return Checkpoint(name, folder, local.is_dir()) if folder and _is_checkpoint(folder) else None


def checkpoint_at_hand(name: str, flag: str) -> Checkpoint | None:
    """As `find_checkpoint`, but None where only the hub could tell."""
    if is_hub_name(name) and not Path(name).expanduser().is_dir() and fetched_copy(name) is None:
        return None
    return find_checkpoint(name, flag, lambda _: None)


def read_config(checkpoint: Path) -> dict[str, Any]:
    path = checkpoint / "config.json"
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(
            f"{path}: cannot be read ({first_line(error)}); fetch or save the model again"
        ) from error
