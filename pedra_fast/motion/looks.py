"""What is taken from each frame by itself: corners, straight edges and a thumbnail."""

from dataclasses import dataclass

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import NDArray

with needs_extra("video"):
    import cv2

# Frames are shrunk to this. Every length in pixels in this package is in those.
_LONG_SIDE = 640
# Each cell offers its best corner, so that plain ground is not crowded out by shop signs.
_CELLS_ALONG, _FAINTEST_CORNER = 24, 4e-5
# A corner this near a person or the frame's edge would be dragged along.
_CLEARANCE = 6
WINDOW = 16  # in which a corner is followed
_THUMBNAIL = 32, 24
_NO_LINES = np.zeros((0, 2, 2))
_MOST_LINES, _SHORTEST_LINE = 200, 16


@dataclass(frozen=True)
class Look:
    gray: NDArray
    background: NDArray  # false on people, and at the edge
    corners: NDArray  # [N, 2], in OpenCV's pixels
    thumbnail: NDArray  # NaN on people
    lines: NDArray  # [L, 2, 2]
    # The mean and the spread of the levels in the window around every other row and column.
    level: NDArray
    contrast: NDArray

    def cells(self, points: NDArray) -> NDArray:
        side = _cell_side(self.gray)
        column, row = (points // side).astype(int).T
        return np.asarray(row * (_CELLS_ALONG + 1) + column)

    def level_at(self, points: NDArray) -> NDArray:
        return _sampled(self.level, points / 2)

    def contrast_at(self, points: NDArray) -> NDArray:
        return _sampled(self.contrast, points / 2)

    def shows_background(self, points: NDArray) -> NDArray:
        return _sampled(self.background, points)


def _sampled(image: NDArray, points: NDArray) -> NDArray:
    x, y = np.nan_to_num(points).clip(0, np.subtract(image.shape[::-1], 1)).astype(int).T
    return np.asarray(image[y, x])


def working_size(width: int, height: int) -> tuple[int, int]:
    zoom = min(_LONG_SIDE / max(width, height), 1)
    return max(round(width * zoom), 1), max(round(height * zoom), 1)


def _cell_side(gray: NDArray) -> int:
    return max(int(np.ceil(max(gray.shape) / _CELLS_ALONG)), 8)


def _corners(gray: NDArray, background: NDArray) -> NDArray:
    side = _cell_side(gray)
    padding = [(0, -length % side) for length in gray.shape]
    strength = cv2.cornerMinEigenVal(np.pad(gray, padding, "edge"), 5)
    strength[np.pad(~background, padding, constant_values=True)] = 0
    cells = strength.reshape(len(strength) // side, side, -1, side)
    by_column = cells.max(axis=1)
    row, column = np.nonzero(by_column.max(axis=2) > _FAINTEST_CORNER)
    x = by_column[row, column].argmax(axis=1)
    y = cells[row, :, column, x].argmax(axis=1)
    return np.column_stack([column * side + x, row * side + y]).astype(np.float32)


def _lines(gray: NDArray, background: NDArray) -> NDArray:
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, 0.8).detect(gray)[0]
    lines = _NO_LINES if found is None else found.reshape(-1, 2, 2).astype(float)
    length = np.hypot(*(lines[:, 1] - lines[:, 0]).T)
    usable = (length >= _SHORTEST_LINE) & _sampled(background, lines.mean(axis=1))
    return np.asarray(lines[usable][np.argsort(-length[usable], kind="stable")[:_MOST_LINES]])


def _thumbnail(gray: NDArray, background: NDArray) -> NDArray:
    parts = gray, background.view(np.uint8)
    small, clear = (cv2.resize(part, _THUMBNAIL, interpolation=cv2.INTER_AREA) for part in parts)
    return np.where(clear, small, np.float16("nan"))


def _levels(gray: NDArray) -> tuple[NDArray, NDArray]:
    sparse = gray[::2, ::2].astype(np.float32)
    mean, square = (cv2.blur(levels, (WINDOW // 2,) * 2) for levels in (sparse, sparse * sparse))
    return mean, np.sqrt(np.abs(square - mean * mean))


def look_at(image: NDArray, boxes: NDArray, *, for_lines: bool) -> Look:
    size = working_size(image.shape[1], image.shape[0])
    gray = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    background = np.zeros(gray.shape, bool)
    background[_CLEARANCE:-_CLEARANCE, _CLEARANCE:-_CLEARANCE] = True
    sides = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) * (size[0] / image.shape[1])
    sides = np.rint(sides + _CLEARANCE * np.array([-1, -1, 1, 1])).clip(0, _LONG_SIDE)
    for left, top, right, bottom in sides.astype(int).tolist():
        background[top:bottom, left:right] = False

    lines = _lines(gray, background) if for_lines else _NO_LINES
    return Look(
        gray,
        background,
        _corners(gray, background),
        _thumbnail(gray, background),
        lines,
        *_levels(gray),
    )
