"""Kernels on depth maps: back-projection to world points, and the fit of metric scale.

Cameras are OpenCV's: x right, y down, z forward, extrinsics camera-from-world, and the centre of
the first pixel at (0, 0).
"""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .arrays import Array, Operands, checked_float, checked_int, on_gpu, require_shape

# A larger `out` would only evict everything else from the cache, so it gets streaming stores.
_BYPASS_CACHE_BYTES = 16 << 20


def _checked_out(out: Array, shape: tuple[int, ...], operands: Operands) -> Array:
    target = operands.memory.view("out", out)
    require_shape("out", target, shape)
    wanted = np.dtype(operands.dtype).name
    # Lists and half-precision tensors become copies, and the result would be lost in those.
    actual = str(getattr(out, "dtype", target.dtype)).rpartition(".")[2]
    if not (hasattr(out, "__dlpack__") or on_gpu(out)) or actual != wanted:
        raise InputError(f"out: expected a {wanted} array, got {type(out).__name__} of {actual}")
    return target


def backproject(
    depth: Array,
    intrinsics: Array,
    extrinsics: Array | None = None,
    *,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """The world point of every pixel: R^-1 (depth K^-1 [u, v, 1] - t). NaN depth gives NaN.

    depth [B, H, W], intrinsics [B, 3, 3], extrinsics [B, 3, 4] -> [B, H, W, 3], in `out` if given.
    """
    with Operands(depth=depth, intrinsics=intrinsics, extrinsics=extrinsics) as operands:
        z = operands.take("depth", ("B", "H", "W"))
        k = operands.take("intrinsics", (len(z), 3, 3))
        pose = operands.take_optional("extrinsics", (len(z), 3, 4))
        shape = (*z.shape, 3)

        target = None if out is None else _checked_out(out, shape, operands)
        if target is not None and operands.memory.can_write_into(target, z):
            large = target.nbytes > _BYPASS_CACHE_BYTES
            operands.core.backproject(z, k, pose, large, bool(check), target)
            return out
        points = operands.empty(shape)
        operands.core.backproject(z, k, pose, False, bool(check), points)
        if target is None:
            return operands.export(points)
        target[...] = points
        return out


def backproject_points(
    uv: Array,
    depth: Array,
    frame: Array,
    intrinsics: Array,
    extrinsics: Array | None = None,
    *,
    check: bool = True,
) -> Array:
    """The world points of single pixels, each seen by the camera of its `frame`.

    uv [N, 2], depth [N], frame [N], intrinsics [B, 3, 3], extrinsics [B, 3, 4] -> [N, 3].
    """
    with Operands(uv=uv, depth=depth, intrinsics=intrinsics, extrinsics=extrinsics) as operands:
        pixels = operands.take("uv", ("N", 2))
        k = operands.take("intrinsics", ("B", 3, 3))
        points = operands.empty((len(pixels), 3))
        operands.core.backproject_points(
            pixels,
            operands.take("depth", (len(pixels),)),
            operands.indices("frame", frame, (len(pixels),)),
            k,
            operands.take_optional("extrinsics", (len(k), 3, 4)),
            bool(check),
            points,
        )
        return operands.export(points)


@dataclass(frozen=True, kw_only=True, eq=False)
class ScaleFit:
    """The result of `fit_scale`."""

    scale: Array  # [B]
    inlier_ratio: Array  # [B], inliers / valid pixels


def fit_scale(
    relative: Array,
    metric: Array,
    *,
    mask: Array | None = None,
    seed: int = 0,
    hypotheses: int = 64,
    tolerance: float = 0.1,
    delta: float | None = None,
    check: bool = True,
) -> ScaleFit:
    """For each frame, the s that minimises sum huber(s * relative - metric) over the inliers.

    relative, metric and mask are [B, ...]. Pixels that are NaN, infinite, not positive or false in
    `mask` are skipped, whatever `check` is; a frame with none left gets NaN. A pixel is an inlier
    if |s * relative - metric| < tolerance * metric.

    1. RANSAC samples up to 2,048 valid pixels evenly, and tries the ratios of `hypotheses` of them.
    2. The winner moves to its inliers' median ratio, as the largest consensus is often off-centre.
    3. The Huber loss is minimised over all of the frame's inliers to that scale.

    `delta` is Huber's threshold, in metres; by default it is 1.345 robust standard deviations of
    the residuals.
    """
    with Operands(relative=relative, metric=metric) as operands:
        source = operands.take("relative")
        if source.ndim < 2:
            raise InputError(
                f"relative: expected shape [B, ...] with at least two axes, "
                f"got {list(source.shape)}; for one frame, pass relative[None]"
            )
        flat = (len(source), math.prod(source.shape[1:]))
        valid_mask = None
        if mask is not None:
            valid_mask = operands.memory.view("mask", mask)
            require_shape("mask", valid_mask, source.shape)
            valid_mask = operands.memory.dense(valid_mask, np.bool_).view(np.uint8)
        if delta is not None and not checked_float("delta", delta) > 0:
            raise InputError(f"delta: expected a positive length or None, got {delta}")

        scale, inlier_ratio = (operands.empty((len(source),)) for _ in range(2))
        operands.core.fit_scale(
            source.reshape(flat),
            operands.take("metric", source.shape),
            valid_mask,
            checked_int("seed", seed, -(2**63), 2**64 - 1) % 2**64,
            checked_int("hypotheses", hypotheses, 1, 2**16),
            checked_float("tolerance", tolerance),
            0.0 if delta is None else float(delta),
            scale,
            inlier_ratio,
        )
        return ScaleFit(scale=operands.export(scale), inlier_ratio=operands.export(inlier_ratio))
