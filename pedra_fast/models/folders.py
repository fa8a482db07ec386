"""Where weights, exports and engines are kept."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Literal

from ..errors import ModelError, needs_extra

# Exports of another version stay where they are, and are made again under a new name.
EXPORT_VERSION: Literal[1] = 1


def _default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pedra_fast"


def cache_folder() -> Path:
    chosen = os.environ.get("PEDRA_CACHE")
    return Path(chosen).expanduser() if chosen else _default_folder()


def known_caches() -> list[Path]:
    """Those from which another can be filled."""
    folders = [cache_folder()]
    with suppress(RuntimeError):  # the user has no home
        folders.append(_default_folder())
    return [folder for folder in dict.fromkeys(folders) if os.access(folder, os.R_OK | os.X_OK)]


def is_writable(folder: Path) -> bool:
    """Whether it can be made or added to. Asking leaves no trace, as trying would."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    return os.access(nearest, os.W_OK | os.X_OK)


def spare_folder() -> Path:
    """Takes what a read-only cache cannot. It must be private, since an engine is a program."""
    folder = Path(gettempdir()) / f"pedra_fast-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(0, "Others may write here, so set TMPDIR", str(folder))
    return folder


def writable_place(cache: Path, entry: Path) -> Path:
    """For `entry`, a path within `cache`: there, or else in the spare folder."""
    if not is_writable((cache / entry).parent):
        with suppress(OSError):
            return spare_folder() / entry
    return cache / entry


@contextmanager
def cache_errors(mend: str = "PEDRA_CACHE chooses another folder for models") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"{error.filename or cache_folder()}: {error.strerror}; {mend}") from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the cache if it can be, since the temporary folder may be too small for weights."""
    parent = writable_place(cache_folder(), Path("scratch")).parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """One process makes `target`, and the others wait. The lock ends with a killed process."""
    with needs_extra("video"):
        from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        yield


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `target` once it is filled. Hold the lock."""
    partial, replaced = target.with_suffix(".partial"), target.with_suffix(".old.partial")

    def clear() -> None:
        for leftover in (partial, replaced):
            shutil.rmtree(leftover, ignore_errors=True)

    clear()
    partial.mkdir()
    try:
        yield partial
        if target.exists():
            target.rename(replaced)
        partial.rename(target)
    finally:
        clear()
