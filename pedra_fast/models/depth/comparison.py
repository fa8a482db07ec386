"""Tells whether an export or an engine still gives its source's answer."""

import numpy as np

from ...kernels.arrays import NDArray
from ..runtimes.base import NamedArrays

# Of each output: the mean gap, as a share of the source's mean size.
HALF_PRECISION_TOLERANCE = 0.03
_BLOTCHES_ACROSS = 12
# A picture with less spread than this is blank, and could hide a fault.
_LEAST_CONTRAST = 0.03


def blotches(count: int, size: tuple[int, int]) -> NDArray:
    """Fixed pictures [count, 3, height, width], from 0 to 1."""
    shape = count, 3, _BLOTCHES_ACROSS, _BLOTCHES_ACROSS
    colours = np.random.default_rng(0).random(shape, np.float32)
    columns, rows = (np.arange(side) * _BLOTCHES_ACROSS // side for side in size)
    return np.ascontiguousarray(colours[:, :, rows[:, None], columns])


def probes(first: NamedArrays) -> NamedArrays:
    """A picture and a shifted copy: two answers that must differ, from views that do overlap."""
    picture = first["pixels"]
    height, width = picture.shape[2:]
    if picture.std(axis=(2, 3)).max() < _LEAST_CONTRAST:
        picture = blotches(1, (width, height))
    return {"pixels": np.concatenate([picture, np.roll(picture, width // 8, axis=3)])}


def disagreement(
    answer: NamedArrays, expected: NamedArrays, tolerance: float = HALF_PRECISION_TOLERANCE
) -> str | None:
    for name, source in expected.items():
        if not np.isfinite(answer[name]).all():
            return "gives NaN"
        size = max(np.abs(source).mean(), np.finfo(np.float32).tiny)
        if not (gap := float(np.abs(answer[name] - source).mean()) / float(size)) <= tolerance:
            return f"differs from the source model by {100 * gap:.2g}% in {name}"
    return None
