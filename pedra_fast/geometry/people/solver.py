"""Robust least squares from many starts at once, by reweighted Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...kernels.arrays import NDArray
from .pose import HEIGHT, PITCH, ROLL, Poses

_NUDGE, _LONGEST_STEP, _SETTLED = 1e-5, 0.3, 0.02
_LOWEST = np.array([-np.inf, -0.8, -0.8, np.log(0.1), -np.inf, 0])
_HIGHEST = np.array([np.inf, 1.5, 0.8, np.log(1000), np.inf, np.inf])


class Cue(Protocol):
    def errors(self, poses: Poses) -> NDArray:
        """[B, R], in standard deviations."""

    def judged(self, errors: NDArray) -> tuple[NDArray, NDArray]:
        """Each error's weight, and twice the negative log-likelihood of each pose."""


@dataclass(frozen=True)
class Fits:
    poses: Poses
    cost: NDArray  # [B]
    information: NDArray  # [B, 6, 6]

    def __getitem__(self, which: NDArray) -> "Fits":
        return Fits(Poses(self.poses.values[which]), self.cost[which], self.information[which])


def is_cornered(pose: Poses) -> bool:
    """Whether a fit ended at the limit of what a camera can be."""
    return bool(
        ((pose.values == _LOWEST) | (pose.values == _HIGHEST))[:, [PITCH, ROLL, HEIGHT]].any()
    )


def cost_of(cues: Sequence[Cue], poses: Poses) -> NDArray:
    return np.asarray(sum(cue.judged(cue.errors(poses))[1] for cue in cues))


def _linearised(cues: Sequence[Cue], poses: Poses, free: Sequence[int]) -> tuple[NDArray, NDArray]:
    nudges = np.vstack([np.zeros(6), _NUDGE * np.eye(6)[free]])
    nudged, slopes, pulls = Poses((poses.values[:, None] + nudges).reshape(-1, 6)), [], []
    for cue in cues:
        errors = cue.errors(nudged).reshape(len(poses), len(nudges), -1)
        root = np.sqrt(cue.judged(errors[:, 0])[0])[:, None]
        slopes.append((errors[:, 1:] - errors[:, :1]) * root / _NUDGE)
        pulls.append(errors[:, :1] * root)
    slope, pull = np.concatenate(slopes, axis=2), np.concatenate(pulls, axis=2)
    return slope @ slope.swapaxes(1, 2) + 1e-6 * np.eye(len(free)), slope @ pull.swapaxes(1, 2)


def solved(cues: Sequence[Cue], poses: Poses, free: Sequence[int], most_steps: int = 30) -> Fits:
    cost, reach = cost_of(cues, poses), np.ones(len(poses))
    for _ in range(most_steps):
        matrix, gradient = _linearised(cues, poses, free)
        step = np.zeros_like(poses.values)
        step[:, free] = -np.linalg.solve(matrix, gradient)[..., 0]
        step *= (reach / np.maximum(np.abs(step).max(axis=1) / _LONGEST_STEP, 1))[:, None]
        trial = (poses.values + step).clip(_LOWEST, _HIGHEST)
        gain = cost - cost_of(cues, Poses(trial))
        better = gain > 0
        poses, cost = Poses(np.where(better[:, None], trial, poses.values)), cost - gain.clip(0)
        reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
        if (np.abs(gain) < _SETTLED).all():
            break
    information = np.zeros((len(poses), 6, 6))
    information[:, np.array(free)[:, None], free] = matrix
    return Fits(poses, cost, information)
