"""The GPU that networks run on, through CuPy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes.util import find_library
from typing import Any

import numpy as np

from ...errors import MissingExtraError, UsageError, first_line


def _no_gpu(cause: str) -> UsageError:
    return UsageError(f"there is no usable GPU ({cause}); pass --device cpu", code="no_gpu")


@contextmanager
def _as_no_gpu() -> Iterator[None]:
    try:
        yield
    except MissingExtraError:
        if find_library("cuda"):
            raise
        raise _no_gpu("no NVIDIA driver is installed") from None
    except UsageError:
        raise
    except Exception as error:  # the driver's, NVRTC's and the loader's
        lacks_driver = "InsufficientDriver" in str(error) and not find_library("cuda")
        cause = "no NVIDIA driver is installed" if lacks_driver else first_line(error)
        raise _no_gpu(cause) from error


@_as_no_gpu()
def count_gpus(index: int | None) -> int:
    """Raises if no GPU has that index. It creates no CUDA context."""
    from ...kernels.cuda.library import cupy

    count = int(cupy.cuda.runtime.getDeviceCount())
    if index is not None and index >= count:
        raise _no_gpu(f"cuda:{index} is asked for, and the last is cuda:{count - 1}")
    return count


class Gpu:
    """One device and a stream. The constructor checks that a kernel compiles and runs there."""

    def __init__(self, index: int | None, *, stay: bool = False) -> None:
        """`stay` leaves this GPU as the thread's current device, since switching back would create
        a CUDA context on the previous one."""
        count_gpus(index)
        from ...kernels import backproject
        from ...kernels.cuda.library import cupy, using_stream

        self.cupy: Any = cupy
        self._using_stream = using_stream
        with _as_no_gpu():
            self.device = cupy.cuda.Device(index)
            if stay:
                self.device.use()
            properties = cupy.cuda.runtime.getDeviceProperties(self.device.id)
            self.stream = self._new_stream()
            with self.as_current():
                backproject(cupy.asarray(np.ones((1, 1, 1))), [np.eye(3)])
        self.name = properties["name"].decode()
        self.architecture = f"sm{properties['major']}{properties['minor']}"

    def _new_stream(self) -> Any:
        with self.device:
            return self.cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def as_current(self, stream: Any = None) -> Iterator[None]:
        """Makes this device, and its stream or `stream`, CuPy's current ones."""
        with self.device, self._using_stream(stream or self.stream):
            yield

    def free_bytes(self) -> int:
        self.release_spare_memory()
        return int(self.device.mem_info[0])

    def release_spare_memory(self) -> None:
        """Empties CuPy's and torch's memory pools, so that other libraries can allocate."""
        with self.device:
            self.cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
