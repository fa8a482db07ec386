"""Cameras as reconstructions write them. The centre of the first pixel is at (0, 0)."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import NDArray


def resized(intrinsics: NDArray, zoom: NDArray) -> NDArray:
    """[S, 3, 3], for the same pictures at `zoom` times their width and height."""
    result = intrinsics.astype(float)
    result[:, :2] *= zoom[:, None]
    result[:, :2, 2] += (zoom - 1) / 2
    return result


def inverted(poses: NDArray) -> NDArray:
    """[S, 3, 4]"""
    turned = poses[..., :3].mT
    return np.dstack([turned, -turned @ poses[..., 3:]])


def decoded_poses(
    pose_enc: NDArray, canvas: Sequence[int], size: Sequence[int]
) -> tuple[NDArray, NDArray] | None:
    """Intrinsics and extrinsics for maps of `size` in the middle of VGGT's `canvas`, or None.

    Each row is a translation, a quaternion xyzw of any length, and the vertical and the horizontal
    field of view of the canvas, in radians.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    shift, turn, angles = np.split(pose_enc.astype(float), [3, 7], axis=1)
    if not (((angles > 0) & (angles < np.pi)).all() and turn.any(axis=1).all()):
        return None
    intrinsics = np.tile(np.eye(3), (len(shift), 1, 1))
    intrinsics[:, [0, 1], [0, 1]] = np.divide(canvas, 2 * np.tan(angles[:, ::-1] / 2))
    # VGGT's own decoder gives size / 2, which is half a pixel off the centre for OpenCV.
    intrinsics[:, :2, 2] = np.subtract(size, 1) / 2
    return intrinsics, np.dstack([Rotation.from_quat(turn).as_matrix(), shift])
