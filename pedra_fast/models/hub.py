"""Resolves a model's name to a revision and to weights: a local folder, an ONNX file or the hub.

huggingface_hub downloads weights and keeps them. It is slow to import, so a revision is looked up
in the pedra_fast cache first, and weights only when they are about to be read.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path
from threading import Thread
from typing import Any

from ..errors import ModelError, first_line, needs_extra
from .detectors.metadata import sidecar_files
from .folders import EXPORT_VERSION, cache_folder, is_writable
from .record import COMMIT, RevisionPin, legacy_weights, pinned_names, require_complete, sha256

# Pickled weights are never read, and no code from a checkpoint is run.
CHECKPOINT_FILES = ["*.json", "*.safetensors"]
# As huggingface_hub's `validate_repo_id`, less the names of ONNX files.
_HUB_NAME = re.compile(
    r"(?!.*(--|\.\.|\.git$|\.(?i:onnx)$))(\b[\w.-]{1,96}\b/)?\b[\w.-]{1,96}\b", re.ASCII
)
# The protobuf encoding of an `external_data` entry: the key "location", then the value's length.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
# How long scoring waits for the hub's first response.
_TIMEOUT_SECONDS = 10


class HubError(Exception):
    """A failure of the hub's client. The caller adds the fix."""


@contextmanager
def hub_client() -> Iterator[Any]:
    """huggingface_hub, without progress bars, and with every failure raised as HubError."""
    with needs_extra("onnx"):
        import huggingface_hub
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    try:
        with disable_progress_bars():
            yield huggingface_hub
    except Exception as error:  # the hub's, the HTTP client's and the disk's
        raise HubError(first_line(error)) from error


def commit_on_hub(name: str, revision: str | None, timeout: float) -> str:
    """Asks on a thread, since behind a firewall that drops packets the client would wait for the
    name server, and then for each address in turn."""
    commit: Future[str] = Future()

    def ask() -> None:
        try:
            commit.set_result(hub.HfApi().model_info(name, revision=revision, timeout=timeout).sha)
        except Exception as error:
            commit.set_exception(error)

    with hub_client() as hub:
        (thread := Thread(target=ask, daemon=True)).start()
        thread.join(timeout)
        if not commit.done():
            raise TimeoutError(f"no answer in {timeout:g} s")
        if not COMMIT.fullmatch(commit.result() or ""):
            raise ValueError("its answer names no commit")
        return commit.result()


def _download(name: str, commit: str | None, announce: Callable[[str], None]) -> Path:
    """Into the hub's cache. Without a commit, the main branch."""
    commit_on_hub(name, commit, _TIMEOUT_SECONDS)
    announce(f"Fetching {name}")
    with hub_client() as hub:
        folder = Path(hub.snapshot_download(name, revision=commit, allow_patterns=CHECKPOINT_FILES))
    require_checkpoint(name, folder)
    return folder


def repo_folder(hub_cache: Path, name: str) -> Path:
    """Where a cache in the hub's layout keeps a model."""
    return hub_cache / f"models--{name.replace('/', '--')}"


def cached_snapshot(name: str, commit: str | None = None) -> Path | None:
    """A checkpoint in the hub's cache, by default of the main branch. Its name is the commit."""
    with suppress(ImportError, OSError, ValueError):
        # Importing `constants` takes 10 ms, and the lookup 200 ms.
        from huggingface_hub import constants

        if repo_folder(Path(constants.HF_HUB_CACHE), name).is_dir():
            from huggingface_hub import try_to_load_from_cache

            config = try_to_load_from_cache(name, "config.json", revision=commit)
            if isinstance(config, str) and is_checkpoint(Path(config).parent):
                return Path(config).parent
    return None


def fetched_weights(cache: Path, name: str, commit: str) -> Path:
    """Where `pedra fetch` has stored these weights in `cache`, or would."""
    legacy = legacy_weights(cache, name) / commit
    return legacy if legacy.exists() else repo_folder(cache / "hub", name) / "snapshots" / commit


@dataclass(frozen=True)
class Checkpoint:
    """A transformers checkpoint. Its weights need not be on disk until `folder` is read."""

    name: str  # as the user gave it
    commit: str | None  # None for a local folder
    path: Path | None = None  # the folder, if it is known already
    announce: Callable[[str], None] = field(default=lambda _: None, compare=False)

    @cached_property
    def revision(self) -> str:
        """The commit, or for a local folder a digest of its files."""
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        for path in checkpoint_files(self.folder):
            digest.update(os.fsencode(path.name) + bytes.fromhex(sha256(path)))
        return digest.hexdigest()[:40]

    @property
    def key(self) -> str:
        """Names its exports. A local folder keeps them when it is moved."""
        return f"{_export_stem(self.name) if self.commit else 'folder'}-{self.revision}"

    def folder_on_disk(self) -> Path | None:
        if self.path or not self.commit:
            return self.path
        if (fetched := fetched_weights(cache_folder(), self.name, self.commit)).exists():
            require_complete(fetched)
            return fetched
        return cached_snapshot(self.name, self.commit)

    @cached_property
    def folder(self) -> Path:
        """Downloads the weights if they are not on disk."""
        try:
            return self.folder_on_disk() or _download(self.name, self.commit, self.announce)
        except HubError as error:
            raise ModelError(
                f"{self.name}: its weights are needed, are not in {cache_folder()}, and cannot be "
                f"fetched from the hub ({error}); run pedra fetch without --no-weights on a "
                "machine that is online",
                code="model_unavailable",
            ) from error


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in CHECKPOINT_FILES for path in folder.glob(pattern))


def is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def require_checkpoint(name: str, folder: Path) -> None:
    if not is_checkpoint(folder):
        raise ModelError(
            f"{name}: has no config.json with weights in safetensors; pickled weights are not "
            "read, so save the model again with save_pretrained"
        )


def read_config(checkpoint: Path, file: str = "config.json") -> dict[str, Any]:
    path = checkpoint / file
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(
            f"{path}: cannot be read ({first_line(error)}); fetch or save the model again"
        ) from error


def local_folder(name: str) -> Path | None:
    try:
        folder = Path(name).expanduser()
        return folder if folder.is_dir() else None
    except (OSError, RuntimeError):  # the latter for the home of an unknown user
        return None


def is_hub_name(name: str) -> bool:
    return _HUB_NAME.fullmatch(name) is not None


def require_hub_name(name: str, flag: str) -> None:
    if not is_hub_name(name):
        raise ModelError(
            f"{name}: is no folder, and no name on the hub; check the name, or give {flag} a folder"
            + ("; only pedra fetch takes NAME@REVISION" if "@" in name else ""),
            code="model_unavailable",
        )


def _export_stem(name: str) -> str:
    return re.sub(r"\W", "-", name)


def exported_commits(cache: Path, name: str) -> set[str]:
    """The commits of a detector that `cache` holds exports of."""
    commits = set()
    for path in cache.glob(f"detectors/v{EXPORT_VERSION}/{_export_stem(name)}-*/*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            metadata = json.loads(path.read_bytes())
            if metadata["model"] == name and path.parent.name.endswith(metadata["revision"]):
                commits.add(metadata["revision"])
    return commits


def _commit_in_cache(name: str) -> str | None:
    """The pinned commit, or else that of the model's only export."""
    if pin := RevisionPin.read(cache_folder(), name):
        return pin.revision
    commits = exported_commits(cache_folder(), name)
    return commits.pop() if len(commits) == 1 else None


def checkpoint_at_hand(name: str, flag: str) -> Checkpoint | None:
    """As `find_checkpoint`, but None where only the hub could tell. Writes nothing."""
    if folder := local_folder(name):
        require_checkpoint(name, folder)
        return Checkpoint(name, None, folder)
    require_hub_name(name, flag)
    if commit := _commit_in_cache(name):
        return Checkpoint(name, commit)
    snapshot = cached_snapshot(name)
    return Checkpoint(name, snapshot.name, snapshot) if snapshot else None


def find_checkpoint(name: str, flag: str, announce: Callable[[str], None]) -> Checkpoint:
    """`flag` is the option that chooses this model.

    The first use pins the revision, so that scores do not change when the hub's model does.
    """
    if not (checkpoint := checkpoint_at_hand(name, flag)):
        try:
            snapshot = _download(name, None, announce)
        except HubError as error:
            raise ModelError(
                f"{name}: is no folder, is not in {cache_folder()}, and cannot be fetched from the "
                f"hub ({error}); check the name, or run `pedra fetch {flag} {name}` on a machine "
                "that is online and set PEDRA_CACHE to its folder",
                code="model_unavailable",
            ) from error
        checkpoint = Checkpoint(name, snapshot.name, snapshot)
    if checkpoint.commit and checkpoint.path and is_writable(cache_folder()):
        pin = RevisionPin(name=name, revision=checkpoint.commit, requested=None, fetched=False)
        with suppress(OSError):
            pin.write(cache_folder())
    return replace(checkpoint, announce=announce)


def fetched_models(cache: Path) -> list[dict[str, str | None]]:
    """The `name`, `revision` and `fault` of each model that `pedra fetch` has stored."""
    models = []
    for name in pinned_names(cache):
        pin, fault = None, None
        try:
            if not (pin := RevisionPin.read(cache, name)) or not pin.fetched:
                continue
            if (weights := fetched_weights(cache, name, pin.revision)).exists():
                require_complete(weights)
        except ModelError as error:
            fault = str(error)
        models.append({"name": name, "revision": pin.revision if pin else None, "fault": fault})
    return models


def local_onnx_file(name: str) -> Path | None:
    """The file that `name` stands for if it ends in .onnx, and None for any other name."""
    if not name.lower().endswith(".onnx"):
        return None
    with suppress(OSError, RuntimeError):  # the latter for the home of an unknown user
        if (path := Path(name).expanduser()).is_file() and os.access(path, os.R_OK):
            return path
    raise ModelError(
        f"{name}: is no readable file; check the path that --detector gives",
        code="model_unavailable",
    )


def _external_data_files(graph: Path) -> list[Path]:
    """The files in which a graph keeps weights. Scanning spares importing onnx and parsing."""
    if not graph.stat().st_size:
        return []
    locations = set()
    with graph.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        for match in _EXTERNAL_DATA.finditer(content):
            length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
            locations.add(os.fsdecode(content[match.end() : match.end() + length]))
    paths = (graph.parent / location for location in sorted(locations))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (it never raises)


def onnx_revision(graph: Path) -> str:
    """A digest of an ONNX file, its external data and its sidecars, which survives moving them."""
    digests = [sha256(path) for path in (graph, *_external_data_files(graph))]
    digests += [sha256(path) if path.is_file() else "" for path in sidecar_files(graph)]
    return hashlib.sha256(",".join(digests).encode()).hexdigest()[:40]
