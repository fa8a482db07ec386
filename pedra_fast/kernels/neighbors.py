"""Neighbour searches within frames. Frame f holds the rows offsets[f] to offsets[f + 1] of `xy`.

The CPU uses SIMD brute force for frames of up to 512 points and k up to 8, and otherwise a k-d
tree. A GPU uses brute force through shared memory, or a tree along a Z-order curve if any frame has
over 2,048 points.
"""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .arrays import Array, NDArray, Operands, checked_float, checked_int

# Capacity for a typical result. Unused pages cost nothing; a larger result is searched twice.
_PAIRS_PER_ROW = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Neighbors:
    """The result of `nearest_neighbors`."""

    distance: Array  # [N, k], nearest first; inf where there is none
    index: Array  # [N, k], rows of xy; -1 where there is none


def nearest_neighbors(xy: Array, offsets: Array, *, k: int = 1, check: bool = True) -> Neighbors:
    """Each row's k nearest other rows in its frame. Ties go to the lowest row.

    xy [N, 2], offsets [F + 1] -> distance and index [N, k], inf and -1 where there is none.
    """
    with Operands(xy=xy) as operands:
        points = operands.take("xy", ("N", 2))
        frames = operands.offsets("offsets", offsets, "F")
        shape = (len(points), checked_int("k", k, 1, 2**20))
        distance, index = operands.empty(shape), operands.empty(shape, np.int64)
        operands.core.nearest_neighbors(points, frames, bool(check), distance, index)
        return Neighbors(distance=operands.export(distance), index=operands.export(index))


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
        return operands.export(find(points, frames, checked_float("radius", radius), bool(check)))
