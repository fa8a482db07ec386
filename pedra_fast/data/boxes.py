"""Geometry of boxes [..., 4], each as left, top, width and height. Pairs broadcast."""

import numpy as np

from .. import _core
from ..kernels.arrays import NDArray


def area(box: NDArray) -> NDArray:
    return np.asarray(box[..., 2] * box[..., 3])


def centre(box: NDArray) -> NDArray:
    return np.asarray(box[..., :2] + box[..., 2:] / 2)


def round_boxes(box: NDArray) -> NDArray:
    """Rounds to 0.01 px, so that a MOT file stores the boxes exactly in a few digits."""
    return np.asarray(box.round(2).clip((-1e9, -1e9, 0.01, 0.01), 1e9))


def intersection_area(a: NDArray, b: NDArray) -> NDArray:
    bottom_right = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = np.maximum(bottom_right - np.maximum(a[..., :2], b[..., :2]), 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def iou(a: NDArray, b: NDArray) -> NDArray:
    intersection = intersection_area(a, b)
    return np.asarray(intersection / (area(a) + area(b) - intersection))


def edges_reached(box: NDArray, size: tuple[int, int], margin: NDArray) -> NDArray:
    """[N, 4]: whether each box is within `margin` of the image's left, top, right and bottom edge.
    """
    top_left, bottom_right = box[:, :2], box[:, :2] + box[:, 2:]
    return np.hstack([top_left <= margin, bottom_right >= np.subtract(size, margin)])


def nms(
    box: NDArray,
    score: NDArray,
    max_iou: float,
    max_containment: float,
    *,
    label: NDArray | None = None,
    offsets: NDArray | None = None,
) -> NDArray:
    """Greedy non-maximum suppression: a mask of the boxes to keep.

    It runs per `label`, and per frame as marked by `offsets`. `max_containment` applies only
    between boxes of similar height.
    """
    keep = np.empty(len(box), np.uint8)
    _core.suppress_duplicates(
        np.ascontiguousarray(box, float),
        np.ascontiguousarray(score, float),
        np.zeros(len(box), np.int64) if label is None else label.astype(np.int64),
        np.array([0, len(box)]) if offsets is None else offsets,
        max_iou,
        max_containment,
        keep,
    )
    return keep.view(bool)
