"""One actor's path over the ground, and its shape. Lengths are in the actor's sizes."""

from typing import NamedTuple

import numpy as np

from ..kernels.arrays import NDArray
from .plane import heading_of, length_of, turn_between


class Trajectory(NamedTuple):
    time: NDArray  # [R]
    foot: NDArray  # [R, 2]
    size: NDArray  # [R]

    def since(self, seconds: float) -> "Trajectory":
        return Trajectory(*(column[self.time >= seconds] for column in self))

    @property
    def travel(self) -> float:
        """The largest distance from its start. Growth counts, as motion towards the camera."""
        shift = length_of(self.foot - self.foot[0]) / self.size[0]
        return float((shift + np.abs(np.log(self.size / self.size[0]))).max())

    def _chords(self, length: float) -> tuple[NDArray, NDArray]:
        """[R, 2] each: the last and the next `length` of the path. NaN where it is shorter."""
        steps = self.foot - self.foot[:, None]
        is_far, rows = length_of(steps) >= length * self.size[:, None], np.arange(len(self.time))
        earlier, later = np.tril(is_far), np.triu(is_far)
        arriving = -steps[rows, rows[-1] - earlier[:, ::-1].argmax(axis=1)]
        leaving = steps[rows, later.argmax(axis=1)]
        arriving[~earlier.any(axis=1)], leaving[~later.any(axis=1)] = np.nan, np.nan
        return arriving, leaving

    def directions(self, length: float, velocity: NDArray | None) -> NDArray:
        """[R, 2], of unit length: that of the last `length`, and `velocity` before that."""
        arriving = self._chords(length)[0]
        if velocity is not None:
            arriving[np.isnan(arriving[:, 0])] = velocity
        return np.asarray(arriving / length_of(arriving)[:, None])

    def reversal(self, length: float, angle: float, velocity: NDArray | None) -> float | None:
        """When it first turns by over `angle` degrees, between two chords of `length`."""
        chords = self.directions(length, velocity), self._chords(length)[1]
        has_turned = np.abs(turn_between(*map(heading_of, chords))) > angle
        return float(self.time[has_turned.argmax()]) if has_turned.any() else None
