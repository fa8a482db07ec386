"""Cameras, the corners that they see, and the errors and slopes of that projection.

A corner lies on the ray through its first sighting, so its one unknown is its nearness, the
reciprocal of its depth there. That stays finite for the far corners of a camera that only turns.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.arrays import NDArray

# Each camera's unknowns: a small turn, its centre, and its log focal length.
TURN, CENTRE, FOCAL, UNKNOWNS = [0, 1, 2], [3, 4, 5], [6], 7
_NEAREST_DEPTH = 0.1


@dataclass(frozen=True)
class Cameras:
    rotation: NDArray  # [K, 3, 3], camera-from-world
    centre: NDArray  # [K, 3]
    focal: NDArray  # [K], pixels

    def __getitem__(self, which: NDArray | slice) -> Self:
        return type(self)(self.rotation[which], self.centre[which], self.focal[which])

    @property
    def turn(self) -> float:
        """About the widest angle between two of their views, in radians."""
        axes = self.rotation[:, 2]
        return float(2 * np.linalg.norm(axes - axes.mean(axis=0), axis=1).max())

    def moved(self, step: NDArray) -> Self:
        """Turns and moves that explain a shift of the picture go as 1 / f, and so does the step."""
        turned = Rotation.from_rotvec(step[:, TURN]).as_matrix() @ self.rotation
        focal = self.focal / (1 - step[:, 6].clip(-1, 0.7))
        return type(self)(turned, self.centre + step[:, CENTRE], focal)


@dataclass(frozen=True)
class Bundle:
    """Corners, and their later sightings, sorted by camera. Pixels count from the centre."""

    anchor: NDArray  # [P], the camera that saw each corner first
    first_pixel: NDArray  # [P, 2]
    corner: NDArray  # [N]
    camera: NDArray  # [N]
    pixel: NDArray  # [N, 2]
    # [N]: errors add up along a track, so they grow with the root of its age.
    slack: NDArray

    @cached_property
    def count(self) -> NDArray:
        return np.bincount(self.corner, minlength=len(self.anchor))

    def sightings(self, keep: NDArray) -> Self:
        columns = ("corner", "camera", "pixel", "slack")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def first_rays(self, cameras: Cameras) -> NDArray:
        """[P, 3], in each anchor's own axes."""
        focal = cameras.focal[self.anchor, None]
        return np.column_stack([self.first_pixel / focal, np.ones(len(focal))])

    def per_corner(self, error: NDArray) -> NDArray:
        """The root mean square of each corner's errors [2, N], as after one second."""
        squares = (error**2).sum(axis=0) / self.slack**2
        total = np.bincount(self.corner, squares, len(self.anchor))
        return np.asarray(np.sqrt(total / np.maximum(self.count, 1)))


def _turned(rotation: NDArray, vectors: NDArray) -> NDArray:
    return np.asarray(np.einsum("nij,nj->ni", rotation, vectors))


class Projection:
    """Of each sighting, by `cameras`, with the corners hanging on `anchors`."""

    def __init__(
        self, bundle: Bundle, anchors: Cameras, cameras: Cameras, nearness: NDArray
    ) -> None:
        self._bundle, self._nearness = bundle, nearness[bundle.corner]
        back = anchors.rotation.swapaxes(1, 2)[bundle.anchor]
        self._rays, self._axes = _turned(back, bundle.first_rays(anchors)), back[:, :, 2]
        self._rotation, self._focal = cameras.rotation[bundle.camera], cameras.focal[bundle.camera]
        self._base = anchors.centre[bundle.anchor][bundle.corner] - cameras.centre[bundle.camera]
        way = self._rays[bundle.corner] + self._nearness[:, None] * self._base
        seen = _turned(self._rotation, way).T
        self._depth = np.maximum(seen[2], _NEAREST_DEPTH)
        self._xy = seen[:2] / self._depth
        self.error = self._xy * self._focal - bundle.pixel.T

    @cached_property
    def _by_way(self) -> NDArray:
        """[3, 2, N]: the slope of the pixel by the way to the corner, in the world's axes."""
        rows = self._rotation.transpose(2, 1, 0)
        return np.asarray((rows[:, :2] - self._xy * rows[:, 2:]) * (self._focal / self._depth))

    @cached_property
    def by_camera(self) -> NDArray:
        """[7, 2, N]."""
        x, y = self._xy
        turn = np.array([[-x * y, -1 - y * y], [1 + x * x, x * y], [-y, x]]) * self._focal
        return np.concatenate([turn, -self._nearness * self._by_way, [self._xy * self._focal]])

    def by_anchor(self, anchors: Cameras) -> NDArray:
        """[7, 2, N]."""
        bundle, axes = self._bundle, anchors.rotation[self._bundle.anchor]
        ways = np.concatenate(
            [np.cross(self._rays[:, None], axes), [*(self._axes - self._rays)[:, None]]], 1
        )
        slopes = np.einsum("nui,icn->ucn", ways[bundle.corner], self._by_way)
        return np.concatenate([slopes[:3], -self.by_camera[CENTRE], slopes[3:]])

    @property
    def by_nearness(self) -> NDArray:
        """[2, N]."""
        return np.asarray((self._by_way * self._base.T[:, None]).sum(axis=0))
