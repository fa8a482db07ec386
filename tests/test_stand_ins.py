"""The stand-ins offer nothing that the real libraries lack, and so neither does our code use it."""

import inspect
import re

import pytest
from emulation import cuda, tensorrt
from emulation import cupy as emulated

OF_THE_EMULATION = {"GpuState", "allocate", "memory_at", "enqueue", "captures", "package"}


def defined_in(owner, module):
    for name, member in vars(owner).items():
        foreign = getattr(member, "__module__", module.__name__) != module.__name__
        plain = owner is module and not callable(member)
        if not (name.startswith("_") or name in OF_THE_EMULATION or foreign or plain):
            yield name, member


def assert_offered(stand_in, real, module):
    count = 0
    for name, member in defined_in(stand_in, module):
        assert hasattr(real, name), f"{real} has no {name}"
        original, count = getattr(real, name), count + 1
        if inspect.isclass(member):
            count += assert_offered(member, original, module)
        elif inspect.isfunction(member) and module is tensorrt and stand_in is not module:
            for parameter in list(inspect.signature(member).parameters)[1:]:
                assert re.search(rf"\b{parameter}: ", original.__doc__), f"{name}({parameter})"
    return count


def test_cupy_has_all_that_its_stand_in_has():
    cupy = pytest.importorskip("cupy")

    class Cuda:
        OutOfMemoryError = cupy.cuda.memory.OutOfMemoryError
        CUDARuntimeError = cupy.cuda.runtime.CUDARuntimeError

        def __getattr__(self, name):
            return getattr(cupy.cuda, name)

    assert assert_offered(emulated, cupy, emulated) + assert_offered(cuda, Cuda(), cuda) > 25
    assert all(hasattr(cupy.cuda.runtime, name) for name in vars(cuda.runtime))
    assert issubclass(Cuda.OutOfMemoryError, MemoryError)
    assert issubclass(Cuda.CUDARuntimeError, RuntimeError)


@pytest.mark.parametrize("package", ["tensorrt", "tensorrt_rtx"])
def test_tensorrt_has_all_that_its_stand_in_has(package, monkeypatch):
    if package == "tensorrt":
        for name in ("CudaGraphStrategy", "IRuntimeConfig"):
            monkeypatch.delattr(tensorrt, name)
        monkeypatch.delattr(tensorrt.ICudaEngine, "create_runtime_config")
    assert assert_offered(tensorrt, pytest.importorskip(package), tensorrt) > 25
