"""Checks and small operations on the columns of the data types."""

import reprlib
from typing import Any, NoReturn

import numpy as np

from ..errors import InputError
from ..kernels.arrays import Array, NDArray, Shape, require_shape, to_host

# Durations are compared with this slack, in seconds, as in csrc/math/common.h.
TIME_SLACK = 1e-6
# float64 holds every whole number up to here.
LARGEST_WHOLE = 2**53
LOWEST_FPS, HIGHEST_FPS = 1e-3, 1e5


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


def reals(name: str, values: Array, shape: Shape, *, limit: float = 1e12) -> NDArray:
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


def wholes(name: str, values: Array, shape: Shape) -> NDArray:
    """An int64 copy of whole numbers, which may come as floats."""
    array = to_host(name, values)
    require_shape(name, array, shape)
    if array.dtype.kind == "f":
        array = reals(name, array, shape, limit=LARGEST_WHOLE)
        fractions = np.flatnonzero(array != np.floor(array))
        if len(fractions):
            row = fractions[0]
            raise InputError(f"{name}: expected whole numbers, got {array[row]:g} in row {row}")
    return array.astype(np.int64)


def checked_fps(fps: Any) -> float:
    try:
        if LOWEST_FPS <= float(fps) <= HIGHEST_FPS:
            return float(fps)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    found = type(fps).__name__ if getattr(fps, "ndim", 0) else reprlib.repr(fps)
    raise InputError(
        f"fps: expected {LOWEST_FPS:g} to {HIGHEST_FPS:g} frames a second, got {found}"
    )


def checked_size(name: str, size: Any) -> tuple[int, int]:
    width, height = wholes(name, size, (2,)).tolist()
    if not 0 < min(width, height) <= max(width, height) <= 10**6:
        raise InputError(f"{name}: expected a width and a height in pixels, got {width}x{height}")
    return width, height


def distinct_places(values: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct whole numbers in order, and each value's place among them."""
    if not len(values) or int(values.max()) - int(low := values.min()) > 16 * len(values):
        return np.unique(values, return_inverse=True)
    # Frame numbers lie close together, so counting them spares the sort.
    steps = values - low
    seen = np.bincount(steps) > 0
    return np.flatnonzero(seen) + low, (np.cumsum(seen) - 1)[steps]


def sorting_order(frame: NDArray, ids: NDArray | None) -> NDArray | None:
    """The stable order by id and then frame, or None if the rows are in it."""
    rising = frame[1:] >= frame[:-1]
    if ids is None:
        return None if rising.all() else np.argsort(frame, kind="stable")
    if ((ids[1:] > ids[:-1]) | ((ids[1:] == ids[:-1]) & rising)).all():
        return None
    if ids.dtype.kind == "i" and ids.min() >= 0 and ids.max() < 2**16:
        ids = ids.astype(np.uint16)  # which NumPy sorts by radix
    return np.argsort(ids, kind="stable") if rising.all() else np.lexsort((frame, ids))


def run_offsets(keys: NDArray) -> NDArray:
    """The offsets of the runs of equal keys."""
    starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    return np.concatenate([[0], starts, [len(keys)]]) if len(keys) else np.zeros(1, np.int64)


def split_at_gaps(time: NDArray, offsets: NDArray, max_gap: float) -> NDArray:
    """The offsets of the segments that remain when tracks are cut at steps over `max_gap`."""
    return np.union1d(offsets, np.flatnonzero(np.diff(time) > max_gap) + 1)


def group_of_rows(offsets: NDArray) -> NDArray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def expand_ranges(first: NDArray, end: NDArray) -> tuple[NDArray, NDArray]:
    """Every pair (i, j) with first[i] <= j < end[i], as two arrays."""
    counts = np.maximum(end - first, 0)
    owner = np.repeat(np.arange(len(first)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts - first)[owner]


def equal_pairs(a: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    """Every pair (i, j) with a[i] == b[j], by i and then j."""
    order = np.argsort(b, kind="stable")
    rising = b[order]
    i, place = expand_ranges(rising.searchsorted(a), rising.searchsorted(a, "right"))
    return i, order[place]
