"""Finds a model's checkpoint, in a folder, in a cache or on the hub."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ModelError, first_line
from .download import CHECKPOINT_FILES, HubError, commit_on_hub, download_to_hub_cache
from .fetched import StoredModel
from .folders import cache_folder
from .hub_cache import cached_snapshot, is_hub_name

# Seconds that scoring waits for the hub's first answer.
_PATIENCE = 10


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


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in CHECKPOINT_FILES for path in folder.glob(pattern))


def _content_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in checkpoint_files(folder):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def require_checkpoint(name: str, folder: Path) -> None:
    if not is_checkpoint(folder):
        raise ModelError(
            f"{name}: has no config.json with weights in safetensors; pickled weights are not "
            "read, so save the model again with save_pretrained"
        )


def local_folder(name: str) -> Path | None:
    try:
        folder = Path(name).expanduser()
        return folder if folder.is_dir() else None
    except (OSError, RuntimeError):  # the latter for the home of an unknown user
        return None


def fetched_copy(name: str) -> Path | None:
    """What `pedra fetch` stored comes before the hub's own cache."""
    if stored := StoredModel(cache_folder(), name).weights_in_use():
        return stored
    snapshot = cached_snapshot(name)
    return snapshot if snapshot and is_checkpoint(snapshot) else None


def require_hub_name(name: str, flag: str) -> None:
    if not is_hub_name(name):
        raise ModelError(
            f"{name}: is no folder, and no name on the hub; check the name, or give {flag} a folder"
            + ("; only pedra fetch takes NAME@REVISION" if "@" in name else ""),
            code="model_unavailable",
        )


def _download(name: str, flag: str, announce: Callable[[str], None]) -> Path:
    require_hub_name(name, flag)
    try:
        commit_on_hub(name, None, _PATIENCE)
        announce(f"Fetching {name}")
        return download_to_hub_cache(name)
    except HubError as error:
        raise ModelError(
            f"{name}: is no folder, is not in {cache_folder()}, and cannot be fetched from the hub "
            f"({error}); check the name, or run `pedra fetch {flag} {name}` on a machine that is "
            "online and set PEDRA_CACHE to its folder",
            code="model_unavailable",
        ) from error


def find_checkpoint(name: str, flag: str, announce: Callable[[str], None]) -> Checkpoint:
    """`flag` is the option by which the user chooses this model. A copy on disk comes first, so
    that scores do not change when the hub's model does."""
    local = local_folder(name)
    folder = local or fetched_copy(name) or _download(name, flag, announce)
    require_checkpoint(name, folder)
    return Checkpoint(name, folder, local is not None)


def checkpoint_at_hand(name: str, flag: str) -> Checkpoint | None:
    """As `find_checkpoint`, but None where only the hub could tell."""
    if is_hub_name(name) and not local_folder(name) and not fetched_copy(name):
        return None
    return find_checkpoint(name, flag, lambda _: None)


def read_config(checkpoint: Path, file: str = "config.json") -> dict[str, Any]:
    path = checkpoint / file
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(
            f"{path}: cannot be read ({first_line(error)}); fetch or save the model again"
        ) from error
