"""The GPU of the tests: a real one if CuPy finds one, and otherwise the emulation."""

import os
import sys
from functools import cache
from importlib import import_module

import numpy as np


def _real_cupy():
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


@cache
def load_cupy():
    """The module that pedra_fast gets for CuPy. Other libraries never see the emulation."""
    if (real := _real_cupy()) and os.environ.get("PEDRA_TEST_WITHOUT_POOL"):
        real.cuda.set_allocator(None)  # so that compute-sanitizer knows where each array ends
    if real is None:
        installed = sys.modules.pop("cupy", None)
        sys.modules["cupy"] = import_module("emulation.cupy")
        import_module("pedra_fast.kernels.cuda")
        del sys.modules["cupy"]
        sys.modules.update({"cupy": installed} if installed else {})
    return import_module("pedra_fast.kernels.cuda.library").cupy


def is_emulated():
    return load_cupy().__name__ != "cupy"


@cache
def compile_emulated_kernels():
    """All at once, on every core."""
    from emulation import compiler

    from pedra_fast.kernels.programs import every_program

    compiler.compile_all(program.source() for program in every_program())


class _Strided:
    def __init__(self, memory, offset, like):
        self.memory = memory
        interface = {**like.__array_interface__, "data": (memory.data.ptr + offset, False)}
        self.__cuda_array_interface__ = interface


class Mirror:
    """Copies NumPy arrays to the GPU with their strides, alignment and overlaps, and back."""

    def __init__(self):
        self._buffers = {}

    def __call__(self, array):
        cupy, root = load_cupy(), array
        while isinstance(root.base, np.ndarray):
            root = root.base
        plain = array.flags.aligned and array.dtype.isnative and root.flags.c_contiguous
        if not (plain and array.size and min(array.strides, default=0) >= 0):
            return cupy.asarray(array.astype(array.dtype.newbyteorder("=")))
        if id(root) not in self._buffers:
            self._buffers[id(root)] = root, cupy.asarray(root)
        offset = array.ctypes.data - root.ctypes.data
        return cupy.asarray(_Strided(self._buffers[id(root)][1], offset, array))

    def copy_back(self):
        for root, memory in self._buffers.values():
            if root.flags.writeable:
                root[...] = memory.get()
