"""Carries boxes from frame to frame by the median Lucas-Kanade flow of points on each torso."""

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import NDArray

with needs_extra("video"):
    import cv2

# A box is followed on the pyramid level where it is from one to two times this tall, so that the
# window sees a part of the body, and little else.
_WORKING_HEIGHT, _LEVELS = 32, 6
_LUCAS_KANADE = {
    "winSize": (8, 8),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}


def _grid(across: NDArray, down: NDArray) -> NDArray:
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)


# As shares of the box. Legs and arms swing, so the points keep to the head and torso.
_POINTS = _grid(np.linspace(0.35, 0.65, 3), np.linspace(0.12, 0.55, 4))
_PATCH = _grid(np.linspace(0.3, 0.7, 5), np.linspace(0.08, 0.65, 12))
# This share of the points must pass the forward-backward check, within so many pixels.
_MIN_INLIERS, _MAX_ROUND_TRIP = 0.3, 1.0
# The mean change of a patch since its keyframe, in grey levels, beyond which it shows something
# else: a floor for noise, and a share of the patch's contrast.
_NOISE, _MAX_CHANGE = 8.0, 0.7


def pyramid(image: NDArray) -> list[NDArray]:
    levels = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)]
    while len(levels) < _LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def _level_of(box: NDArray) -> NDArray:
    return np.asarray(np.log2(box[:, 3] / _WORKING_HEIGHT).clip(0, _LEVELS - 1).astype(int))


def _points(box: NDArray, grid: NDArray, level: int) -> NDArray:
    return np.asarray((box[:, None, :2] + grid * box[:, None, 2:] - 0.5) / 2**level, np.float32)


def patches(levels: list[NDArray], box: NDArray) -> NDArray:
    """[N, P]: the grey levels of each box's head and torso."""
    values, level_of = np.zeros((len(box), len(_PATCH)), np.float32), _level_of(box)
    for level in np.unique(level_of).tolist():
        at = _points(box[level_of == level], _PATCH, level)
        values[level_of == level] = cv2.remap(
            levels[level], at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
    return values


def _median_flow(
    first: NDArray, second: NDArray, points: NDArray, guess: NDArray
) -> tuple[NDArray, NDArray]:
    """Of each box's points [N, P, 2], and whether enough of them passed the check."""
    start, guess = points.reshape(-1, 2), guess.repeat(points.shape[1], axis=0).astype(np.float32)
    end, found, _ = cv2.calcOpticalFlowPyrLK(first, second, start, start + guess, **_LUCAS_KANADE)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(second, first, end, end - guess, **_LUCAS_KANADE)
    inlier = (found & returned > 0).ravel() & (np.hypot(*(back - start).T) < _MAX_ROUND_TRIP)
    flow = np.sort(np.where(inlier[:, None], end - start, np.inf).reshape(points.shape), axis=1)
    count, rows = inlier.reshape(len(points), -1).sum(axis=1), np.arange(len(points))
    median = (flow[rows, (count - 1) // 2] + flow[rows, count // 2]) / 2
    return median, count >= _MIN_INLIERS * points.shape[1]


def step(
    first: list[NDArray], second: list[NDArray], box: NDArray, guess: NDArray
) -> tuple[NDArray, NDArray]:
    """Each box's shift between two frames' pyramids, and whether the flow gave it. Where the flow
    fails, the shift is `guess`."""
    shift, found, level_of = guess.copy(), np.zeros(len(box), bool), _level_of(box)
    for level in np.unique(level_of).tolist():
        rows = np.flatnonzero(level_of == level)
        points = _points(box[rows], _POINTS, level)
        flow, found[rows] = _median_flow(
            first[level], second[level], points, guess[rows] / 2**level
        )
        shift[rows[found[rows]]] = flow[found[rows]] * 2**level
    return shift, found


def resembles(patch: NDArray, template: NDArray) -> NDArray:
    """False once someone has faded or been covered, and the flow follows what is left."""
    change = np.abs(patch - template).mean(axis=1)
    return np.asarray(change < _NOISE + _MAX_CHANGE * template.std(axis=1))
