"""Finds the ground among static points.

Depth errs along the ray, by a share of itself. That share is a point's height above the plane over
its camera's, and every residual here is one.
"""

from dataclasses import dataclass

import numpy as np

from ...kernels.arrays import NDArray
from ..placement import SPREAD_PER_DEVIATION

_HYPOTHESES, _REFITS = 128, 8
_MOST_POINTS, _FEWEST_POINTS = 3000, 30
_TOLERANCE, _LEAST_TOLERANCE = 0.1, 0.01
# Tukey's constant, for a median absolute residual.
_TUKEY = 4.685 * SPREAD_PER_DEVIATION
# A plane that faces the camera more squarely than this is a wall, or is seen from overhead, where
# the bottom of a box is no foot.
_STEEPEST_VIEW = np.radians(75)
_LEAST_SUPPORT = 0.3
# Of the points within twice the tolerance, a mere slice through a scene has half within it.
_LEAST_SHARPNESS = 0.65


@dataclass(frozen=True)
class Cloud:
    points: NDArray  # [P, 3]
    cameras: NDArray  # [P, 3], where each was seen from

    @classmethod
    def of(cls, points: NDArray, cameras: NDArray, rng: np.random.Generator) -> "Cloud":
        """Some of the known ones among `points` [G, P, 3], with a camera for each group."""
        group, member = np.nonzero(np.isfinite(points).all(axis=2))
        some = rng.choice(len(group), min(len(group), _MOST_POINTS), replace=False)
        return cls(points[group[some], member[some]], cameras[group[some]])

    def support(self, normals: NDArray, offsets: NDArray, tolerance: float = _TOLERANCE) -> NDArray:
        """The share of the points that lie on each plane."""
        above, eye = self.points @ normals.T - offsets, self.cameras @ normals.T - offsets
        return np.asarray((np.abs(above) < tolerance * eye).mean(axis=0))


def _axes(normal: NDArray, right: NDArray) -> NDArray:
    across = right - (right @ normal) * normal
    across /= np.linalg.norm(across)
    return np.array([across, np.cross(normal, across), normal])


def _faces_up(normals: NDArray, rotations: NDArray) -> NDArray:
    return np.asarray(np.median(-rotations[:, 1] @ normals.T, axis=0) > np.cos(_STEEPEST_VIEW))


def _hypotheses(cloud: Cloud, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    picks = rng.integers(len(cloud.points), size=(3, _HYPOTHESES))
    a, b, c = cloud.points[picks]
    normals = np.cross(b - a, c - a)
    normals *= np.sign(np.vecdot(normals, cloud.cameras[picks[0]] - a))[:, None]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    return normals, np.vecdot(normals, a)


def _refitted(
    cloud: Cloud, normal: NDArray, offset: float, right: NDArray
) -> tuple[NDArray, float]:
    tolerance = _TOLERANCE
    for _ in range(_REFITS):
        axes = _axes(normal, right)
        points, cameras = (p @ axes.T - (0, 0, offset) for p in (cloud.points, cloud.cameras))
        near = np.abs(points[:, 2]) < tolerance * cameras[:, 2]
        if near.sum() < _FEWEST_POINTS:
            break
        points, cameras = points[near], cameras[near]
        residual = points[:, 2] / cameras[:, 2]
        # Where each ray meets the plane is free of its noise, which would otherwise tilt the fit.
        reach = (points - cameras)[:, :2] / (1 - residual[:, None])
        distance = np.linalg.norm(reach, axis=1)
        # Points near the horizon would have all the leverage.
        weight = (1 - (residual / tolerance) ** 2) / np.hypot(np.median(distance), distance)
        ground = cameras[:, :2] + reach
        middle = ground.mean(axis=0)
        terms = np.column_stack([ground - middle, np.ones(len(ground))])
        *slopes, lift = np.linalg.lstsq(terms * weight[:, None], points[:, 2] * weight)[0]
        normal = np.r_[np.negative(slopes), 1] @ axes / np.hypot(1, np.hypot(*slopes))
        offset = float(normal @ (np.r_[middle, offset + lift] @ axes))
        tolerance = np.clip(_TUKEY * np.median(np.abs(residual)), _LEAST_TOLERANCE, _TOLERANCE)
    return normal, offset


def fit_ground(
    scene: Cloud, underfoot: Cloud, rotations: NDArray, rng: np.random.Generator
) -> tuple[NDArray, float] | None:
    """The axes of a world with z up, as rows, and the ground's z there. In a street, walls are
    larger than the ground, so the plane must above all be the one that people stand on."""
    if min(len(scene.points), len(underfoot.points)) < _FEWEST_POINTS:
        return None
    drawn = zip(_hypotheses(scene, rng), _hypotheses(underfoot, rng), strict=True)
    normals, offsets = map(np.concatenate, drawn)
    votes = 2 * underfoot.support(normals, offsets) + scene.support(normals, offsets)
    votes *= _faces_up(normals, rotations)
    if not votes.any():
        return None
    both = Cloud(np.r_[scene.points, underfoot.points], np.r_[scene.cameras, underfoot.cameras])
    right = rotations[len(rotations) // 2, 0]
    normal, offset = _refitted(both, normals[votes.argmax()], offsets[votes.argmax()], right)
    plane = normal[None], np.array([offset])
    is_surface = scene.support(*plane) > _LEAST_SHARPNESS * scene.support(*plane, 2 * _TOLERANCE)
    if not (
        is_surface & (underfoot.support(*plane) >= _LEAST_SUPPORT) & _faces_up(normal, rotations)
    ):
        return None
    return _axes(normal, right), offset
