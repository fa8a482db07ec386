"""Searches within frames. Frame f holds the rows offsets[f] to offsets[f + 1] of `xy`."""

import numpy as np

from .. import _core
from .arrays import Array, NDArray, real_number, whole_number
from .operands import Operands
from .results import Neighbors

# Room for the usual result. Pages that stay unused cost nothing, and a larger result is searched
# a second time.
_PAIRS_PER_ROW = 4


def nearest_neighbors(xy: Array, offsets: Array, *, k: int = 1, check: bool = True) -> Neighbors:
    """Each row's k nearest other rows in its frame. Ties go to the lowest row.

    xy [N, 2], offsets [F + 1] -> distance and index [N, k], inf and -1 where there is none.
    """
    with Operands(xy=xy) as operands:
        points = operands.take("xy", ("N", 2))
        frames = operands.offsets("offsets", offsets, "F")
        shape = (len(points), whole_number("k", k, 1, 2**20))
        distance, index = operands.empty(shape), operands.empty(shape, np.int64)
        operands.core.nearest_neighbors(points, frames, bool(check), distance, index)
        return Neighbors(distance=operands.answer(distance), index=operands.answer(index))


def _pairs_on_host(xy: NDArray, offsets: NDArray, radius: float, check: bool) -> NDArray:
    pairs = np.empty((_PAIRS_PER_ROW * len(xy), 2), np.int64)
    while (count := _core.close_pairs(xy, offsets, radius, check, pairs)) > len(pairs):
        pairs = np.empty((count, 2), np.int64)
    pairs.resize((count, 2), refcheck=False)
    return pairs


def close_pairs(xy: Array, offsets: Array, radius: float, *, check: bool = True) -> Array:
    """The pairs of rows in one frame that are strictly nearer than `radius`.

    xy [N, 2], offsets [F + 1] -> [M, 2], with i < j, sorted.
    """
    with Operands(xy=xy) as operands:
        points = operands.take("xy", ("N", 2))
        frames = operands.offsets("offsets", offsets, "F")
        find = _pairs_on_host if operands.core is _core else operands.core.close_pairs
        return operands.answer(find(points, frames, real_number("radius", radius), bool(check)))
