"""Picks the pixels of a chunk whose depth can be trusted: those that show no person.

A place is (x, y) in shares of the picture, so that maps of any size can be read at it.
"""

from dataclasses import dataclass

import numpy as np

from ...data import Views
from ...kernels import backproject_points
from ...kernels.arrays import NDArray

_MASK_CELLS, _GRID_CELLS = 256, 48
# Depth bleeds past a box by this share of its height, and by so many pixels of the map.
_BLEED_SHARE, _BLEED_PIXELS = 0.04, 2
# The least confident of a frame's pixels, such as the sky and edges, are left out.
_DOUBTED_SHARE = 0.3
# The ground before a foot is read at these steps across and down, in heights of the box.
_PATCH = np.dstack(np.meshgrid(np.linspace(-0.4, 0.4, 9), np.linspace(0.02, 0.15, 5)))
_LEAST_PATCH_PIXELS = 30


def read_at(maps: NDArray, frame: NDArray, places: NDArray) -> NDArray:
    """The nearest pixels of `maps` [S, h, w], since a blend across an edge is on no surface."""
    x, y = np.moveaxis(_cells(maps, places), -1, 0)
    return np.asarray(maps[frame, y, x])


def _cells(maps: NDArray, places: NDArray) -> NDArray:
    size = np.array(maps.shape[:0:-1])
    return np.asarray((places.clip(0, 1) * size).astype(np.int64).clip(max=size - 1))


@dataclass(frozen=True)
class Samples:
    """Groups of pixels, each group from one frame."""

    frame: NDArray  # [G, 1]
    places: NDArray  # [G, P, 2]
    depth: NDArray  # [G, P], NaN where it is not to be used

    def points(self, views: Views) -> NDArray:
        """[G, P, 3], in the world of `views`."""
        uv = _cells(views.depth, self.places).reshape(-1, 2).astype(float)
        frame = np.broadcast_to(self.frame, self.depth.shape).ravel()
        cameras = views.intrinsics, views.extrinsics
        points = backproject_points(uv, self.depth.ravel(), frame, *cameras, check=False)
        return np.asarray(points.reshape(*self.depth.shape, 3))


class StaticPixels:
    def __init__(self, views: Views, frame: NDArray, box: NDArray, size: tuple[int, int]) -> None:
        """`frame` counts within the chunk, and `box` is in pixels of a picture of `size`."""
        self._views, self._frame, self._size = views, frame[:, None], size
        self._pixel = 1 / np.array(views.depth.shape[:0:-1])
        self._tall = box[:, 3:] / size
        margin = _BLEED_SHARE * self._tall + _BLEED_PIXELS * self._pixel
        near, far = box[:, :2] / size - margin, (box[:, :2] + box[:, 2:]) / size + margin
        self._before_feet = np.column_stack([(near + far)[:, 0] / 2, far[:, 1] + 1 / _MASK_CELLS])

        # Each box adds to its corners, and running sums fill it.
        corners = np.zeros((len(views), _MASK_CELLS + 1, _MASK_CELLS + 1), np.int16)
        left, top = np.floor(near.clip(0, 1) * _MASK_CELLS).astype(np.int64).T
        right, bottom = np.ceil(far.clip(0, 1) * _MASK_CELLS).astype(np.int64).T
        for y, x, sign in (
            (top, left, 1),
            (top, right, -1),
            (bottom, left, -1),
            (bottom, right, 1),
        ):
            np.add.at(corners, (frame, y, x), sign)
        self._free = corners.cumsum(1, np.int16).cumsum(2, np.int16)[:, :-1, :-1] == 0

    def _samples(self, frame: NDArray, places: NDArray) -> Samples:
        depth = read_at(self._views.depth, frame, places).astype(float)
        usable = read_at(self._free, frame, places) & (depth > 0) & (depth < np.inf)
        usable &= ((places >= 0) & (places < 1)).all(axis=-1)
        return Samples(frame, places, np.where(usable, depth, np.nan))

    def grid(self) -> Samples:
        """The same places in every frame, where they are confident."""
        steps, count = (np.arange(_GRID_CELLS) + 0.5) / _GRID_CELLS, len(self._views)
        places = np.dstack(np.meshgrid(steps, steps)).reshape(1, -1, 2).repeat(count, axis=0)
        samples = self._samples(np.arange(count)[:, None], places)
        if self._views.confidence is not None:
            sure = np.nan_to_num(read_at(self._views.confidence, samples.frame, places), posinf=0)
            doubted = np.quantile(sure, _DOUBTED_SHARE, axis=1, keepdims=True)
            samples.depth[sure < doubted] = np.nan
        return samples

    def before_feet(self) -> Samples:
        """A patch of ground for each box. The foot's own pixel blends person and ground."""
        reach = np.maximum(self._tall, _LEAST_PATCH_PIXELS * self._pixel)
        places = self._before_feet[:, None] + reach[:, None] * _PATCH.reshape(-1, 2)
        return self._samples(self._frame, places)
