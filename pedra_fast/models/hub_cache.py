"""Reads huggingface_hub's cache without importing it, which would slow a run that needs no model."""

import os
import re
from pathlib import Path

# As huggingface_hub's `validate_repo_id`.
_NAME = re.compile(r"(?!.*(--|\.\.|\.git$))(\b[\w.-]+\b/)?\b[\w.-]{1,96}\b")
COMMIT = re.compile(r"[0-9a-f]{40}")


def is_hub_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def _expanded(path: str) -> Path:
    return Path(os.path.expandvars(os.path.expanduser(path)))


def hub_cache_folder() -> Path:
    chosen = os.environ.get
    home = chosen("HF_HOME", os.path.join(chosen("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    return _expanded(chosen("HF_HUB_CACHE", chosen("HUGGINGFACE_HUB_CACHE", f"{home}/hub")))


def cached_snapshot(name: str, revision: str = "main") -> Path | None:
    """Its name is the commit. It may lack files."""
    if not is_hub_name(name):
        return None
    model = hub_cache_folder() / f"models--{name.replace('/', '--')}"
    try:
        commit = revision if COMMIT.fullmatch(revision) else (model / "refs" / revision).read_text()
        snapshot = model / "snapshots" / commit.strip()
        return snapshot if commit and snapshot.is_dir() else None
    except (OSError, ValueError):
        return None
