"""Enlarged searches around single people, which are remembered."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...data.boxes import centre
from ...data.rows import PERSON
from ...io.video import Frame
from ...kernels.arrays import NDArray
from ..feeding import Crop, Size, Window
from .crops import MAX_ZOOM, holds_whole
from .detector import Boxes, Detector
from .search import crop_input_size, fused, uncut

# What was found, by the frame's number and the window.
Closeups: TypeAlias = dict[tuple[int, Window], Boxes]

# A person fills about this share of a close-up's height.
_FILL, _ASPECT = 0.4, 16 / 11
# Windows come in few sizes and places, so that a track that shifts a little asks for the same one.
_SIZE_STEP, _PLACES_ACROSS = 1.4, 5
_MIN_HEIGHT, _MARGIN = 352 / MAX_ZOOM, 0.1


def window_around(box: NDArray, frame_size: Size) -> Window:
    steps = np.log(max(box[3] / _FILL / _MIN_HEIGHT, 1)) / np.log(_SIZE_STEP)
    height = _MIN_HEIGHT * _SIZE_STEP ** np.rint(steps)
    size = np.rint([_ASPECT * height, height]).clip(1, frame_size)
    spacing = size / _PLACES_ACROSS
    corner = np.rint(np.rint(centre(box) / spacing) * spacing - size / 2).clip(0, frame_size - size)
    left, top, width, height = np.r_[corner, size].astype(int).tolist()
    return left, top, width, height


class CloseupSearch:
    """The network is loaded, and a frame decoded, only for a close-up that is not among `known`.
    Those save work, and change no answer."""

    def __init__(
        self,
        detector: Callable[[], Detector],
        picture_at: Callable[[int], Frame],
        frame_size: Size,
        known: Closeups,
    ) -> None:
        self._detector, self._picture_at = detector, picture_at
        self._frame_size, self._known = frame_size, known
        self._used: dict[int, list[Window]] = {}

    def __call__(self, number: int, box: NDArray) -> Boxes:
        wanted, used = window_around(box, self._frame_size), self._used.setdefault(number, [])
        # A neighbour's close-up serves, if it is as large and has room around the box.
        serving = (
            window
            for window in used
            if window[2:] == wanted[2:]
            and holds_whole(np.array(window), box, self._frame_size, _MARGIN)
        )
        if (window := next(serving, None)) is None:
            used.append(window := wanted)
        if (number, window) not in self._known:
            self._known[number, window] = self._search(Crop(self._picture_at(number), window))
        return self._known[number, window]

    def _search(self, crop: Crop) -> Boxes:
        detector = self._detector()
        [found] = detector.detect([crop], crop_input_size(detector), (PERSON,))
        found = uncut(found, crop)
        return fused(found, np.ones(len(found)))
