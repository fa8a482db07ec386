"""Searches within frames. Frame f holds the rows offsets[f] to offsets[f + 1] of `xy`."""

import numpy as np

from .. import _core
from .arrays import Array, Operands, offsets_array, real_number, whole_number
from .results import Neighbors

# Room for the usual result. Pages that stay unused cost nothing, and a larger result is searched
# a second time.
_PAIRS_PER_ROW = 4


def nearest_neighbors(xy: Array, offsets: Array, *, k: int = 1, check: bool = True) -> Neighbors:
    """Each row's k nearest other rows in its frame. Ties go to the lowest row.

    xy [N, 2], offsets [F + 1] -> distance and index [N, k], inf and -1 where there is none.
    """
    operands = Operands(xy=xy)
    points = operands.take("xy", ("N", 2))
    frames = offsets_array("offsets", offsets, "F")
    shape = (len(points), whole_number("k", k, 1, 2**20))
    distance, index = np.empty(shape, operands.dtype), np.empty(shape, np.int64)
    _core.nearest_neighbors(points, frames, bool(check), distance, index)
    return Neighbors(distance=operands.answer(distance), index=operands.answer(index))


def close_pairs(xy: Array, offsets: Array, radius: float, *, check: bool = True) -> Array:
    """The pairs of rows in one frame that are strictly nearer than `radius`.

    xy [N, 2], offsets [F + 1] -> [M, 2], with i < j, sorted.
    """
    operands = Operands(xy=xy)
    points = operands.take("xy", ("N", 2))
    search = (points, offsets_array("offsets", offsets, "F"), real_number("radius", radius))
    pairs = np.empty((_PAIRS_PER_ROW * len(points), 2), np.int64)
    while (count := _core.close_pairs(*search, bool(check), pairs)) > len(pairs):
        pairs = np.empty((count, 2), np.int64)
    pairs.resize((count, 2), refcheck=False)
    return operands.answer(pairs)
