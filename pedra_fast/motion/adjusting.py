"""Bundle adjustment, by Levenberg-Marquardt with the corners eliminated."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from ..data.columns import run_offsets
from ..kernels.arrays import NDArray
from .bundle import CENTRE, FOCAL, TURN, UNKNOWNS, Bundle, Cameras, Projection

# In pixels: the least error of a corner that has been followed for a second.
_LEAST_NOISE = 0.1
_CAUCHY = 2.0
_FIRST_DAMPING, _DAMPINGS, _SETTLED, _LEAST_INFORMATION = 1e-6, 7, 0.01, 1e-3

Held: TypeAlias = Literal["turns", "focal"] | None
_HELD: dict[Held, list[int]] = {None: [], "focal": FOCAL, "turns": TURN + FOCAL}


def _grams(slopes: NDArray, bounds: NDArray) -> NDArray:
    """JᵀJ of each run of sightings, from [U, 2, N]."""
    rows = np.ascontiguousarray(slopes.T)
    runs = (rows[first:end].reshape(-1, len(slopes)) for first, end in pairwise(bounds))
    return np.array([run.T @ run for run in runs])


@dataclass(frozen=True)
class Solution:
    cameras: Cameras
    nearness: NDArray
    error: NDArray  # [P], as in Bundle.per_corner
    nearness_spread: NDArray
    focal_spread: float  # of the logarithm, if the errors were independent

    @property
    def noise(self) -> float:
        return max(float(np.median(self.error)), _LEAST_NOISE)

    @property
    def trust(self) -> NDArray:
        """A corner on a car or a reflection is wrong throughout, so it is weighted as a whole."""
        return np.asarray(1 / (self.noise**2 + (self.error / _CAUCHY) ** 2))


def _freedoms(count: int, *, travels: bool) -> NDArray:
    """[7 K, M]: the ways in which the cameras may move. The last changes every focal length. A zoom
    cannot be told from a step forward, so a camera that travels has none."""
    free = np.zeros((count, UNKNOWNS), bool)
    free[1:, TURN + (CENTRE if travels else FOCAL)] = True
    together = np.tile(np.arange(UNKNOWNS) == FOCAL, count)
    return np.column_stack([np.eye(free.size)[:, free.ravel()], together])


class Adjuster:
    """With `usual_nearness` for each corner, the cameras travel; without, they turn and zoom."""

    def __init__(
        self,
        bundle: Bundle,
        cameras: Cameras,
        focal_prior: tuple[float, float],
        usual_nearness: NDArray | None,
    ) -> None:
        self._bundle, self._focal_prior = bundle, focal_prior
        self._travels = usual_nearness is not None
        self._usual = np.zeros(len(bundle.anchor)) if usual_nearness is None else usual_nearness
        self._freedoms = _freedoms(len(cameras.focal), travels=self._travels)
        self._pairs = run_offsets(bundle.camera * len(cameras.focal) + bundle.anchor[bundle.corner])
        self._seen = Projection(bundle, cameras, cameras, self._usual)
        error = bundle.per_corner(self._seen.error)
        self.solution = Solution(cameras, self._usual, error, 0 * error, np.inf)
        self._damping = _FIRST_DAMPING

    def _cost(self, solution: Solution, noise: float, nearness_spread: float) -> float:
        robust = _CAUCHY**2 * np.log1p((solution.error / noise / _CAUCHY) ** 2)
        strays = (solution.nearness - self._usual) / nearness_spread
        return float(
            self._bundle.count @ robust + strays @ strays + self._focal_error(solution) ** 2
        )

    def _focal_error(self, solution: Solution) -> float:
        usual, spread = self._focal_prior
        return float(np.log(solution.cameras.focal[0] / usual) / spread)

    def _normal_equations(
        self, nearness_spread: float
    ) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
        """The cameras' matrix and gradient, the coupling, and the corners' diagonal and
        gradient."""
        bundle, now, seen = self._bundle, self.solution, self._seen
        weight = np.sqrt(now.trust)[bundle.corner] / bundle.slack
        slopes = (
            np.concatenate([seen.by_camera, seen.by_anchor(now.cameras), [seen.error]]) * weight
        )
        size, corners = len(self._freedoms) + 1, len(bundle.anchor)
        owners = np.array([bundle.camera, bundle.anchor[bundle.corner]]).T[:, :, None]
        columns = (owners * UNKNOWNS + np.arange(UNKNOWNS)).reshape(-1, 2 * UNKNOWNS)
        columns = np.column_stack([columns, np.full(len(columns), size - 1)])
        places = columns[self._pairs[:-1], :, None] * size + columns[self._pairs[:-1], None]
        whole = np.bincount(places.ravel(), _grams(slopes, self._pairs).ravel(), size**2)
        whole = whole.reshape(size, size)
        matrix = self._freedoms.T @ whole[:-1, :-1] @ self._freedoms
        gradient = whole[-1, :-1] @ self._freedoms
        matrix[-1, -1] += self._focal_prior[1] ** -2
        gradient[-1] += self._focal_error(now) / self._focal_prior[1]
        if not self._travels:
            return matrix, gradient, np.zeros((corners, len(matrix))), np.ones(corners), self._usual

        by_nearness = seen.by_nearness * weight
        products = (slopes * by_nearness).sum(axis=1).T
        places = bundle.corner[:, None] * size + columns
        coupling = np.bincount(places.ravel(), products.ravel(), corners * size).reshape(-1, size)
        diagonal = (
            np.bincount(bundle.corner, (by_nearness**2).sum(axis=0), corners) + nearness_spread**-2
        )
        pull = coupling[:, -1] + (now.nearness - self._usual) / nearness_spread**2
        return matrix, gradient, coupling[:, :-1] @ self._freedoms, diagonal, pull

    def improve(self, nearness_spread: float = 1, held: Held = None) -> float:
        """One step. Returns the share by which the cost fell."""
        now = self.solution
        matrix, gradient, coupling, diagonal, pull = self._normal_equations(nearness_spread)
        reduced = (
            matrix - (coupling.T / diagonal) @ coupling + _LEAST_INFORMATION * np.eye(len(matrix))
        )
        gradient = gradient - (pull / diagonal) @ coupling
        is_held = np.isin(np.arange(len(self._freedoms)) % UNKNOWNS, _HELD[held])
        free = ~self._freedoms[is_held].any(axis=0)
        reduced, gradient, coupling = reduced[np.ix_(free, free)], gradient[free], coupling[:, free]
        focal_spread = np.inf if held else float(np.sqrt(abs(np.linalg.inv(reduced)[-1, -1])))
        cost = self._cost(now, now.noise, nearness_spread) + 1e-12
        for _ in range(_DAMPINGS):
            step = -np.linalg.solve(reduced + self._damping * np.diag(reduced.diagonal()), gradient)
            cameras = now.cameras.moved((self._freedoms[:, free] @ step).reshape(-1, UNKNOWNS))
            # Nothing lies beyond infinity.
            nearness = np.maximum(now.nearness - (pull + coupling @ step) / diagonal, 0)
            seen = Projection(self._bundle, cameras, cameras, nearness)
            error = self._bundle.per_corner(seen.error)
            trial = Solution(cameras, nearness, error, diagonal**-0.5, focal_spread)
            if (gain := 1 - self._cost(trial, now.noise, nearness_spread) / cost) > 0:
                self.solution, self._seen = trial, seen
                self._damping = max(self._damping / 10, 1e-8)
                return gain
            self._damping *= 30
        self.solution, self._damping = replace(now, log_focal_std=focal_spread), _FIRST_DAMPING
        return 0

    def settle(self, most_steps: int, nearness_spread: float = 1, held: Held = None) -> None:
        self._damping = _FIRST_DAMPING
        for _ in range(most_steps):
            if self.improve(nearness_spread, held) < _SETTLED:
                break


def resected(bundle: Bundle, solution: Solution, cameras: Cameras, *, travels: bool) -> Cameras:
    """Fits each of `cameras` by itself to the corners of a solution. One that sees none stays."""
    free = TURN + (CENTRE if travels else FOCAL)
    bounds = bundle.camera.searchsorted(np.arange(len(cameras.focal) + 1))
    # Damps the steps of a camera that sees too few corners.
    stiffness = (cameras.focal.min() / 50) ** 2 * np.eye(len(free))
    for round in range(3):
        seen = Projection(bundle, solution.cameras, cameras, solution.nearness)
        trust = solution.trust[bundle.corner] / bundle.slack**2
        if round:
            trust = trust / (1 + trust * (seen.error**2).sum(axis=0) / _CAUCHY**2)
        grams = _grams(
            np.concatenate([seen.by_camera[free], [seen.error]]) * np.sqrt(trust), bounds
        )
        step = np.zeros((len(grams), UNKNOWNS))
        step[:, free] = -np.linalg.solve(grams[:, :-1, :-1] + stiffness, grams[:, :-1, -1:])[..., 0]
        cameras = cameras.moved(step)
    return cameras
