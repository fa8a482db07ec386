"""From pixels and depth to world points.

Cameras are OpenCV's: x right, y down, z forward, extrinsics camera-from-world, and the centre of
the first pixel at (0, 0).
"""

import numpy as np

from .. import _core
from ..errors import InputError
from .arrays import Array, Host, Operands, indices, require_shape, to_host

# An `out` beyond this would only push everything else out of the cache.
_BYPASS_CACHE_BYTES = 16 << 20


def _checked_out(out: Array, shape: tuple[int, ...], operands: Operands) -> Host:
    target = to_host("out", out)
    require_shape("out", target, shape)
    wanted = np.dtype(operands.dtype).name
    # Lists and half-precision tensors become copies, and the result would be lost in those.
    found = str(getattr(out, "dtype", target.dtype)).rpartition(".")[2]
    if not hasattr(out, "__dlpack__") or found != wanted:
        raise InputError(f"out: expected a {wanted} array, got {type(out).__name__} of {found}")
    if not target.flags.writeable:
        raise InputError("out: expected a writable array, got a read-only one")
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
    operands = Operands(depth=depth, intrinsics=intrinsics, extrinsics=extrinsics)
    z = operands.take("depth", ("B", "H", "W"))
    k = operands.take("intrinsics", (len(z), 3, 3))
    pose = operands.take_optional("extrinsics", (len(z), 3, 4))
    shape = (*z.shape, 3)

    target = None if out is None else _checked_out(out, shape, operands)
    if target is not None and target.flags.carray and not np.may_share_memory(target, z):
        _core.backproject(z, k, pose, target.nbytes > _BYPASS_CACHE_BYTES, bool(check), target)
        return out
    points = np.empty(shape, operands.dtype)
    _core.backproject(z, k, pose, False, bool(check), points)
    if target is None:
        return operands.answer(points)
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
    operands = Operands(uv=uv, depth=depth, intrinsics=intrinsics, extrinsics=extrinsics)
    pixels = operands.take("uv", ("N", 2))
    k = operands.take("intrinsics", ("B", 3, 3))
    points = np.empty((len(pixels), 3), operands.dtype)
    _core.backproject_points(
        pixels,
        operands.take("depth", (len(pixels),)),
        indices("frame", frame, (len(pixels),)),
        k,
        operands.take_optional("extrinsics", (len(k), 3, 4)),
        bool(check),
        points,
    )
    return operands.answer(points)
