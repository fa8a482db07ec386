from collections import deque
from concurrent.futures import Executor, Future
from functools import cached_property, partial

import numpy as np

from ..data import CameraMotion
from ..kernels.arrays import NDArray
from .cuts import find_cuts
from .following import Followed, first_frame, follow
from .looks import Look, look_at, working_size
from .stretches import solve_stretches

# A camera that drives on zooms without end, and the numbers must not.
_WIDEST_ZOOM = 100
_SECONDS_BETWEEN_LINES = 1.5


def _follow(last: Future[Followed], first: Future[Look], second: Future[Look]) -> Followed:
    return follow(last.result(), first.result(), second.result())


class BackgroundMotion:
    """Watches what is not a person, on threads, since one core would not keep up with a GPU.
    `threads` must start its jobs in order."""

    def __init__(self, threads: Executor, most_waiting: int = 2) -> None:
        """Frames that wait for a thread are kept in memory."""
        self._threads, self._most_waiting = threads, most_waiting
        self._last: tuple[Future[Followed], Future[Look]] | None = None
        self._waiting: deque[Future[Followed]] = deque()
        self._frames: list[Followed] = []
        self._times: list[float] = []
        self._size, self._lines_due = (1, 1), -np.inf

    def add(self, image: NDArray, time: float, boxes: NDArray) -> None:
        self._size = image.shape[1], image.shape[0]
        if for_lines := time >= self._lines_due:
            self._lines_due = time + _SECONDS_BETWEEN_LINES
        look = self._threads.submit(look_at, image, boxes, for_lines=for_lines)
        if self._last is None:
            followed = self._threads.submit(lambda: first_frame(look.result()))
        else:
            followed = self._threads.submit(_follow, *self._last, look)
        self._last = followed, look
        self._times.append(time)
        self._waiting.append(followed)
        self._collect(self._most_waiting)

    def _collect(self, leaving: int = 0) -> list[Followed]:
        while len(self._waiting) > leaving:
            self._frames.append(self._waiting.popleft().result())
        return self._frames

    @property
    def speed(self) -> float | None:
        """The mean speed of the typical corner, in long sides of the image a second."""
        travel = np.array([frame.travel for frame in self._collect()[1:]], float)
        seconds = np.diff(self._times)[~np.isnan(travel)].sum()
        side = max(working_size(*self._size))
        return float(np.nansum(travel) / seconds / side) if seconds else None

    @property
    def to_first_frame(self) -> NDArray:
        """[F, 2], complex a and b: pixel z of a frame shows what a z + b does in its shot's
        first."""
        enlarged, frames = max(self._size) / max(working_size(*self._size)), [(1 + 0j, 0j)]
        cuts = set(self._cuts.tolist())
        for index, step in enumerate(self._collect()[1:], 1):
            scale, shift = (1 + 0j, 0j) if index in cuts else frames[-1]
            bounded = 1 / _WIDEST_ZOOM < abs(scale * step.scale) < _WIDEST_ZOOM
            onward = scale * step.scale, scale * step.shift * enlarged + shift
            frames.append(onward if bounded else frames[-1])
        return np.array(frames)

    @cached_property
    def _cuts(self) -> NDArray:
        """Asked for once every frame has been added."""
        return find_cuts(self._collect(), np.array(self._times))

    @property
    def scene(self) -> CameraMotion:
        seen = self._collect(), np.array(self._times), self._cuts, self._size
        return CameraMotion(cuts=self._cuts, solve=partial(solve_stretches, *seen))
