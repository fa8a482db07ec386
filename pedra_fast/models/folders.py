"""Where exports and engines are kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from ..errors import ModelError

# Exports of another version stay where they are, and are made again under a new name.
EXPORT_VERSION: Literal[1] = 1


def cache_folder() -> Path:
    if chosen := os.environ.get("PEDRA_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pedra_fast"


@contextmanager
def cache_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"{error.filename or cache_folder()}: {error.strerror}; "
            "PEDRA_CACHE chooses another folder for models"
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the cache, since the system's temporary folder may be too small for a model's weights."""
    with cache_errors():
        cache_folder().mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=cache_folder()) as folder:
            yield Path(folder)
