"""Validation of columns, and operations on ragged arrays: flat rows with `offsets`."""

import reprlib
from typing import Any, NoReturn

import numpy as np

from ..errors import InputError
from ..kernels.arrays import Array, NDArray, Shape, require_shape, to_host

# Durations are compared with this slack, in seconds, as in csrc/math/common.h.
TIME_SLACK = 1e-6
# float64 represents every integer up to this one.
MAX_EXACT_INTEGER = 2**53
MIN_FPS, MAX_FPS = 1e-3, 1e5


class Frozen:
    """Attributes are set once, by `_set`, and arrays among them cannot be written."""

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; build a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


def checked_floats(name: str, values: Array, shape: Shape, *, limit: float = 1e12) -> NDArray:
    """A float64 copy of finite values."""
    array = np.array(to_host(name, values), np.float64, order="C")
    if array.shape == (0,) and len(shape) > 1:
        array = array.reshape(0, *map(int, shape[1:]))
    require_shape(name, array, shape)
    bad = ~(np.abs(array) <= limit)
    if bad.any():
        raise InputError(
            f"{name}: expected finite values within ±{limit:g}, "
            f"got {array[bad][0]:g} in row {np.argwhere(bad)[0, 0]}"
        )
    return array


def checked_integers(name: str, values: Array, shape: Shape) -> NDArray:
    """An int64 copy of integers, which may come as floats."""
    array = to_host(name, values)
    require_shape(name, array, shape)
    if array.dtype.kind == "f":
        array = checked_floats(name, array, shape, limit=MAX_EXACT_INTEGER)
        fractions = np.flatnonzero(array != np.floor(array))
        if len(fractions):
            row = fractions[0]
            raise InputError(f"{name}: expected whole numbers, got {array[row]:g} in row {row}")
    return array.astype(np.int64)


def checked_fps(fps: Any) -> float:
    try:
        if MIN_FPS <= float(fps) <= MAX_FPS:
            return float(fps)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    actual = type(fps).__name__ if getattr(fps, "ndim", 0) else reprlib.repr(fps)
    raise InputError(f"fps: expected {MIN_FPS:g} to {MAX_FPS:g} frames a second, got {actual}")


def checked_size(name: str, size: Any) -> tuple[int, int]:
    width, height = checked_integers(name, size, (2,)).tolist()
    if not 0 < min(width, height) <= max(width, height) <= 10**6:
        raise InputError(f"{name}: expected a width and a height in pixels, got {width}x{height}")
    return width, height


def unique_inverse(values: NDArray) -> tuple[NDArray, NDArray]:
    """`np.unique(values, return_inverse=True)` for integers, faster when they are dense."""
    if not len(values) or int(values.max()) - int(low := values.min()) > 16 * len(values):
        return np.unique(values, return_inverse=True)
    # Frame numbers lie close together, so counting them spares the sort.
    steps = values - low
    present = np.bincount(steps) > 0
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[steps]


def sorting_order(frame: NDArray, ids: NDArray | None) -> NDArray | None:
    """The stable order by id and then frame, or None if the rows are already sorted."""
    ascending = frame[1:] >= frame[:-1]
    if ids is None:
        return None if ascending.all() else np.argsort(frame, kind="stable")
    if ((ids[1:] > ids[:-1]) | ((ids[1:] == ids[:-1]) & ascending)).all():
        return None
    if ids.dtype.kind == "i" and ids.min() >= 0 and ids.max() < 2**16:
        ids = ids.astype(np.uint16)  # which NumPy sorts by radix
    return np.argsort(ids, kind="stable") if ascending.all() else np.lexsort((frame, ids))


def run_offsets(keys: NDArray) -> NDArray:
    """The offsets of the runs of equal keys."""
    starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    return np.concatenate([[0], starts, [len(keys)]]) if len(keys) else np.zeros(1, np.int64)


def split_at_gaps(time: NDArray, offsets: NDArray, max_gap: float) -> NDArray:
    """The offsets of the segments that remain when tracks are cut at steps over `max_gap`."""
    return np.union1d(offsets, np.flatnonzero(np.diff(time) > max_gap) + 1)


def group_of_rows(offsets: NDArray) -> NDArray:
    """The index of each row's group."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def expand_ranges(first: NDArray, end: NDArray) -> tuple[NDArray, NDArray]:
    """Every pair (i, j) with first[i] <= j < end[i], as two arrays."""
    counts = np.maximum(end - first, 0)
    group = np.repeat(np.arange(len(first)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts - first)[group]


def equal_pairs(a: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    """Every pair (i, j) with a[i] == b[j], by i and then j."""
    order = np.argsort(b, kind="stable")
    sorted_b = b[order]
    i, position = expand_ranges(sorted_b.searchsorted(a), sorted_b.searchsorted(a, "right"))
    return i, order[position]
