"""What libraries must be told before they are imported, for a node with no network or home."""

import os
from contextlib import suppress
from pathlib import Path

from .folders import is_writable, spare_folder


def _has_home_for_cupy() -> bool:
    with suppress(RuntimeError):
        return is_writable(Path.home() / ".cupy/kernel_cache")
    return False


def set_library_defaults() -> None:
    # Or ONNX Runtime writes a device id to the home folder, and uploads events.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # CuPy cannot even be imported without a folder for its kernels.
    if "CUPY_CACHE_DIR" not in os.environ and not _has_home_for_cupy():
        with suppress(OSError):
            os.environ["CUPY_CACHE_DIR"] = str(spare_folder() / "cupy")
