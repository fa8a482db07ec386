"""What straight edges say about a pose. Many are upright, or run along one of two level directions
at right angles, and so aim at three vanishing points."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...kernels.arrays import NDArray
from .pose import BEARING, LENS, Poses

FEWEST_LINES, _MOST_LINES = 20, 300
# An edge's aim is off by this angle, and its ends by this share of the focal length.
_CROOKEDNESS, _END_NOISE = np.radians(0.5), 4e-4
# Rounds in which the edges are shared among the vanishing points.
_SHARINGS = 4
# Of the stray edges below the horizon, and the most that perspective flattens them.
_STREAK_SHARE, _FLATTEST = 0.8, 0.04
# The same edges are seen again and again, and a whole facade may be askew.
_MOST_EVIDENCE = 60
_BEARINGS, _SEARCH_BLUR = np.radians(np.arange(-45, 45, 3)), 3


def _unit(vectors: NDArray) -> NDArray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


@dataclass(frozen=True)
class EdgeCue:
    middle: NDArray  # [L, 3], unit rays
    across: NDArray  # [L, 3], the unit normal of the plane through each edge
    noise: NDArray  # radians
    stray: NDArray  # how likely each aim is by chance, where 1 is as likely as any

    @classmethod
    def of(cls, lines: NDArray, pose: Poses) -> Self:
        ends = _unit(lines)
        across = np.cross(ends[:, 0], ends[:, 1])
        length = np.linalg.norm(across, axis=1) + 1e-12
        longest = np.argsort(-length, kind="stable")[:_MOST_LINES]
        middle, across = _unit(ends.sum(axis=1))[longest], _unit(across)[longest]
        # Perspective flattens the blotches of the ground into streaks that are nearly level.
        up = _unit(pose.directions[0, 2])
        dip = -middle @ up
        level = ((across @ up) ** 2 / (1 + 1e-9 - dip**2)).clip(0, 1)
        flattening = np.where(dip > 0, np.maximum(dip, _FLATTEST), 1)
        streak = flattening / (flattening**2 * level + 1 - level)
        noise = np.hypot(_CROOKEDNESS, _END_NOISE / length[longest])
        return cls(middle, across, noise, _STREAK_SHARE * streak + 1 - _STREAK_SHARE)

    def blurred(self) -> Self:
        return replace(self, noise=_SEARCH_BLUR * self.noise)

    def errors(self, poses: Poses) -> NDArray:
        """[B, 3 L]: the angle between each edge and the way to each vanishing point."""
        (x, y, up), c, s = (
            poses.directions.swapaxes(0, 1),
            np.cos(poses[BEARING]),
            np.sin(poses[BEARING]),
        )
        points = np.stack([c * x + s * y, c * y - s * x, up], axis=1).reshape(-1, 3)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        apart = np.sqrt(1 + 1e-6 - (points @ self.middle.T) ** 2)
        return np.asarray((points @ self.across.T / (apart * self.noise)).reshape(len(poses), -1))

    def judged(self, errors: NDArray) -> tuple[NDArray, NDArray]:
        """Against edges that aim anywhere. The errors have Student's long tails, and each vanishing
        point its own share of the edges. Otherwise a long lens would win by pointing two of them
        at one sloppy family."""
        fading = 1 / (1 + errors.reshape(len(errors), 3, -1) ** 2 / 3)
        fit, share = (
            fading**2 * (2 / np.sqrt(3) / self.noise / self.stray),
            np.full((len(errors), 1, 3), 0.2),
        )
        for _ in range(_SHARINGS):
            total = 1 - share.sum(axis=2, keepdims=True) + share @ fit
            claimed, share = share, share * ((1 / total) @ fit.swapaxes(1, 2)) / len(self.noise)
        worth = min(1, _MOST_EVIDENCE / len(self.noise))
        weight = worth * 4 / 3 * fading * fit * claimed.swapaxes(1, 2) / total
        return weight.reshape(errors.shape), -2 * worth * np.log(total).sum(axis=(1, 2))

    def aimed(self, poses: Poses) -> Poses:
        """Each pose with the bearing that suits it best. A long lens needs fine steps ahead."""
        ahead = np.arctan(np.tan(_BEARINGS) / np.exp(poses[LENS]))
        bearings = np.hstack([ahead, np.tile(_BEARINGS[::2], (len(poses), 1))])
        tried = Poses(np.repeat(poses.values, bearings.shape[1], axis=0))
        cost = self.judged(self.errors(tried.having(BEARING, bearings.ravel())))[1]
        best = cost.reshape(bearings.shape).argmin(axis=1)
        return poses.having(BEARING, bearings[np.arange(len(poses)), best])
