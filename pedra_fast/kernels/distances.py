"""The earth mover's distance between samples, and dynamic time warping between paths."""

import numpy as np

from ..errors import InputError
from .arrays import Array, Operands


def _row_offsets(operands: Operands, name: str, values: Array, offsets: Array | None) -> Array:
    if offsets is not None and values.ndim != 1:
        raise InputError(
            f"{name}: expected shape [N] with {name}_offsets, got {list(values.shape)}"
        )
    if values.ndim not in (1, 2):
        raise InputError(f"{name}: expected shape [N] or [B, N], got {list(values.shape)}")
    if offsets is not None:
        return operands.offsets(f"{name}_offsets", offsets, "B")
    rows = len(values) if values.ndim == 2 else 1
    return np.arange(rows + 1, dtype=np.int64) * int(values.shape[-1])


def emd(
    a: Array,
    b: Array,
    *,
    a_offsets: Array | None = None,
    b_offsets: Array | None = None,
    a_weights: Array | None = None,
    b_weights: Array | None = None,
    normalize: bool = False,
    check: bool = True,
) -> Array:
    """The exact 1-D Wasserstein distance: the integral of |F_a - F_b|.

    Each side is one sample [N], rows [B, N], or flat values with offsets [B + 1]. One sample `b`
    serves every row of `a`. The result is a scalar for two samples, and otherwise [B]. Weights
    have their values' shape, and need not sum to 1. `normalize` divides by the population standard
    deviation of `b`, and gives NaN where that is 0.
    """
    with Operands(a=a, b=b, a_weights=a_weights, b_weights=b_weights) as operands:
        first, second = operands.take("a"), operands.take("b")
        first_rows = _row_offsets(operands, "a", first, a_offsets)
        second_rows = _row_offsets(operands, "b", second, b_offsets)
        distance = operands.empty((len(first_rows) - 1,))
        operands.core.emd(
            first,
            operands.take_optional("a_weights", first.shape),
            first_rows,
            second,
            operands.take_optional("b_weights", second.shape),
            second_rows,
            bool(normalize),
            bool(check),
            distance,
        )
        scalar = first.ndim == second.ndim == 1 and a_offsets is None and b_offsets is None
        return operands.export(distance.reshape(()) if scalar else distance)


def _path_offsets(operands: Operands, name: str, xy: Array, offsets: Array | None) -> Array:
    if offsets is None:
        return np.array([0, len(xy)], np.int64)
    return operands.offsets(f"{name}_offsets", offsets, name.upper())


def _listed_pairs(operands: Operands, pairs: Array) -> Array:
    if isinstance(pairs, list | tuple) and not pairs:
        return np.empty((0, 2), np.int64)
    return operands.indices("pairs", pairs, ("P", 2))


def dtw(
    a: Array,
    b: Array,
    *,
    a_offsets: Array | None = None,
    b_offsets: Array | None = None,
    pairs: Array | None = None,
    check: bool = True,
) -> Array:
    """Dynamic time warping: the least sum of Euclidean distances, by steps (1, 0), (0, 1), (1, 1).

    a [N, 2] and b [M, 2] are each one path, or several with offsets [A + 1] and [B + 1]. The result
    is a scalar for two single paths, and otherwise [A, B]. With `pairs` [P, 2], each a path of `a`
    and one of `b`, it is [P]. The cost is not divided by any length.

    On the CPU, pairs of similar length share a SIMD vector. If both paths have over 128 points,
    vectors run along the antidiagonals of tiles, and threads share the tiles of a single pair. On
    a GPU a thread takes each pair, or a warp if both paths have over 64 points.
    """
    with Operands(a=a, b=b) as operands:
        first, second = operands.take("a", ("N", 2)), operands.take("b", ("M", 2))
        first_paths = _path_offsets(operands, "a", first, a_offsets)
        second_paths = _path_offsets(operands, "b", second, b_offsets)
        shape: tuple[int, ...] = ()
        if pairs is not None:
            pairs = _listed_pairs(operands, pairs)
            shape = (len(pairs),)
        elif a_offsets is not None or b_offsets is not None:
            shape = (len(first_paths) - 1, len(second_paths) - 1)
        cost = operands.empty(shape)
        operands.core.dtw(first, first_paths, second, second_paths, pairs, bool(check), cost)
        return operands.export(cost)
