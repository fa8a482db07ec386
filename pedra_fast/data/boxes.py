"""Geometry of boxes [..., 4], each as left, top, width and height. Pairs broadcast."""

import numpy as np

from .. import _core
from ..kernels.arrays import NDArray


def area(box: NDArray) -> NDArray:
    return np.asarray(box[..., 2] * box[..., 3])


def centre(box: NDArray) -> NDArray:
    return np.asarray(box[..., :2] + box[..., 2:] / 2)


def rounded(box: NDArray) -> NDArray:
    """So that a MOT file holds them exactly in a few digits."""
    return np.asarray(box.round(2).clip((-1e9, -1e9, 0.01, 0.01), 1e9))


def intersection_area(a: NDArray, b: NDArray) -> NDArray:
    far = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = np.maximum(far - np.maximum(a[..., :2], b[..., :2]), 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def iou(a: NDArray, b: NDArray) -> NDArray:
    intersection = intersection_area(a, b)
    return np.asarray(intersection / (area(a) + area(b) - intersection))


def edges_reached(box: NDArray, size: tuple[int, int], margin: NDArray) -> NDArray:
    """[N, 4]: whether each box is within `margin` of the image's left, top, right and bottom."""
    near, far = box[:, :2], box[:, :2] + box[:, 2:]
    return np.hstack([near <= margin, far >= np.subtract(size, margin)])


def nms(
    box: NDArray,
    score: NDArray,
    max_iou: float,
    max_containment: float,
    *,
    label: NDArray | None = None,
    offsets: NDArray | None = None,
) -> NDArray:
    """Whether each box survives greedy non-maximum suppression, within its label and within its
    frame, which `offsets` mark. Containment counts only between boxes of like height."""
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
