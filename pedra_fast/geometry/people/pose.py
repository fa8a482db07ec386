"""How a stretch's cameras stand over flat ground. The world has z up, and the stretch's typical
view is above its origin, looking along y. Many guesses are held at once, along the first axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...kernels.arrays import NDArray

# The log of the focal length over the stretch's own; the pitch below the horizontal and the roll;
# the log of the height in metres; the bearing of the buildings; and the camera's heights in one
# unit of the stretch's lengths.
LENS, PITCH, ROLL, HEIGHT, BEARING, TRAVEL = range(6)


def focal_length(side: float, fov_degrees: float) -> float:
    return float(side / 2 / np.tan(np.radians(fov_degrees) / 2))


@dataclass(frozen=True)
class Poses:
    values: NDArray  # [B, 6]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, unknown: int) -> NDArray:
        """[B, 1], to broadcast over rows."""
        return self.values[:, unknown, None]

    def having(self, unknown: int, values: NDArray) -> Self:
        """One pose for each of `values`."""
        varied = np.array(np.broadcast_to(self.values, (len(values), 6)))
        varied[:, unknown] = values
        return type(self)(varied)

    @cached_property
    def _axes(self) -> NDArray:
        """[B, 3, 3]: the world's axes as rows, in the typical view's."""
        (s, t), (c, d) = (f(self.values[:, [PITCH, ROLL]].T) for f in (np.sin, np.cos))
        return np.array([[d, t, 0 * t], [t * s, -d * s, c], [t * c, -d * c, -s]]).transpose(2, 0, 1)

    @cached_property
    def _stretching(self) -> NDArray:
        return np.asarray(np.exp(self[LENS] * (0, 0, 1))[:, None])

    @cached_property
    def to_world(self) -> NDArray:
        """[B, 3, 3], for the stretch's rays and centres."""
        return np.asarray(self._axes * self._stretching)

    @cached_property
    def directions(self) -> NDArray:
        """[B, 3, 3]: the world's axes as rows, each a ray of the stretch."""
        return np.asarray(self._axes / self._stretching)

    def rise(self, vectors: NDArray) -> NDArray:
        """[B, N]: the upward part of each."""
        return np.asarray(self.to_world[:, 2] @ vectors.T)

    def camera_height(self, centres: NDArray) -> NDArray:
        """[B, N], in metres."""
        share = np.maximum(1 + self[TRAVEL] * self.rise(centres), 0.05)
        return np.asarray(np.exp(self[HEIGHT]) * share)

    def camera_place(self, centres: NDArray) -> NDArray:
        """[B, N, 2], in metres."""
        unit = (np.exp(self[HEIGHT]) * self[TRAVEL])[..., None]
        return np.asarray(unit * (centres @ self.to_world[:, :2].swapaxes(1, 2)))

    def through_lenses(self, lenses: NDArray) -> Self:
        """Of one pose: those with the same horizon under other focal lengths."""
        up = self.to_world[0, 2] / np.exp(np.outer(lenses, (0, 0, 1)))
        pitch = np.arctan2(-up[:, 2], np.hypot(up[:, 0], up[:, 1]))
        return self.having(LENS, lenses).having(PITCH, pitch)
