"""The kernels as `@njit` functions. Numba has no keyword-only parameters, but pass the options by
name all the same."""

from typing import Any

import numpy as np
from numba import njit

from ..errors import InputError
from ..kernels.arrays import Array
from . import core, results
from .arrays import (
    address,
    dense,
    output_array,
    path_offsets,
    real_type,
    row_offsets,
    scalar_if_single,
    shaped_costs,
    type_code,
)
from .core import ANY, CompiledInputError, require_success

_MAX_NEIGHBORS, _PAIRS_PER_ROW = 1 << 20, 4


@njit(nogil=True)
def backproject(
    depth: Array, intrinsics: Array, extrinsics: Array = None, out: Array = None, check: bool = True
) -> Array:
    """`out` must be contiguous."""
    real = real_type((depth, intrinsics, extrinsics))
    z = dense("depth", depth, (ANY, ANY, ANY), real)
    k = dense("intrinsics", intrinsics, (len(z), 3, 3), real)
    pose = dense("extrinsics", extrinsics, (len(z), 3, 4), real)
    frames, height, huber_delta = z.shape
    points = output_array(out, (frames, height, huber_delta, 3), real)
    overlapping = -z.nbytes < address(z) - address(points) < points.nbytes
    source = z.copy() if overlapping else z
    require_success(
        core.backproject(
            (type_code(z), source, frames, height, huber_delta, k, pose, 0, check, points)
        )
    )
    return points


@njit(nogil=True)
def backproject_points(
    uv: Array,
    depth: Array,
    frame: Array,
    intrinsics: Array,
    extrinsics: Array = None,
    check: bool = True,
) -> Array:
    real = real_type((uv, depth, intrinsics, extrinsics))
    pixels, k = dense("uv", uv, (ANY, 2), real), dense("intrinsics", intrinsics, (ANY, 3, 3), real)
    z = dense("depth", depth, (len(uv),), real)
    frame_index = dense("frame", frame, (len(uv),), np.int64)
    pose = dense("extrinsics", extrinsics, (len(k), 3, 4), real)
    points = np.empty((len(z), 3), real)
    call = type_code(z), pixels, z, frame_index, len(z), k, pose, len(k), check, points
    require_success(core.backproject_points(call))
    return points


@njit(nogil=True)
def fit_scale(
    relative: Array,
    metric: Array,
    mask: Array = None,
    seed: int = 0,
    hypotheses: int = 64,
    tolerance: float = 0.1,
    delta: float | None = None,
    check: bool = True,
) -> Any:
    real, shape = real_type((relative, metric)), relative.shape
    if relative.ndim < 2:
        raise InputError("relative: expected shape [B, ...] with at least two axes")
    huber_delta = 0.0
    if delta is not None:
        huber_delta = delta
        if not delta > 0:
            raise InputError("delta: expected a positive length or None")
    r, m = dense("relative", relative, shape, real), dense("metric", metric, shape, real)
    valid_mask = dense("mask", mask, shape, np.bool_)
    frames = len(r)
    pixels = r.size // max(len(r), 1)
    scale, ratio = np.empty(frames, real), np.empty(frames, real)
    call = (
        type_code(r),
        r,
        m,
        valid_mask,
        frames,
        pixels,
        seed,
        hypotheses,
        tolerance,
        huber_delta,
        scale,
        ratio,
    )
    require_success(core.fit_scale(call))
    return results.scale_fit((scale, ratio))


@njit(nogil=True)
def nearest_neighbors(xy: Array, offsets: Array, k: int = 1, check: bool = True) -> Any:
    real = real_type((xy,))
    points, frames = dense("xy", xy, (ANY, 2), real), dense("offsets", offsets, (ANY,), np.int64)
    if not 1 <= k <= _MAX_NEIGHBORS:
        raise CompiledInputError("k: expected 1 to ", _MAX_NEIGHBORS, ", got ", k)
    distance, index = np.empty((len(xy), k), real), np.empty((len(xy), k), np.int64)
    call = type_code(points), points, len(xy), frames, len(frames) - 1, k, check, distance, index
    require_success(core.nearest_neighbors(call))
    return results.neighbors((distance, index))


@njit(nogil=True)
def close_pairs(xy: Array, offsets: Array, radius: float, check: bool = True) -> Array:
    points = dense("xy", xy, (ANY, 2), real_type((xy,)))
    frames = dense("offsets", offsets, (ANY,), np.int64)
    count = np.array([_PAIRS_PER_ROW * len(xy)])
    while True:
        pairs = np.empty((count[0], 2), np.int64)
        search = type_code(points), points, len(xy), frames, len(frames) - 1, radius, check
        require_success(core.close_pairs(search + (len(pairs), pairs, count)))  # noqa: RUF005
        if count[0] <= len(pairs):
            return pairs[: count[0]]


@njit(nogil=True)
def emd(
    a: Array,
    b: Array,
    a_offsets: Array = None,
    b_offsets: Array = None,
    a_weights: Array = None,
    b_weights: Array = None,
    normalize: bool = False,
    check: bool = True,
) -> Array:
    real = real_type((a, b, a_weights, b_weights))
    x, y = dense("a", a, a.shape, real), dense("b", b, b.shape, real)
    u = dense("a_weights", a_weights, a.shape, real)
    v = dense("b_weights", b_weights, b.shape, real)
    x_rows, y_rows = row_offsets("a_offsets", a, a_offsets), row_offsets("b_offsets", b, b_offsets)
    # Each is a pedra_samples.
    first = np.array([address(x), address(u), x.size, address(x_rows), len(x_rows) - 1])
    second = np.array([address(y), address(v), y.size, address(y_rows), len(y_rows) - 1])
    distance, kept_alive = np.empty(max(len(x_rows) - 1, 0), real), (x, y, u, v, x_rows, y_rows)
    require_success(core.emd((type_code(x), first, second, normalize, check, distance, kept_alive)))
    return scalar_if_single(distance, (a, b, a_offsets, b_offsets))


@njit(nogil=True)
def dtw(
    a: Array,
    b: Array,
    a_offsets: Array = None,
    b_offsets: Array = None,
    pairs: Array = None,
    check: bool = True,
) -> Array:
    real = real_type((a, b))
    x, y = dense("a", a, (ANY, 2), real), dense("b", b, (ANY, 2), real)
    x_paths = path_offsets("a_offsets", a, a_offsets)
    y_paths = path_offsets("b_offsets", b, b_offsets)
    # Each is a pedra_paths.
    first = np.array([address(x), len(x), address(x_paths), len(x_paths) - 1])
    second = np.array([address(y), len(y), address(y_paths), len(y_paths) - 1])
    listed = dense("pairs", pairs, (ANY, 2), np.int64)
    shape = max(len(x_paths) - 1, 0), max(len(y_paths) - 1, 0)
    cost = np.empty(shape[0] * shape[1] if pairs is None else len(pairs), real)
    call = type_code(x), first, second, listed, len(cost), check, cost, (x, y, x_paths, y_paths)
    require_success(core.dtw(call))
    return shaped_costs(cost, shape, a_offsets, b_offsets, pairs)


@njit(nogil=True)
def smooth_tracks(
    t: Array, xy: Array, offsets: Array, tau: float = 0.25, check: bool = True
) -> Any:
    real = real_type((t, xy))
    times, points = dense("t", t, (ANY,), real), dense("xy", xy, (len(t), 2), real)
    tracks = dense("offsets", offsets, (ANY,), np.int64)
    fields = np.empty_like(points), np.empty_like(points), np.empty_like(points)
    call = type_code(times), times, points, len(t), tracks, len(tracks) - 1, tau, check
    require_success(core.smooth_tracks(call + fields))
    return results.smooth_tracks(fields)
