"""What this machine offers the models: cache folders, their locks, and installed libraries."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Literal

from ..errors import ModelError
from ..io.output import PARTIAL_SUFFIX

# Exports of another version stay where they are, and are made again under a new name.
EXPORT_VERSION: Literal[1] = 1


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pedra_fast"


def cache_folder() -> Path:
    variable = os.environ.get("PEDRA_CACHE")
    return Path(variable).expanduser() if variable else _default_cache()


def readable_caches() -> list[Path]:
    """PEDRA_CACHE and the default cache, from which another cache can be filled."""
    folders = [cache_folder()]
    with suppress(RuntimeError):  # the user has no home folder
        folders.append(_default_cache())
    return [folder for folder in dict.fromkeys(folders) if os.access(folder, os.R_OK | os.X_OK)]


def is_writable(folder: Path) -> bool:
    """Whether `folder` can be created or added to. Nothing is written to find out."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    return os.access(nearest, os.W_OK | os.X_OK)


def spare_folder() -> Path:
    """Takes what a read-only cache cannot. It must be private, since an engine is executable."""
    folder = Path(gettempdir()) / f"pedra_fast-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(0, "Others may write here, so set TMPDIR", str(folder))
    return folder


def writable_path(cache: Path, entry: Path) -> Path:
    """`cache / entry`, or the same entry in the spare folder if the cache is read-only."""
    if not is_writable((cache / entry).parent):
        with suppress(OSError):
            return spare_folder() / entry
    return cache / entry


@contextmanager
def cache_errors(hint: str) -> Iterator[None]:
    """Turns an OSError into one line that ends with `hint`."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"{error.filename or cache_folder()}: {error.strerror}; {hint}") from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, in the cache if possible, since /tmp may be too small for weights."""
    parent = writable_path(cache_folder(), Path("scratch")).parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(PARTIAL_SUFFIX, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def locked(target: Path, lock_file: Path | None = None) -> Iterator[None]:
    """One process makes `target`, and the others wait.

    The lock ends with a killed process, whose staging folders the next holder removes.
    """
    from filelock import FileLock

    lock_file = lock_file or target.with_suffix(".lock")
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_file):
        for staging in target.parent.glob(f"*{PARTIAL_SUFFIX}"):
            if staging.name.removeprefix(".").startswith(f"{target.name}."):
                shutil.rmtree(staging, ignore_errors=True)
        yield


def is_installed(*modules: str) -> bool:
    """Looks for the modules without the seconds that importing them takes."""
    return all(sys.modules.get(module) or find_spec(module) for module in modules)


def _has_home_for_cupy() -> bool:
    with suppress(RuntimeError):  # the user has no home folder
        return is_writable(Path.home() / ".cupy/kernel_cache")
    return False


def set_library_defaults() -> None:
    """Keeps libraries off the network and a read-only home. They read these on import."""
    # Otherwise ONNX Runtime writes a device id to the home folder, and uploads events.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # CuPy cannot even be imported without a folder for its kernels.
    if "CUPY_CACHE_DIR" not in os.environ and not _has_home_for_cupy():
        with suppress(OSError):
            os.environ["CUPY_CACHE_DIR"] = str(spare_folder() / "cupy")
