"""Synthetic images for INT8 calibration and for testing a graph, so that no data is needed.

They follow the dead leaves model: opaque shapes with power-law sizes, piled on each other. That
gives the edges and the scale invariance of photographs.
"""

import cv2
import numpy as np

from ...kernels.arrays import NDArray

_LEAVES, _SUPERSAMPLING = 3000, 2
_WALKERS, _WALKER_ASPECT = 5, 0.38


def dead_leaves(seed: int, size: tuple[int, int]) -> NDArray:
    """An RGB image of that width and height, whose grain, contrast and saturation follow `seed`."""
    rng, extent = np.random.default_rng(seed), np.multiply(size, _SUPERSAMPLING)
    smallest, largest = rng.uniform(3, 10), extent.min() / 3
    radius = np.sort(rng.uniform(largest**-2, smallest**-2, _LEAVES)) ** -0.5
    half_axes = radius[:, None] * np.exp(rng.normal(0, 0.6, (_LEAVES, 1)) * (1, -1))
    luminance = rng.normal(115, rng.uniform(40, 90), (_LEAVES, 1))
    colours = (luminance + rng.normal(0, rng.uniform(5, 60), (_LEAVES, 3))).clip(0, 255)
    centres = rng.uniform(0, extent, (_LEAVES, 2))

    image = np.full((extent[1], extent[0], 3), 128, np.uint8)
    for centre, half, colour in zip(centres, half_axes, colours.tolist(), strict=True):
        if rng.random() < 0.5:
            cv2.ellipse(image, (centre, 2 * half, rng.uniform(0, 180)), colour, cv2.FILLED)
        else:
            corners = np.rint([centre - half, centre + half]).astype(int).tolist()
            cv2.rectangle(image, *corners, colour, cv2.FILLED)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _draw_walker(image: NDArray, foot: NDArray, height: float, rng: np.random.Generator) -> None:
    def limb(colour: NDArray, width: float, *joints: tuple[float, float]) -> None:
        points = np.rint(foot + np.multiply(joints, (height, -height))).astype(np.int32)
        thickness = max(round(width * height), 1)
        cv2.polylines(image, [points], False, colour.tolist(), thickness, cv2.LINE_AA)

    trousers, coat = rng.uniform(10, 70, 3), rng.uniform(20, 160, 3)
    skin, stride = np.multiply((230, 180, 150), rng.uniform(0.4, 1)), rng.uniform(0.05, 0.16)
    for side in (-1, 1):
        limb(
            trousers, 0.085, (0.04 * side, 0.5), (0.7 * stride * side, 0.27), (stride * side, 0.04)
        )
        limb(0.8 * coat, 0.06, (0.1 * side, 0.79), (0.15 * side, 0.63), (0.14 * side, 0.5))
        limb(skin, 0.045, (0.14 * side, 0.47), (0.14 * side, 0.45))
    limb(coat, 0.2, (0, 0.74), (0, 0.56))
    limb(0.4 * trousers, 0.11, (0, 0.945), (0, 0.94))
    limb(skin, 0.085, (0, 0.92), (0, 0.88))


def walkers_with_boxes(seed: int, size: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """Stick figures on faint leaves, and their boxes [N, 4] as left, top, width and height."""
    rng, boxes = np.random.default_rng(seed), []
    image = cv2.GaussianBlur(dead_leaves(seed, size) // 4 + 130, (0, 0), 3)
    for x in np.linspace(0.12, 0.88, _WALKERS):
        foot = np.multiply(size, (x, rng.uniform(0.5, 0.95)))
        height = size[1] * rng.uniform(0.2, 0.45)
        _draw_walker(image, foot, height, rng)
        extent = np.multiply(height, (_WALKER_ASPECT, 1))
        boxes.append(np.r_[foot - extent * (0.5, 1), extent])
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 1)), np.array(boxes)


def walkers(seed: int, size: tuple[int, int]) -> NDArray:
    """An image in which a detector has confident detections."""
    return walkers_with_boxes(seed, size)[0]
