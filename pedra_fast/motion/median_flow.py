"""A Median Flow tracker: moves each box by the median Lucas-Kanade flow of points on its torso.

Boxes are [N, 4], as left, top, width and height. Only their position is tracked, not their size.
"""

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import NDArray

with needs_extra("onnx"):
    import cv2

# A box is tracked on the pyramid level where it is one to two times this tall, so that the window
# covers a part of the body and little background.
_WORKING_HEIGHT = 32
_PYRAMID_LEVELS = 6
_LUCAS_KANADE = {
    "winSize": (8, 8),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}
_MAX_FORWARD_BACKWARD_ERROR = 1.0  # pixels, on that level
_MIN_INLIER_RATIO = 0.3
# A patch matches its template while their mean absolute difference is under a noise floor, in grey
# levels, plus a multiple of the template's standard deviation.
_NOISE_FLOOR, _MAX_RELATIVE_CHANGE = 8.0, 0.7


def _grid(x: NDArray, y: NDArray) -> NDArray:
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


# As fractions of the box. Legs and arms swing, so both grids cover only the head and torso.
_FLOW_GRID = _grid(np.linspace(0.35, 0.65, 3), np.linspace(0.12, 0.55, 4))
_PATCH_GRID = _grid(np.linspace(0.3, 0.7, 5), np.linspace(0.08, 0.65, 12))


def build_pyramid(image: NDArray) -> list[NDArray]:
    """The grey Gaussian pyramid of an RGB image."""
    pyramid = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)]
    while len(pyramid) < _PYRAMID_LEVELS:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return pyramid


def track_boxes(
    source: list[NDArray], target: list[NDArray], box: NDArray, guess: NDArray
) -> tuple[NDArray, NDArray]:
    """Each box's shift [N, 2] from one pyramid to the other, and whether the flow is valid. Where
    it is not, the shift is the initial `guess`."""
    shift, is_valid, levels = guess.copy(), np.zeros(len(box), bool), _pyramid_level(box)
    for level in np.unique(levels).tolist():
        rows = np.flatnonzero(levels == level)
        points = _grid_points(box[rows], _FLOW_GRID, level)
        flow, is_valid[rows] = _median_flow(
            source[level], target[level], points, guess[rows] / 2**level
        )
        shift[rows[is_valid[rows]]] = flow[is_valid[rows]] * 2**level
    return shift, is_valid


def sample_patches(pyramid: list[NDArray], box: NDArray) -> NDArray:
    """[N, P]: the grey levels of each box's head and torso."""
    patches, levels = np.zeros((len(box), len(_PATCH_GRID)), np.float32), _pyramid_level(box)
    for level in np.unique(levels).tolist():
        points = _grid_points(box[levels == level], _PATCH_GRID, level)
        patches[levels == level] = cv2.remap(
            pyramid[level], points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
    return patches


def matches_template(patches: NDArray, templates: NDArray) -> NDArray:
    """[N]: false once a person has faded or is occluded, where the flow would track on."""
    change = np.abs(patches - templates).mean(axis=1)
    return np.asarray(change < _NOISE_FLOOR + _MAX_RELATIVE_CHANGE * templates.std(axis=1))


def _median_flow(
    source: NDArray, target: NDArray, points: NDArray, guess: NDArray
) -> tuple[NDArray, NDArray]:
    """The median flow of each box's inliers among `points` [N, P, 2], and whether it has enough."""
    start, guess = points.reshape(-1, 2), guess.repeat(points.shape[1], axis=0).astype(np.float32)
    lucas_kanade = cv2.calcOpticalFlowPyrLK
    end, status, _ = lucas_kanade(source, target, start, start + guess, **_LUCAS_KANADE)
    returned, back_status, _ = lucas_kanade(target, source, end, end - guess, **_LUCAS_KANADE)
    inlier = (status & back_status > 0).ravel()
    inlier &= np.hypot(*(returned - start).T) < _MAX_FORWARD_BACKWARD_ERROR
    flow = np.sort(np.where(inlier[:, None], end - start, np.inf).reshape(points.shape), axis=1)
    count, rows = inlier.reshape(len(points), -1).sum(axis=1), np.arange(len(points))
    median = (flow[rows, (count - 1) // 2] + flow[rows, count // 2]) / 2
    return median, count >= _MIN_INLIER_RATIO * points.shape[1]


def _pyramid_level(box: NDArray) -> NDArray:
    return np.asarray(np.log2(box[:, 3] / _WORKING_HEIGHT).clip(0, _PYRAMID_LEVELS - 1).astype(int))


def _grid_points(box: NDArray, grid: NDArray, level: int) -> NDArray:
    return np.asarray((box[:, None, :2] + grid * box[:, None, 2:] - 0.5) / 2**level, np.float32)
