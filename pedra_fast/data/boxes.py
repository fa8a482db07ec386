"""Geometry of boxes [..., 4], each as left, top, width and height. Pairs broadcast."""

import numpy as np

from ..kernels.arrays import Host


def area(box: Host) -> Host:
    return np.asarray(box[..., 2] * box[..., 3])


def centre(box: Host) -> Host:
    return np.asarray(box[..., :2] + box[..., 2:] / 2)


def shared_area(a: Host, b: Host) -> Host:
    far = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = np.maximum(far - np.maximum(a[..., :2], b[..., :2]), 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def iou(a: Host, b: Host) -> Host:
    shared = shared_area(a, b)
    return np.asarray(shared / (area(a) + area(b) - shared))


def edges_reached(box: Host, size: tuple[int, int], margin: Host) -> Host:
    """[N, 4]: whether each box is within `margin` of the image's left, top, right and bottom."""
    near, far = box[:, :2], box[:, :2] + box[:, 2:]
    return np.hstack([near <= margin, far >= np.subtract(size, margin)])
