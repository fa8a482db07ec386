"""The frames in which events are looked at again, from memory or by decoding once more."""

from collections.abc import Callable, Iterator

import numpy as np

from ..data import Frames
from ..io.footage import damaged
from ..io.tensors import Reel
from ..io.video import Frame, Video, frames_at_rate
from ..kernels.arrays import NDArray

_RATE = 2.5
# The first pass keeps these frames if they fit, which spares a short clip the second decoding.
KEPT_BYTES = 128 << 20


def closeup_frames(frames: Frames) -> NDArray:
    """Indices of frames that lie half-way between the default keyframes, and so show more."""
    return np.flatnonzero(frames_at_rate(frames.time - frames.time[0] + 0.5 / _RATE, _RATE))


class Rewinder:
    """Gives the frames with these `numbers`, which are asked for in nearly rising order. Beside
    those that were `kept`, it holds the last `seconds`, and starts again for an earlier one."""

    def __init__(
        self,
        open_video: Callable[[], Video | Reel],
        numbers: NDArray,
        seconds: float,
        kept: dict[int, Frame],
    ) -> None:
        self._open_video, self._seconds, self._kept = open_video, seconds, kept
        self._numbers = np.setdiff1d(numbers, [*kept])
        self._stream: Iterator[Frame] = iter(())
        self._held: dict[int, Frame] = {}

    def __call__(self, number: int) -> Frame:
        if number in self._kept:
            return self._kept[number]
        if not self._held or number < min(self._held):
            self._stream, self._held = iter(self._open_video().at(self._numbers)), {}
        while number not in self._held:
            if (picture := next(self._stream, None)) is None:
                raise damaged(f"frame {number} does not come out again")
            oldest = picture.time - self._seconds
            self._held = {n: held for n, held in self._held.items() if held.time >= oldest}
            self._held[picture.number] = picture
        return self._held[number]
