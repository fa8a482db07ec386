"""Geometry in the picture. Inside this package its width is 1 and pixels are square, so that angles
and lengths are as seen. Boxes are left, top, right and bottom."""

from typing import Any

import numpy as np

from ..kernels.arrays import NDArray
from .records.scenario import VEHICLES

# A vehicle stands around a point that is higher in its box than its nearest wheel.
_VEHICLE_FOOT = 0.75


def extent_of(size: tuple[int, int]) -> NDArray:
    """What shares of the picture's width and height are multiplied by."""
    return np.array([1, size[1] / size[0]])


def sides_of(box: NDArray) -> NDArray:
    return np.asarray(box[..., 2:] - box[..., :2])


def corners_of(box: NDArray) -> NDArray:
    """From [N, 4] as the detector and the tracker have them: left, top, width and height."""
    return np.asarray(np.c_[box[:, :2], box[:, :2] + box[:, 2:]])


def grown(box: NDArray, share: float) -> NDArray:
    """On each side, by a share of its width or height."""
    return np.asarray(box + share * (box - box[..., [2, 3, 0, 1]]))


def _area(box: NDArray) -> NDArray:
    return np.asarray((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]))


def size_of(box: NDArray) -> NDArray:
    """The side of a square with its area. Distances in these are free of perspective."""
    return np.asarray(np.sqrt(_area(box)))


def centre_of(box: NDArray) -> NDArray:
    return np.asarray((box[..., :2] + box[..., 2:]) / 2)


def foot_share(kind: str | None) -> float:
    return _VEHICLE_FOOT if kind is None or kind in VEHICLES else 1.0


def foot_of(box: NDArray, share: Any) -> NDArray:
    """`share` is how far down the box it is."""
    down = box[..., 1] + share * (box[..., 3] - box[..., 1])
    return np.stack([(box[..., 0] + box[..., 2]) / 2, down], axis=-1)


def _shared(a: NDArray, b: NDArray) -> NDArray:
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0))


def covered_share(box: NDArray, cover: NDArray) -> NDArray:
    return np.asarray(_shared(box, cover) / _area(box))


def overlap_of(a: NDArray, b: NDArray) -> NDArray:
    """Intersection over union."""
    shared = _shared(a, b)
    return np.asarray(shared / (_area(a) + _area(b) - shared))


def length_of(vector: NDArray) -> NDArray:
    return np.asarray(np.hypot(vector[..., 0], vector[..., 1]))


def heading_of(vector: NDArray) -> NDArray:
    """Degrees: 0 is right, and 90 is up. So from above, a turn to the left is positive."""
    return np.asarray(np.degrees(np.arctan2(-vector[..., 1], vector[..., 0])))


def turn_between(first: Any, second: Any) -> NDArray:
    """From -180 to 180."""
    return np.asarray((second - first + 180) % 360 - 180)


def spells_of(mask: NDArray) -> NDArray:
    """[S, 2]: the first and the last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return np.asarray(edges.reshape(-1, 2) - (0, 1))


def first_spell(mask: NDArray, time: NDArray, seconds: float) -> tuple[float, float] | None:
    """When `mask` first holds for so long."""
    if not mask.any():
        return None
    spans = time[spells_of(mask)]
    long = spans[spans[:, 1] - spans[:, 0] >= seconds - 1e-6]
    return (float(long[0, 0]), float(long[0, 1])) if len(long) else None
