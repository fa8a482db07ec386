"""Reads huggingface_hub's cache without importing it, which would slow a run with nothing to do."""

import hashlib
import os
import re
from pathlib import Path

# As huggingface_hub's `validate_repo_id`.
_NAME = re.compile(r"(?!.*(--|\.\.|\.git$))(\b[\w.-]{1,96}\b/)?\b[\w.-]{1,96}\b", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}")


def is_hub_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def hub_cache_folder() -> Path:
    chosen = os.environ.get
    home = chosen("HF_HOME", f"{chosen('XDG_CACHE_HOME', '~/.cache')}/huggingface")
    folder = chosen("HF_HUB_CACHE", chosen("HUGGINGFACE_HUB_CACHE", f"{home}/hub"))
    return Path(os.path.expandvars(folder)).expanduser()


def cached_snapshot(name: str, commit: str | None = None) -> Path | None:
    """Of the main branch by default. Its name is the commit, and it may lack files."""
    if not is_hub_name(name):
        return None
    try:
        model = hub_cache_folder() / f"models--{name.replace('/', '--')}"
        snapshot = model / "snapshots" / (commit or (model / "refs/main").read_text().strip())
        return snapshot if COMMIT.fullmatch(snapshot.name) and snapshot.is_dir() else None
    except (OSError, ValueError, RuntimeError):  # the last where the user has no home
        return None


def matches_its_blob(file: Path) -> bool:
    """A snapshot's file links to a blob that is named by its SHA-256, or by git's SHA-1."""
    expected = file.readlink().name if file.is_symlink() else ""
    if len(expected) not in (40, 64):
        return True
    header = b"blob %d\0" % file.stat().st_size
    digest = hashlib.sha256() if len(expected) == 64 else hashlib.sha1(header)
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == expected
