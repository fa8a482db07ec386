"""Camera matrices from reconstructions: conversions, and checks of the poses against the depth.

Cameras are OpenCV's, with the centre of the first pixel at (0, 0).
"""

from collections.abc import Sequence

import numpy as np

from ..data import Views
from ..kernels import backproject_points
from ..kernels.arrays import NDArray

_GRID_SIDE, _DEPTH_TOLERANCE = 64, 0.05
_INLIER_MARGIN, _MIN_IN_VIEW = 0.15, 0.2
_TRANSLATION_SCALES = (0.001, 0.01, 0.1, 0.3, 0.5, 2, 3, 10, 100, 1000)
# (odds, gain): a scale is better if it wins `odds` inliers for each one that it loses, and its net
# gain is this fraction of all pixels. Noise flips many pixels, so low odds need a larger gain.
_ODDS_AND_GAINS = (8, 0.008), (1.8, 0.02), (1.35, 0.025)
# Two frames' depth may differ in scale by this factor even under correct poses.
_MAX_SCALE_DRIFT = 1.1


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
    # VGGT's decoder gives size / 2, which is half a pixel off the centre for OpenCV.
    intrinsics[:, :2, 2] = np.subtract(size, 1) / 2
    return intrinsics, np.dstack([Rotation.from_quat(quaternion).as_matrix(), translation])


def is_valid_depth(depth: NDArray) -> NDArray:
    return np.asarray((depth > 0) & (depth < np.inf))


def _depth_ratios(pair: Views, extrinsics: NDArray) -> NDArray:
    """Reprojects a grid of the first view's pixels into the second view, and returns observed /
    reprojected depth: NaN out of view, and 0 where the second view has no depth."""
    size = np.array(pair.depth.shape[:0:-1])
    steps = (np.arange(_GRID_SIDE) + 0.5) / _GRID_SIDE
    uv = np.floor(np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * size)
    depth = pair.depth[0, uv[:, 1].astype(int), uv[:, 0].astype(int)]
    valid = (depth > 0) & (depth < 1e12)
    frame = np.zeros(valid.sum(), np.int64)
    points = backproject_points(uv[valid], depth[valid], frame, pair.intrinsics, extrinsics)
    projected = (points @ extrinsics[1, :, :3].T + extrinsics[1, :, 3]) @ pair.intrinsics[1].T
    pixels = np.rint(projected[:, :2] / projected[:, 2:].clip(1e-12))
    inside = (projected[:, 2] > 1e-12) & ((pixels >= 0) & (pixels < size)).all(axis=1)
    x, y = pixels[inside].astype(int).T
    observed, ratios = pair.depth[1, y, x], np.full(len(projected), np.nan)
    ratios[inside] = (
        np.where((observed > 0) & (observed < 1e12), observed, 0) / projected[inside, 2]
    )
    return ratios


def _inlier_ratio(pair: Views, extrinsics: NDArray) -> float:
    """The fraction of the co-visible pixels whose reprojected depth matches the second view's."""
    ratios = _depth_ratios(pair, extrinsics)
    in_view = max(np.isfinite(ratios).sum(), _MIN_IN_VIEW * _GRID_SIDE**2)
    return float((np.abs(ratios - 1) < _DEPTH_TOLERANCE).sum() / in_view)


def poses_are_inverted(pair: Views) -> bool:
    """Whether two views' depth is clearly more consistent under the inverse poses.

    For a nearly static camera the test cannot tell, and the direction does not matter.
    """
    as_given, as_inverted = (
        _inlier_ratio(pair, e) for e in (pair.extrinsics, invert_poses(pair.extrinsics))
    )
    return as_inverted > as_given + _INLIER_MARGIN


def _visible_and_inliers(pairs: Sequence[Views], factor: float) -> tuple[NDArray, NDArray]:
    """Masks of the co-visible pixels and of the inliers, with translations times `factor`."""
    scaled = []
    for pair in pairs:
        ratios = _depth_ratios(pair, pair.extrinsics * (1, 1, 1, factor))
        near = ratios[(ratios > 1 / _MAX_SCALE_DRIFT) & (ratios < _MAX_SCALE_DRIFT)]
        scaled.append(ratios / (np.median(near) if len(near) else 1))
    ratios = np.concatenate(scaled)
    return ratios > 0, np.abs(ratios - 1) < _DEPTH_TOLERANCE


def better_translation_scale(pairs: Sequence[Views]) -> float | None:
    """A factor on the translations that fits the pairs' depth clearly better, or None.

    It reveals poses and depth in different units. A ground plane fits any motion along it, so only
    the pixels on which two scales disagree count.
    """
    visible, inliers = _visible_and_inliers(pairs, 1)
    candidates = []
    for factor in _TRANSLATION_SCALES:
        scaled_visible, scaled_inliers = _visible_and_inliers(pairs, factor)
        # Translations that are far too long leave nothing in view.
        both = scaled_visible & (visible | (visible.sum() < _MIN_IN_VIEW**2 * scaled_visible.sum()))
        won = (both & scaled_inliers & ~inliers).sum()
        lost = (both & inliers & ~scaled_inliers).sum()
        gain = (won - lost) / len(visible)
        if any(won > odds * lost and gain > min_gain for odds, min_gain in _ODDS_AND_GAINS):
            candidates.append((gain, factor))
    return max(candidates)[1] if candidates else None
