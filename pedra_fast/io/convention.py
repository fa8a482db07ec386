"""Tells camera-from-world poses from their inverses, which many tools write."""

import numpy as np

from ..kernels import backproject_points
from ..kernels.arrays import Host

_CELLS, _TOLERANCE = 40, 0.05
_CLEAR_LEAD, _LEAST_IN_VIEW = 0.15, 0.2


def _agreement(depths: Host, intrinsics: Host, extrinsics: Host) -> float:
    """Of the first map's pixels that the second shows, the share whose depth it bears out."""
    size = np.array(depths.shape[:0:-1])
    steps = (np.arange(_CELLS) + 0.5) / _CELLS
    uv = np.floor(np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * size)
    depth = depths[0, uv[:, 1].astype(int), uv[:, 0].astype(int)]
    known = (depth > 0) & (depth < 1e12)
    frame = np.zeros(known.sum(), np.int64)
    points = backproject_points(uv[known], depth[known], frame, intrinsics, extrinsics)
    seen = (points @ extrinsics[1, :, :3].T + extrinsics[1, :, 3]) @ intrinsics[1].T
    seen = seen[seen[:, 2] > 1e-12]
    pixels = np.rint(seen[:, :2] / seen[:, 2:])
    inside = ((pixels >= 0) & (pixels < size)).all(axis=1)
    x, y = pixels[inside].astype(int).T
    agrees = np.abs(depths[1, y, x] - seen[inside, 2]) < _TOLERANCE * seen[inside, 2]
    return float(agrees.sum() / max(inside.sum(), _LEAST_IN_VIEW * _CELLS**2))


def are_inverted(depths: Host, intrinsics: Host, extrinsics: Host) -> bool:
    """Of two frames. Where the camera hardly moves, neither reading is better, or does harm."""
    turned = extrinsics[..., :3].mT
    inverses = np.dstack([turned, -turned @ extrinsics[..., 3:]])
    given, inverted = (_agreement(depths, intrinsics, poses) for poses in (extrinsics, inverses))
    return inverted > given + _CLEAR_LEAD
