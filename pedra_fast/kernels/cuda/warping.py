import numpy as np

from ... import _core
from .. import programs
from ..arrays import Array
from .checking import Checks, Groups
from .library import cupy, launch, record

# As in csrc/cuda/dtw.cu.
_SHORT_PATH = 64
# Each warp that takes long pairs has a column of scratch. These bound the warps, and all columns.
_MOST_WARPS, _MOST_BORDER_BYTES = 4096, 1 << 28


def _paths(xy: Array, offsets: Array, checks: Checks) -> Groups:
    if isinstance(offsets, np.ndarray) and (offsets[1:] == offsets[:-1]).any():
        checks.refuse()
    checks.survey_coordinates(xy)
    return Groups(offsets, len(xy), checks)


def dtw(
    a: Array,
    a_offsets: Array,
    b: Array,
    b_offsets: Array,
    pairs: Array | None,
    check: bool,
    cost: Array,
) -> None:
    checks = Checks(check, _core.dtw, a, a_offsets, b, b_offsets, pairs, check, cost)
    first, second = _paths(a, a_offsets, checks), _paths(b, b_offsets, checks)
    if isinstance(pairs, np.ndarray):
        if ((pairs < 0) | (pairs >= (first.count, second.count))).any():
            checks.refuse()
        pairs = cupy.asarray(pairs)
    program = programs.dtw(a.itemsize)
    batch = record(a, first.record, b, second.record, pairs, cost.size)
    work = max(cost.size, first.count, second.count)
    launch(program, "warp_short", work, batch, checks.fault, cost, per_block=program.threads)
    checks.conclude()
    if (room := min(first.longest, second.longest)) > _SHORT_PATH:
        warps = min(cost.size, _MOST_WARPS, max(_MOST_BORDER_BYTES // (room * a.itemsize), 1))
        launch(program, "warp_long", warps, batch, room, cupy.empty(warps * room, a.dtype), cost)
