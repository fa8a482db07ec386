"""Cameras as reconstructions write them. The centre of the first pixel is at (0, 0)."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import NDArray


def resize_intrinsics(intrinsics: NDArray, zoom: NDArray) -> NDArray:
    """The intrinsics [S, 3, 3] after the images' width and height are multiplied by `zoom` [2]."""
    result = intrinsics.astype(float)
    result[:, :2] *= zoom[:, None]
    result[:, :2, 2] += (zoom - 1) / 2
    return result


def invert_poses(poses: NDArray) -> NDArray:
    """[R | t] -> [R^T | -R^T t], for poses [S, 3, 4]."""
    inverse_rotation = poses[..., :3].mT
    return np.dstack([inverse_rotation, -inverse_rotation @ poses[..., 3:]])


def decode_vggt_poses(
    pose_enc: NDArray, canvas: Sequence[int], size: Sequence[int]
) -> tuple[NDArray, NDArray] | None:
    """Intrinsics and extrinsics for maps of `size` in the middle of VGGT's `canvas`, or None.

    Each row is a translation, a quaternion xyzw of any length, and the vertical and the horizontal
    field of view of the canvas, in radians.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    translation, quaternion, fov = np.split(pose_enc.astype(float), [3, 7], axis=1)
    if not (((fov > 0) & (fov < np.pi)).all() and quaternion.any(axis=1).all()):
        return None
    intrinsics = np.tile(np.eye(3), (len(translation), 1, 1))
    intrinsics[:, [0, 1], [0, 1]] = np.divide(canvas, 2 * np.tan(fov[:, ::-1] / 2))
    # VGGT's own decoder gives size / 2, which is half a pixel off the centre for OpenCV.
    intrinsics[:, :2, 2] = np.subtract(size, 1) / 2
    return intrinsics, np.dstack([Rotation.from_quat(quaternion).as_matrix(), translation])
