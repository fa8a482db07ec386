"""How far a camera travels. The people give its height in metres, and the corners that lie on the
ground give the same height in the unit of its path."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...errors import UnmeasurableError
from ...kernels.arrays import NDArray
from .pose import TRAVEL, Poses

_FEWEST_CORNERS, _MOST_EVIDENCE = 6, 40
# Of a corner's nearness, beside its own noise.
_ROUGHNESS = 0.05
# Below the horizon, a corner is on the ground, above it, or seemingly under it, as reflections are.
_ON, _ABOVE, _UNDER = 0.4, 0.5, 0.1
# In radians. Nearer to the horizon, its own error would decide.
_LEAST_DIP = 0.04


def no_ground() -> UnmeasurableError:
    return UnmeasurableError(
        "the camera travels, and the ground under the people does not show how far; "
        "use a still camera, or --geometry depth",
        code="no_ground",
    )


@dataclass(frozen=True)
class GroundCue:
    origin: NDArray
    ray: NDArray
    nearness: NDArray
    noise: NDArray

    @classmethod
    def of(cls, points: NDArray, pose: Poses) -> Self:
        ray = points[:, 3:6]
        points = points[-pose.rise(ray)[0] > _LEAST_DIP * np.linalg.norm(ray, axis=1)]
        if len(points) < _FEWEST_CORNERS:
            raise no_ground()
        noise = np.hypot(points[:, 7], _ROUGHNESS * np.maximum(points[:, 6], 0.2))
        return cls(points[:, :3], points[:, 3:6], points[:, 6], noise)

    def errors(self, poses: Poses) -> NDArray:
        height = np.maximum(1 + poses[TRAVEL] * poses.rise(self.origin), 0.05)
        return np.asarray(
            (self.nearness + poses[TRAVEL] * poses.rise(self.ray) / height) / self.noise
        )

    def judged(self, errors: NDArray) -> tuple[NDArray, NDArray]:
        # The others spread over about as much nearness as they have.
        peak = _ON * np.maximum(self.nearness, 0.2) / (np.sqrt(2 * np.pi) * self.noise)
        fit = peak * np.exp(-np.minimum(errors**2, 60) / 2)
        total = fit + _UNDER + (_ABOVE - _UNDER) * (1 + np.tanh(errors / 2)) / 2
        worth = min(1, _MOST_EVIDENCE / len(peak))
        return worth * fit / total, -2 * worth * np.log(total).sum(axis=1)

    def _travels(self, pose: Poses) -> NDArray:
        """Those under which each corner would be on the ground, roughly."""
        return np.asarray(self.nearness / np.maximum(-pose.rise(self.ray)[0], _LEAST_DIP))

    def guesses(self, pose: Poses) -> NDArray:
        return np.asarray(
            np.outer(np.quantile(self._travels(pose), [0.1, 0.3, 0.6]), [0.7, 1]).ravel()
        )

    def searched(self, pose: Poses) -> tuple[Poses, float]:
        """The pose with the likeliest travel, and how far that may be off."""
        most = max(np.quantile(self._travels(pose), 0.9), 1e-3)
        travel = most * np.r_[0, np.geomspace(0.004, 2, 200)]
        cost = self.judged(self.errors(pose.having(TRAVEL, travel)))[1]
        best, chance = travel[cost.argmin()], np.exp((cost.min() - cost) / 2)
        spread = np.sqrt(np.average((travel - best) ** 2, weights=chance))
        return pose.having(TRAVEL, np.array([best])), float(spread)
