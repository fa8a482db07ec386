"""Launches the neighbour searches."""

import numpy as np

from ... import _core
from ...errors import InputError
from .. import programs
from ..arrays import Array
from .batches import SMALL_GRID, InputChecks, RaggedGroups, sort_groups
from .library import cupy, launch, pack_struct, scratch

# A batch with a larger frame is searched through a tree.
SMALL_FRAME = 2048
_MAX_ROWS = 2**31 - 1
_MAX_PAIRS = 1 << 28


class _Search:
    """Checks the points, and holds what csrc/cuda/search.h needs."""

    def __init__(self, xy: Array, offsets: Array, checks: InputChecks) -> None:
        if len(xy) > _MAX_ROWS:
            raise InputError(f"xy: expected at most {_MAX_ROWS} rows on a GPU; split the batch")
        checks.check_coordinates(xy)
        self._frames = RaggedGroups(offsets, len(xy), checks)
        checks.finish()
        self._tree: tuple[Array, Array, int] = (None, None, 0)
        if self._frames.longest > SMALL_FRAME:
            self._tree = self._build_tree(xy)
        points, nodes, levels = self._tree
        self.struct = pack_struct(self._frames.struct, xy, points, nodes, SMALL_FRAME, levels)

    def _build_tree(self, xy: Array) -> tuple[Array, Array, int]:
        program, frames = programs.tree(xy.itemsize), self._frames
        points = sort_groups(program, frames, (xy,), (SMALL_FRAME,))
        levels = max(((frames.longest - 1).bit_length() - 1) // programs.FAN_BITS, 1)
        sizes = [((frames.rows - 1) >> programs.FAN_BITS * (i + 1)) + 1 for i in range(levels)]
        nodes = scratch(sum(sizes), 4 * xy.itemsize + 8)
        for level, size in enumerate(sizes, start=1):
            blocks = min(-(-size // program.threads), SMALL_GRID)
            launch(program, "bound_level", blocks, points, SMALL_FRAME, frames.struct, level, nodes)
        return points, nodes, levels


def nearest_neighbors(
    xy: Array, offsets: Array, check: bool, distance: Array, index: Array
) -> None:
    checks = InputChecks(check, _core.nearest_neighbors, xy, offsets, check, distance, index)
    search, k = _Search(xy, offsets, checks), distance.shape[1]
    max_k = next(max_k for max_k in programs.NEIGHBOR_VARIANTS if k <= max_k or not max_k)
    program = programs.neighbors(xy.itemsize, max_k)
    arguments = search.struct, k, distance, index
    launch(program, "nearest_neighbors", len(xy), *arguments, per_block=program.threads)


def _squared_limit(radius: float, real: type[np.floating]) -> float:
    """The smallest squared distance whose root reaches `radius`, as in csrc/cpu/close_pairs.cpp."""
    with np.errstate(over="ignore", under="ignore"):
        rounded_radius = real(radius)
        limit = rounded_radius * rounded_radius
        while limit > 0 and np.sqrt(limit) >= rounded_radius:
            limit = np.nextafter(limit, real(0))
        while np.sqrt(limit) < rounded_radius:
            limit = np.nextafter(limit, real(np.inf))
    # CuPy flushes smaller float32 values to 0, and duplicates would no longer be close.
    return float(max(limit, np.finfo(real).tiny) if limit and real is np.float32 else limit)


def close_pairs(xy: Array, offsets: Array, radius: float, check: bool) -> Array:
    """Unlike the CPU's, this allocates the result."""
    no_pairs = np.empty((0, 2), np.int64)
    checks = InputChecks(check, _core.close_pairs, xy, offsets, radius, check, no_pairs)
    if not radius >= 0:
        checks.raise_error()
    search, program = _Search(xy, offsets, checks), programs.close_pairs(xy.itemsize)
    query = len(xy), search.struct, _squared_limit(radius, xy.dtype.type)
    total, counts = cupy.zeros(1, np.uint64), cupy.zeros(len(xy), np.int64)
    launch(program, "count_pairs", *query, _MAX_PAIRS, total, counts, per_block=program.threads)
    ends = cupy.cumsum(counts)
    pair_count = int(ends[-1:].get().sum())
    if pair_count > _MAX_PAIRS:
        raise InputError(
            f"radius: expected at most {_MAX_PAIRS} close pairs; "
            "use a smaller radius or fewer frames"
        )
    pairs = cupy.empty((pair_count, 2), np.int64)
    if pair_count:
        launch(program, "write_pairs", *query, ends, pairs, per_block=program.threads)
    return pairs
