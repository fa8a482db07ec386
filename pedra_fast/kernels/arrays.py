"""Takes the caller's arrays and numbers to what the core reads."""

import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from ..errors import InputError, first_line, is_out_of_memory

# A NumPy array, a torch tensor, or anything else with DLPack or the CUDA array interface.
Array: TypeAlias = Any
NDArray: TypeAlias = npt.NDArray[Any]
# Each entry is a length, or a name that stands for any length.
Shape: TypeAlias = tuple[int | str, ...]

_DLPACK_CPU, _DLPACK_CUDA = 1, (2, 13)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_gpu(value: Array) -> bool:
    if is_tensor(value):
        return bool(value.device.type == "cuda")
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(value, "__cuda_array_interface__")


@contextmanager
def converting(name: str) -> Iterator[None]:
    """Makes another library's refusal to share an array into ours."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{name}: expected an array of numbers ({first_line(error)})") from error


def refuse_autograd(name: str, tensor: Array) -> None:
    if tensor.requires_grad:
        raise InputError(f"{name}: there is no autograd here; pass {name}.detach()")


def plain_tensor(name: str, tensor: Array) -> Array:
    refuse_autograd(name, tensor)
    # NumPy has no bfloat16.
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def require_real(name: str, array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected real numbers, got {array.dtype}")
    return array


def _off_host(name: str, device: object) -> InputError:
    return InputError(
        f"{name}: expected an array in host memory, got one on {device}; copy it over"
    )


def _foreign_to_host(name: str, value: Array) -> NDArray:
    if is_tensor(value):
        if value.device.type != "cpu":
            raise _off_host(name, value.device)
        return np.asarray(plain_tensor(name, value).numpy(force=True))
    if on_gpu(value):
        raise _off_host(name, "a GPU")
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if value.__dlpack_device__()[0] != _DLPACK_CPU:
        raise _off_host(name, "another device")
    return np.from_dlpack(value)


def to_host(name: str, value: Array) -> NDArray:
    """A NumPy view of `value`, where its library allows one."""
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name}: a masked array would lose its mask; pass {name}.filled(np.nan)")
    if not isinstance(value, np.ndarray):
        with converting(name):
            value = _foreign_to_host(name, value)
    return np.asarray(require_real(name, value))


def dense(array: NDArray, dtype: Any) -> NDArray:
    array = np.asarray(array, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def require_shape(name: str, array: Array, shape: Shape) -> None:
    if array.ndim != len(shape) or any(
        isinstance(wanted, int) and wanted != length
        for wanted, length in zip(shape, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape))
        raise InputError(f"{name}: expected shape [{expected}], got {list(array.shape)}")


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
