"""Samples the depth of static pixels, and fits the ground plane to their points by RANSAC.

Image coordinates `uv` are normalized to [0, 1], so that they index maps of any size.

Depth errors lie along the ray and are proportional to the depth. So the residual of a point is its
relative depth error, which is its height above the plane over its camera's height.
"""

from dataclasses import dataclass

import numpy as np

from ...data import Views
from ...kernels import backproject_points
from ...kernels.arrays import NDArray
from ..projection import MAD_TO_STD

_MASK_CELLS, _GRID_CELLS = 256, 48
# Depth bleeds past a box by this fraction of its height, plus this many pixels of the map.
_BLEED_FRACTION, _BLEED_PIXELS = 0.04, 2
# This fraction of a frame's least confident pixels, such as the sky and edges, is left out.
_LOW_CONFIDENCE_FRACTION = 0.3
# The ground in front of the feet is sampled at these offsets across and down, in box heights.
_PATCH = np.dstack(np.meshgrid(np.linspace(-0.4, 0.4, 9), np.linspace(0.02, 0.15, 5)))
_MIN_PATCH_PIXELS = 30

_HYPOTHESES, _REFINEMENTS = 128, 8
_MIN_POINTS, _MAX_POINTS = 30, 3000
_INLIER_THRESHOLD, _MIN_INLIER_THRESHOLD = 0.1, 0.01
_TUKEY_SCALE = 4.685 * MAD_TO_STD  # in median absolute residuals
# A plane that faces the camera more squarely is a wall, or is seen from overhead, where the bottom
# of a box is not the feet.
_MAX_PITCH = np.radians(75)
_MIN_INLIER_RATIO = 0.3  # of the points at people's feet
# Inliers over the points within twice the threshold. An arbitrary slice through a scene has 0.5.
_MIN_SHARPNESS = 0.65


def _nearest_pixels(maps: NDArray, uv: NDArray) -> NDArray:
    size = np.array(maps.shape[:0:-1])
    return np.asarray((uv.clip(0, 1) * size).astype(np.int64).clip(max=size - 1))


def sample_nearest(maps: NDArray, frame: NDArray, uv: NDArray) -> NDArray:
    """Reads `maps` [S, h, w] uninterpolated, since a blend across an edge is on no surface."""
    x, y = np.moveaxis(_nearest_pixels(maps, uv), -1, 0)
    return np.asarray(maps[frame, y, x])


@dataclass(frozen=True)
class DepthSamples:
    """G groups of P pixels. Each group is from one frame."""

    frame: NDArray  # [G, 1]
    uv: NDArray  # [G, P, 2]
    depth: NDArray  # [G, P], NaN where it is invalid

    def backproject(self, views: Views) -> NDArray:
        """[G, P, 3], in the world of `views`."""
        pixels = _nearest_pixels(views.depth, self.uv).reshape(-1, 2).astype(float)
        frame = np.broadcast_to(self.frame, self.depth.shape).ravel()
        cameras = views.intrinsics, views.extrinsics
        points = backproject_points(pixels, self.depth.ravel(), frame, *cameras, check=False)
        return np.asarray(points.reshape(*self.depth.shape, 3))


class StaticPixelSampler:
    """Samples a chunk's depth outside the people's boxes."""

    def __init__(self, views: Views, frame: NDArray, box: NDArray, size: tuple[int, int]) -> None:
        """`frame` [N] counts within the chunk, and `box` [N, 4] is in an image of `size`."""
        self._views, self._frame = views, frame[:, None]
        self._pixel_size = 1 / np.array(views.depth.shape[:0:-1])
        self._box_height = box[:, 3:] / size
        margin = _BLEED_FRACTION * self._box_height + _BLEED_PIXELS * self._pixel_size
        low, high = box[:, :2] / size - margin, (box[:, :2] + box[:, 2:]) / size + margin
        self._below_feet = np.column_stack([(low + high)[:, 0] / 2, high[:, 1] + 1 / _MASK_CELLS])

        # Each box adds ±1 at its corners, and the integral image fills it.
        corners = np.zeros((len(views), _MASK_CELLS + 1, _MASK_CELLS + 1), np.int16)
        left, top = np.floor(low.clip(0, 1) * _MASK_CELLS).astype(np.int64).T
        right, bottom = np.ceil(high.clip(0, 1) * _MASK_CELLS).astype(np.int64).T
        for y, x, sign in (
            (top, left, 1),
            (top, right, -1),
            (bottom, left, -1),
            (bottom, right, 1),
        ):
            np.add.at(corners, (frame, y, x), sign)
        self._is_static = corners.cumsum(1, np.int16).cumsum(2, np.int16)[:, :-1, :-1] == 0

    def _sample(self, frame: NDArray, uv: NDArray) -> DepthSamples:
        depth = sample_nearest(self._views.depth, frame, uv).astype(float)
        valid = sample_nearest(self._is_static, frame, uv) & (depth > 0) & (depth < np.inf)
        valid &= ((uv >= 0) & (uv < 1)).all(axis=-1)
        return DepthSamples(frame, uv, np.where(valid, depth, np.nan))

    def grid(self) -> DepthSamples:
        """The same regular grid in every frame, without its least confident pixels."""
        steps, count = (np.arange(_GRID_CELLS) + 0.5) / _GRID_CELLS, len(self._views)
        uv = np.dstack(np.meshgrid(steps, steps)).reshape(1, -1, 2).repeat(count, axis=0)
        samples = self._sample(np.arange(count)[:, None], uv)
        if self._views.confidence is not None:
            confidence = sample_nearest(self._views.confidence, samples.frame, uv)
            confidence = np.nan_to_num(confidence, posinf=0)
            threshold = np.quantile(confidence, _LOW_CONFIDENCE_FRACTION, axis=1, keepdims=True)
            samples.depth[confidence < threshold] = np.nan
        return samples

    def foot_patches(self) -> DepthSamples:
        """A patch of ground in front of each box. The foot point itself is on a depth edge."""
        patch_size = np.maximum(self._box_height, _MIN_PATCH_PIXELS * self._pixel_size)
        uv = self._below_feet[:, None] + patch_size[:, None] * _PATCH.reshape(-1, 2)
        return self._sample(self._frame, uv)


@dataclass(frozen=True)
class PointCloud:
    points: NDArray  # [P, 3]
    cameras: NDArray  # [P, 3], the centre of the camera that saw each point

    @classmethod
    def sample(cls, points: NDArray, cameras: NDArray, rng: np.random.Generator) -> "PointCloud":
        """A random subset of the finite `points` [G, P, 3], whose groups have `cameras` [G, 3]."""
        group, member = np.nonzero(np.isfinite(points).all(axis=2))
        subset = rng.choice(len(group), min(len(group), _MAX_POINTS), replace=False)
        return cls(points[group[subset], member[subset]], cameras[group[subset]])

    def inlier_ratio(
        self, normals: NDArray, offsets: NDArray, threshold: float = _INLIER_THRESHOLD
    ) -> NDArray:
        """[K], for the K planes normal · x = offset."""
        point_height = self.points @ normals.T - offsets
        camera_height = self.cameras @ normals.T - offsets
        return np.asarray((np.abs(point_height) < threshold * camera_height).mean(axis=0))


def _plane_axes(normal: NDArray, right: NDArray) -> NDArray:
    """[3, 3]: orthonormal rows, with z along `normal` and x as near to `right` as possible."""
    x = right - (right @ normal) * normal
    x /= np.linalg.norm(x)
    return np.array([x, np.cross(normal, x), normal])


def _faces_up(normals: NDArray, rotations: NDArray) -> NDArray:
    return np.asarray(np.median(-rotations[:, 1] @ normals.T, axis=0) > np.cos(_MAX_PITCH))


def _sample_planes(cloud: PointCloud, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The normals and offsets of planes through three random points, facing the camera."""
    triples = rng.integers(len(cloud.points), size=(3, _HYPOTHESES))
    a, b, c = cloud.points[triples]
    normals = np.cross(b - a, c - a)
    normals *= np.sign(np.vecdot(normals, cloud.cameras[triples[0]] - a))[:, None]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    return normals, np.vecdot(normals, a)


def _refine_plane(
    cloud: PointCloud, normal: NDArray, offset: float, right: NDArray
) -> tuple[NDArray, float]:
    """Iteratively reweighted least squares with Tukey's biweight, and a threshold that adapts."""
    threshold = _INLIER_THRESHOLD
    for _ in range(_REFINEMENTS):
        axes = _plane_axes(normal, right)
        points, cameras = (p @ axes.T - (0, 0, offset) for p in (cloud.points, cloud.cameras))
        inliers = np.abs(points[:, 2]) < threshold * cameras[:, 2]
        if inliers.sum() < _MIN_POINTS:
            break
        points, cameras = points[inliers], cameras[inliers]
        residual = points[:, 2] / cameras[:, 2]
        # Regress on where each ray meets the plane. The point's noisy xy would tilt the fit.
        to_plane = (points - cameras)[:, :2] / (1 - residual[:, None])
        distance = np.linalg.norm(to_plane, axis=1)
        # Points near the horizon would have all the leverage.
        weight = (1 - (residual / threshold) ** 2) / np.hypot(np.median(distance), distance)
        xy = cameras[:, :2] + to_plane
        centroid = xy.mean(axis=0)
        design = np.column_stack([xy - centroid, np.ones(len(xy))])
        *gradient, intercept = np.linalg.lstsq(design * weight[:, None], points[:, 2] * weight)[0]
        normal = np.r_[np.negative(gradient), 1] @ axes / np.hypot(1, np.hypot(*gradient))
        offset = float(normal @ (np.r_[centroid, offset + intercept] @ axes))
        cutoff = _TUKEY_SCALE * np.median(np.abs(residual))
        threshold = np.clip(cutoff, _MIN_INLIER_THRESHOLD, _INLIER_THRESHOLD)
    return normal, offset


def fit_ground_plane(
    scene: PointCloud, at_feet: PointCloud, rotations: NDArray, rng: np.random.Generator
) -> tuple[NDArray, float] | None:
    """The axes [3, 3] of a world with z up, as rows, and the ground's z there, if any fits.

    A street has more wall than ground, so points at people's feet count twice.
    """
    if min(len(scene.points), len(at_feet.points)) < _MIN_POINTS:
        return None
    hypotheses = zip(_sample_planes(scene, rng), _sample_planes(at_feet, rng), strict=True)
    normals, offsets = map(np.concatenate, hypotheses)
    votes = 2 * at_feet.inlier_ratio(normals, offsets) + scene.inlier_ratio(normals, offsets)
    votes *= _faces_up(normals, rotations)
    if not votes.any():
        return None
    both = PointCloud(np.r_[scene.points, at_feet.points], np.r_[scene.cameras, at_feet.cameras])
    right, best = rotations[len(rotations) // 2, 0], votes.argmax()
    normal, offset = _refine_plane(both, normals[best], offsets[best], right)

    plane = normal[None], np.array([offset])
    near_plane = scene.inlier_ratio(*plane, 2 * _INLIER_THRESHOLD)
    is_surface = scene.inlier_ratio(*plane) > _MIN_SHARPNESS * near_plane
    carries_people = at_feet.inlier_ratio(*plane) >= _MIN_INLIER_RATIO
    if not (is_surface & carries_people & _faces_up(normal, rotations)):
        return None
    return _plane_axes(normal, right), offset
