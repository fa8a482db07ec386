"""What is taken from each frame by itself: corners, straight edges and a thumbnail."""

from dataclasses import dataclass

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import Host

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
_MOST_LINES, _SHORTEST_LINE = 200, 16


@dataclass(frozen=True)
class Look:
    gray: Host
    background: Host  # false on people, and at the edge
    corners: Host  # [N, 2], in OpenCV's pixels
    thumbnail: Host  # NaN on people
    lines: Host  # [L, 2, 2]
    # The mean and the spread of the levels in the window around each pixel, at half size.
    level: Host
    contrast: Host

    def cells(self, points: Host) -> Host:
        side = _cell_side(self.gray)
        column, row = (points // side).astype(int).T
        return np.asarray(row * (_CELLS_ALONG + 1) + column)

    def level_at(self, points: Host) -> Host:
        return _sampled(self.level, points / 2)

    def contrast_at(self, points: Host) -> Host:
        return _sampled(self.contrast, points / 2)

    def shows_background(self, points: Host) -> Host:
        return _sampled(self.background, points)


def _sampled(image: Host, points: Host) -> Host:
    x, y = np.nan_to_num(points).clip(0, np.subtract(image.shape[::-1], 1)).astype(int).T
    return np.asarray(image[y, x])


def working_size(width: int, height: int) -> tuple[int, int]:
    zoom = min(_LONG_SIDE / max(width, height), 1)
    return max(round(width * zoom), 1), max(round(height * zoom), 1)


def _cell_side(gray: Host) -> int:
    return max(int(np.ceil(max(gray.shape) / _CELLS_ALONG)), 8)


def _corners(gray: Host, background: Host) -> Host:
    side = _cell_side(gray)
    strength = cv2.cornerMinEigenVal(gray, 5) * background
    strength = np.pad(strength, [(0, -length % side) for length in gray.shape])
    rows, columns = np.floor_divide(strength.shape, side)
    cells = strength.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows, columns, -1)
    row, column = np.nonzero(cells.max(axis=2) > _FAINTEST_CORNER)
    y, x = np.divmod(cells.argmax(axis=2)[row, column], side)
    return np.column_stack([column * side + x, row * side + y]).astype(np.float32)


def _lines(gray: Host, background: Host) -> Host:
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, 0.8).detect(gray)[0]
    lines = np.zeros((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(float)
    length = np.hypot(*(lines[:, 1] - lines[:, 0]).T)
    usable = (length >= _SHORTEST_LINE) & _sampled(background, lines.mean(axis=1))
    return np.asarray(lines[usable][np.argsort(-length[usable], kind="stable")[:_MOST_LINES]])


def look_at(image: Host, boxes: Host, *, for_lines: bool) -> Look:
    size = working_size(image.shape[1], image.shape[0])
    gray = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    background = np.zeros(gray.shape, bool)
    background[_CLEARANCE:-_CLEARANCE, _CLEARANCE:-_CLEARANCE] = True
    sides = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) * (size[0] / image.shape[1])
    sides = np.rint(sides + _CLEARANCE * np.array([-1, -1, 1, 1])).clip(0, _LONG_SIDE)
    for left, top, right, bottom in sides.astype(int).tolist():
        background[top:bottom, left:right] = False

    small, clear = (
        cv2.resize(part.astype(np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA)
        for part in (gray, background)
    )
    thumbnail = np.where(clear > 0.5, small, np.nan)
    half = gray[::2, ::2].astype(np.float32)
    mean, square = (cv2.blur(levels, (WINDOW // 2,) * 2) for levels in (half, half * half))
    contrast = np.sqrt(np.abs(square - mean * mean))
    lines = _lines(gray, background) if for_lines else np.zeros((0, 2, 2))
    return Look(gray, background, _corners(gray, background), thumbnail, lines, mean, contrast)
