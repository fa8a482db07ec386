"""Launches back-projection and the fit of metric scale."""

import numpy as np

from ... import _core
from ...errors import InputError
from .. import programs
from ..arrays import Array
from .batches import InputChecks
from .library import cupy, launch, scratch

# float32 counts pixels exactly up to here.
_MAX_SIDE = 1 << 24
_MAX_PIXELS = 2**31 - 1
_VALUES_IN_RAYS = 12


def _rays(intrinsics: Array, extrinsics: Array | None, checks: InputChecks) -> Array:
    program, frames = programs.rays(intrinsics.itemsize), len(intrinsics)
    rays = scratch(frames, _VALUES_IN_RAYS * intrinsics.itemsize)
    arguments = intrinsics, extrinsics, frames, checks.fault, rays
    launch(program, "rays_of_frames", frames, *arguments, per_block=program.threads)
    return rays


def backproject(
    depth: Array,
    intrinsics: Array,
    extrinsics: Array | None,
    bypass_cache: bool,
    check: bool,
    points: Array,
) -> None:
    checks = InputChecks(
        check, _core.backproject, depth, intrinsics, extrinsics, False, check, points
    )
    frames, height, width = depth.shape
    if max(height, width) > _MAX_SIDE:
        checks.raise_error()
    if height * width > _MAX_PIXELS:
        raise InputError(f"depth: expected at most {_MAX_PIXELS} pixels in a frame on a GPU")
    rays = _rays(intrinsics, extrinsics, checks)
    checks.finish()
    program = programs.backproject(depth.itemsize)
    tiles = frames * -(-height * width // program.tile)
    launch(program, "backproject", tiles, depth, frames, height, width, rays, points)


def backproject_points(
    uv: Array,
    depth: Array,
    frame: Array,
    intrinsics: Array,
    extrinsics: Array | None,
    check: bool,
    points: Array,
) -> None:
    call = uv, depth, frame, intrinsics, extrinsics, check, points
    checks = InputChecks(check, _core.backproject_points, *call)
    frames, rows, program = len(intrinsics), len(depth), programs.backproject(uv.itemsize)
    if isinstance(frame, np.ndarray) and ((frame < 0) | (frame >= frames)).any():
        checks.raise_error()
    rays = _rays(intrinsics, extrinsics, checks)
    arguments = uv, depth, cupy.asarray(frame), rows, rays, frames, checks.fault, points
    launch(program, "backproject_points", rows, *arguments, per_block=program.tile)
    checks.finish()


def fit_scale(
    relative: Array,
    metric: Array,
    mask: Array | None,
    seed: int,
    hypotheses: int,
    tolerance: float,
    delta: float,
    scale: Array,
    inlier_ratio: Array,
) -> None:
    """One block takes each frame."""
    frames, pixels = relative.shape
    options = hypotheses, tolerance, delta
    if not 0 < tolerance < 1:
        no_frames = relative[:0], metric[:0], None
        InputChecks(
            False, _core.fit_scale, *no_frames, seed, *options, scale[:0], scale[:0]
        ).raise_error()
    valid = cupy.empty(frames * -(-pixels // 32), np.uint32)
    signed_seed = (seed + 2**63) % 2**64 - 2**63
    arguments = relative, metric, mask, frames, pixels, signed_seed, *options, valid
    program = programs.fit_scale(relative.itemsize)
    launch(program, "fit_scale", frames, *arguments, scale, inlier_ratio)
