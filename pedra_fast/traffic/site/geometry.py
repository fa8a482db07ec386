"""Boxes, headings and trajectories in the image plane.

Plane coordinates are pixels divided by the image's width, so that angles and lengths are isotropic.
Records hold normalized coordinates instead, in which both axes run from 0 to 1. Boxes are xyxy. An
actor's size, sqrt(box area), is the unit of distance that perspective does not change.
"""

from typing import Any, NamedTuple

import numpy as np

from ...data.boxes import area, intersection_area, iou
from ...kernels.arrays import NDArray
from ..records.scenario import VEHICLES

# A vehicle's footprint is centred above its nearest wheel, so its foot point is higher in its box.
_VEHICLE_FOOT_FRACTION = 0.75


def image_extent(size: tuple[int, int]) -> NDArray:
    """(1, height / width): the factors from normalized to plane coordinates."""
    return np.array([1, size[1] / size[0]])


def box_sides(box: NDArray) -> NDArray:
    """[..., 2]: width and height."""
    return np.asarray(box[..., 2:] - box[..., :2])


def xywh_to_xyxy(box: NDArray) -> NDArray:
    """Converts the detector's and the tracker's boxes [N, 4]."""
    return np.asarray(np.c_[box[:, :2], box[:, :2] + box[:, 2:]])


def xyxy_to_xywh(box: NDArray) -> NDArray:
    return np.concatenate([box[..., :2], box_sides(box)], axis=-1)


def expand_box(box: NDArray, fraction: float) -> NDArray:
    """Pads each side by a fraction of the box's width or height."""
    return np.asarray(box + fraction * (box - box[..., [2, 3, 0, 1]]))


def box_size(box: NDArray) -> NDArray:
    """sqrt(area)."""
    return np.asarray(np.sqrt((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])))


def box_centre(box: NDArray) -> NDArray:
    return np.asarray((box[..., :2] + box[..., 2:]) / 2)


def foot_fraction(kind: str | None) -> float:
    """How far down its box a class touches the ground. An unknown class counts as a vehicle."""
    return _VEHICLE_FOOT_FRACTION if kind is None or kind in VEHICLES else 1.0


def foot_point(box: NDArray, fraction: Any) -> NDArray:
    """The ground contact point: horizontally centred, and `fraction` of the way down the box."""
    y = box[..., 1] + fraction * (box[..., 3] - box[..., 1])
    return np.stack([(box[..., 0] + box[..., 2]) / 2, y], axis=-1)


def covered_fraction(box: NDArray, cover: NDArray) -> NDArray:
    """intersection(box, cover) / area(box)."""
    xywh = xyxy_to_xywh(box)
    return np.asarray(intersection_area(xywh, xyxy_to_xywh(cover)) / area(xywh))


def box_iou(a: NDArray, b: NDArray) -> NDArray:
    return iou(xyxy_to_xywh(a), xyxy_to_xywh(b))


def vector_norm(vector: NDArray) -> NDArray:
    return np.asarray(np.hypot(vector[..., 0], vector[..., 1]))


def heading_degrees(vector: NDArray) -> NDArray:
    """0 is right and 90 is up, so that a left turn is positive."""
    return np.asarray(np.degrees(np.arctan2(-vector[..., 1], vector[..., 0])))


def angle_difference(first: Any, second: Any) -> NDArray:
    """second − first, wrapped to [−180, 180)."""
    return np.asarray((second - first + 180) % 360 - 180)


def true_runs(mask: NDArray) -> NDArray:
    """[S, 2]: the first and the last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return np.asarray(edges.reshape(-1, 2) - (0, 1))


def first_interval(mask: NDArray, time: NDArray, seconds: float) -> tuple[float, float] | None:
    """The start and end of the first run of True that lasts at least `seconds`."""
    if not mask.any():
        return None
    spans = time[true_runs(mask)]
    long = spans[spans[:, 1] - spans[:, 0] >= seconds - 1e-6]
    return (float(long[0, 0]), float(long[0, 1])) if len(long) else None


class Trajectory(NamedTuple):
    """An actor's foot points over time. Distances along it are in the actor's sizes."""

    time: NDArray  # [R]
    foot: NDArray  # [R, 2]
    size: NDArray  # [R]

    def since(self, seconds: float) -> "Trajectory":
        return Trajectory(*(column[self.time >= seconds] for column in self))

    @property
    def travel(self) -> float:
        """The largest displacement from the start. Log scale change counts as motion in depth."""
        shift = vector_norm(self.foot - self.foot[0]) / self.size[0]
        return float((shift + np.abs(np.log(self.size / self.size[0]))).max())

    def _chords(self, length: float) -> tuple[NDArray, NDArray]:
        """The chords [R, 2] of `length` that arrive at and leave each point. NaN near the ends."""
        steps = self.foot - self.foot[:, None]
        is_far, rows = vector_norm(steps) >= length * self.size[:, None], np.arange(len(self.time))
        earlier, later = np.tril(is_far), np.triu(is_far)
        arriving = -steps[rows, rows[-1] - earlier[:, ::-1].argmax(axis=1)]
        leaving = steps[rows, later.argmax(axis=1)]
        arriving[~earlier.any(axis=1)], leaving[~later.any(axis=1)] = np.nan, np.nan
        return arriving, leaving

    def directions(self, length: float, velocity: NDArray | None) -> NDArray:
        """[R, 2]: the unit direction of the arriving chord, or of `velocity` where there is
        none."""
        arriving = self._chords(length)[0]
        if velocity is not None:
            arriving[np.isnan(arriving[:, 0])] = velocity
        return np.asarray(arriving / vector_norm(arriving)[:, None])

    def reversal(self, length: float, angle: float, velocity: NDArray | None) -> float | None:
        """When the heading first changes by over `angle` degrees between two chords."""
        chords = self.directions(length, velocity), self._chords(length)[1]
        has_turned = np.abs(angle_difference(*map(heading_degrees, chords))) > angle
        return float(self.time[has_turned.argmax()]) if has_turned.any() else None
