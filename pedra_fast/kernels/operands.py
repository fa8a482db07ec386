"""The arrays of one call, wherever they are."""

import sys
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import _core
from ..errors import InputError
from .arrays import Array, NDArray, Shape, dense, is_tensor, on_gpu, require_shape, to_host

if TYPE_CHECKING:
    from .cuda.memory import GpuMemory


class HostMemory:
    """`leader` is the array whose library gets the results, or None for NumPy."""

    core: Any = _core
    view, dense = staticmethod(to_host), staticmethod(dense)

    def __init__(self, leader: Array) -> None:
        self._leader = leader

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        pass

    def empty(self, shape: tuple[int, ...], dtype: Any) -> NDArray:
        return np.empty(shape, dtype)

    def can_fill(self, target: NDArray, source: NDArray) -> bool:
        if not target.flags.writeable:
            raise InputError("out: expected a writable array, got a read-only one")
        return target.flags.carray and not np.may_share_memory(target, source)

    def answer(self, result: NDArray) -> Array:
        if is_tensor(self._leader):
            return sys.modules["torch"].from_numpy(result)
        if hasattr(self._leader, "__array_namespace__"):
            return self._leader.__array_namespace__().from_dlpack(result)
        return result if result.ndim else result[()]


def memory_of(values: dict[str, Array]) -> "HostMemory | GpuMemory":
    foreign = {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
    for name, value in foreign.items():
        if on_gpu(value):
            from .cuda.memory import GpuMemory

            return GpuMemory(name, value)
    return HostMemory(next((v for v in foreign.values() if hasattr(v, "__dlpack__")), None))


class Operands:
    """Built from the floating arrays, which fix the call's precision, device and array library.

    The call is made inside a `with` block, on `core`.
    """

    def __init__(self, **values: Array | None) -> None:
        self._given = {name: value for name, value in values.items() if value is not None}
        self.memory = memory_of(self._given)
        self.core = self.memory.core

    def __enter__(self) -> Self:
        self.memory.__enter__()
        try:
            self._views = {name: self.memory.view(name, a) for name, a in self._given.items()}
        except BaseException:
            self.memory.__exit__()
            raise
        single = all(a.dtype.kind == "f" and a.itemsize <= 4 for a in self._views.values())
        self.dtype = np.float32 if single else np.float64
        return self

    def __exit__(self, *error: Any) -> None:
        self.memory.__exit__()

    def take(self, name: str, shape: Shape | None = None) -> Array:
        if name not in self._views:
            raise InputError(f"{name}: expected an array, got None")
        if shape is not None:
            require_shape(name, self._views[name], shape)
        return self.memory.dense(self._views[name], self.dtype)

    def take_optional(self, name: str, shape: Shape) -> Array | None:
        return self.take(name, shape) if name in self._views else None

    def indices(self, name: str, value: Array, shape: Shape) -> Array:
        """A list stays on the host."""
        array = self.memory.view(name, value)
        require_shape(name, array, shape)
        if array.dtype.kind not in "iu" and array.size:
            raise InputError(f"{name}: expected integers, got {array.dtype}")
        return (dense if isinstance(array, np.ndarray) else self.memory.dense)(array, np.int64)

    def offsets(self, name: str, value: Array, groups: str) -> Array:
        array = self.indices(name, value, (f"{groups}+1",))
        if not array.size:
            raise InputError(f"{name}: expected at least one entry, the leading 0")
        return array

    def empty(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        return self.memory.empty(shape, dtype or self.dtype)

    def answer(self, result: Array) -> Array:
        """`result` in the caller's array type, without a copy."""
        return self.memory.answer(result)
