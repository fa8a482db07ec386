"""Takes the caller's arrays to the dense NumPy arrays that the core reads, and results back."""

import operator
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, first_line

# A NumPy array, a torch tensor, or anything else with DLPack.
Array: TypeAlias = Any
Host: TypeAlias = NDArray[Any]
# Each entry is a length, or a name that stands for any length.
Shape: TypeAlias = tuple[int | str, ...]

_DLPACK_CPU = 1


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _off_host(name: str, device: object) -> InputError:
    return InputError(
        f"{name}: expected an array in host memory, got one on {device}; copy it over"
    )


def _tensor_to_host(name: str, tensor: Array) -> Host:
    if tensor.requires_grad:
        raise InputError(f"{name}: the kernels have no autograd; pass {name}.detach()")
    if tensor.device.type != "cpu":
        raise _off_host(name, tensor.device)
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16
    return np.asarray(tensor.numpy(force=True))


def to_host(name: str, value: Array) -> Host:
    """A NumPy view of `value`, where its library allows one."""
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name}: a masked array would lose its mask; pass {name}.filled(np.nan)")
    try:
        if isinstance(value, np.ndarray):
            array = np.asarray(value)
        elif _is_tensor(value):
            array = _tensor_to_host(name, value)
        elif hasattr(value, "__cuda_array_interface__"):
            raise _off_host(name, "a GPU")
        elif hasattr(value, "__dlpack__"):
            if value.__dlpack_device__()[0] != _DLPACK_CPU:
                raise _off_host(name, "another device")
            array = np.from_dlpack(value)
        else:
            array = np.asarray(value)
    except InputError:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{name}: expected an array of numbers ({first_line(error)})") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected real numbers, got {array.dtype}")
    return array


def dense(array: Host, dtype: Any) -> Host:
    array = np.asarray(array, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def require_shape(name: str, array: Host, shape: Shape) -> None:
    if array.ndim != len(shape) or any(
        isinstance(wanted, int) and wanted != length
        for wanted, length in zip(shape, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape))
        raise InputError(f"{name}: expected shape [{expected}], got {list(array.shape)}")


class Operands:
    """The floating arrays of one call. Together they fix its precision and its array library."""

    def __init__(self, **values: Array | None) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        self._hosts = {name: to_host(name, value) for name, value in given.items()}
        single = all(a.dtype.kind == "f" and a.itemsize <= 4 for a in self._hosts.values())
        self.dtype = np.float32 if single else np.float64
        foreign = (
            value
            for value in given.values()
            if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        )
        self._model: Array = next(foreign, None)

    def take(self, name: str, shape: Shape | None = None) -> Host:
        if name not in self._hosts:
            raise InputError(f"{name}: expected an array, got None")
        if shape is not None:
            require_shape(name, self._hosts[name], shape)
        return dense(self._hosts[name], self.dtype)

    def take_optional(self, name: str, shape: Shape) -> Host | None:
        return self.take(name, shape) if name in self._hosts else None

    def answer(self, result: Host) -> Array:
        """`result` in the caller's array type, without a copy."""
        if _is_tensor(self._model):
            return sys.modules["torch"].from_numpy(result)
        if hasattr(self._model, "__array_namespace__"):
            return self._model.__array_namespace__().from_dlpack(result)
        return result if result.ndim else result[()]


def indices(name: str, value: Array, shape: Shape) -> Host:
    array = to_host(name, value)
    require_shape(name, array, shape)
    if array.dtype.kind not in "iu" and array.size:
        raise InputError(f"{name}: expected integers, got {array.dtype}")
    return dense(array, np.int64)


def offsets_array(name: str, value: Array, groups: str) -> Host:
    array = indices(name, value, (f"{groups}+1",))
    if not array.size:
        raise InputError(f"{name}: expected at least one entry, the leading 0")
    return array


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name}: expected a whole number, got {value!r}") from None
    if not lowest <= number <= highest:
        raise InputError(f"{name}: expected {lowest} to {highest}, got {number}")
    return number


def real_number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name}: expected a number, got {value!r}") from None
