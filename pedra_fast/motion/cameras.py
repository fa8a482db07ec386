"""Decides how the camera moves over a few seconds, and recovers it in every frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ..data.camera import MotionType
from ..kernels.arrays import NDArray
from .adjusting import Adjuster, Solution, resected
from .bundle import Bundle, Cameras
from .corners import Corners
from .following import FEWEST_CORNERS, Followed
from .travelling import solve_travelling

# In long sides of the picture.
USUAL_FOCAL = 0.96
# Of its logarithm, and wide, since a pan that was made by cropping fits only an endless one.
_FOCAL_SPREAD = 1.0
# In pixels, as after one second: an error that is only noise, the least that may be parallax, and
# one that no camera explains.
_NOISE, _LEAST_PARALLAX, _UNSTEADY = 0.35, 0.6, 4.0
# A camera travels if that more than halves the error of so many corners, of all or of the lowest.
# Cars and reflections move some corners, but parallax moves all that are near.
_PARALLAX_SHARE, _LOWEST_SHARE = 0.4, 0.2
# Corners drift by this share of their way, which is no parallax either.
_DRIFT = 0.025
# Under the first share, corners that never move are a caption or a car's bonnet. Over it, with the
# second among the lowest, it is the others that are on something which passes.
_STILL_SHARE, _STILL_LOW_SHARE = 0.4, 0.15
# Fewer in a keyframe, or corners that last for fewer keyframes, may all be shadows or grain. They
# are believed only if they fit to within so many pixels.
_FEW_CORNERS, _SHORT_LIFE, _CLOSE_FIT = 60, 1.5, 1.0


@dataclass(frozen=True)
class Recovered:
    motion: MotionType
    cameras: Cameras  # of every frame
    focal_spread: float = np.inf
    points: NDArray | None = None  # as in Stretch
    misfit: float = 0


def _chained(frames: Sequence[Followed], size: NDArray) -> Cameras:
    """A first guess, from each step's shift, turn and zoom."""
    scale, shift = np.array([(f.scale, f.shift) for f in frames[1:]]).T
    middle = complex(*(size - 1) / 2)
    focal = USUAL_FOCAL * size.max() / np.r_[1, np.abs(scale)].cumprod().clip(0.05, 20)
    aim = (scale * middle + shift - middle) / focal[:-1]
    rotations = [np.eye(3)]
    for step in Rotation.from_rotvec(np.c_[aim.imag, -aim.real, -np.angle(scale)]).as_matrix():
        rotations.append(step @ rotations[-1])
    return Cameras(np.array(rotations), np.zeros((len(frames), 3)), focal)


def _between(keyed: Cameras, key_times: NDArray, times: NDArray) -> Cameras:
    rotation = Slerp(key_times, Rotation.from_matrix(keyed.rotation))(times).as_matrix()
    *centre, focal = (np.interp(times, key_times, v) for v in (*keyed.centre.T, keyed.focal))
    return Cameras(rotation, np.column_stack(centre), focal)


def _shares(shown: NDArray, bundle: Bundle) -> list[float]:
    """Of the sightings whose corners show something: among all, and low in the picture."""
    y = bundle.first_pixel[:, 1]
    lowest = y >= np.quantile(y, 1 - _LOWEST_SHARE)
    return [float(np.average(shown, weights=bundle.count * part)) for part in (1, lowest)]


def _is_common(shown: NDArray, bundle: Bundle) -> bool:
    return max(_shares(shown, bundle)) >= _PARALLAX_SHARE


def _shifts(bundle: Bundle) -> NDArray:
    return bundle.per_corner((bundle.pixel - bundle.first_pixel[bundle.corner]).T)


def _solved(bundle: Bundle, guess: Cameras, size: NDArray) -> tuple[MotionType, Solution]:
    turning = Adjuster(bundle, guess, (guess.focal[0], _FOCAL_SPREAD), None)
    turning.settle(10)
    error, least = turning.solution.error, _LEAST_PARALLAX + _DRIFT * _shifts(bundle)
    if _is_common(error > least, bundle):
        moved = solve_travelling(bundle, guess, size)
        if _is_common(error > np.maximum(2 * moved.error, least), bundle):
            return "travelling", moved
    explained = _is_common(_shifts(bundle) > np.maximum(1.5 * error, _NOISE), bundle)
    return "rotating" if explained else "static", turning.solution


def _points(bundle: Bundle, solution: Solution) -> NDArray:
    anchors = solution.cameras[bundle.anchor]
    rays = np.einsum("nji,nj->ni", anchors.rotation, bundle.first_rays(solution.cameras))
    # A corner's errors add up, so its later sightings tell little more.
    spread = solution.nearness_spread * np.sqrt(bundle.count)
    columns = np.column_stack([anchors.centre, rays, solution.nearness, spread])
    return np.asarray(columns[solution.error < max(3 * solution.noise, _NOISE)])


def recover(frames: Sequence[Followed], times: NDArray, size: NDArray) -> Recovered:
    count, focal = len(frames), USUAL_FOCAL * size.max()
    still = Cameras(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3)), np.full(count, focal))
    if (
        count < 2
        or len((corners := Corners.of(frames, times, size)).everywhere.anchor) < FEWEST_CORNERS
    ):
        return Recovered("unseen", still)
    bundle = corners.in_keyframes()
    moves = _shifts(bundle) > _NOISE
    unmoved, unmoved_low = _shares(~moves, bundle)
    if not _is_common(moves, bundle) or (unmoved > _STILL_SHARE and unmoved_low > _STILL_LOW_SHARE):
        return Recovered("static", still)
    if unmoved < _STILL_SHARE and moves.sum() >= FEWEST_CORNERS:
        corners = corners.where(moves)
        bundle = corners.in_keyframes()

    motion, solution = _solved(bundle, _chained(frames, size)[corners.keys], size)
    few = len(bundle.corner) < _FEW_CORNERS * (len(corners.keys) - 1)
    if (few or bundle.count.mean() < _SHORT_LIFE) and solution.noise > _CLOSE_FIT:
        return Recovered("unseen", still)
    if motion == "static" or solution.noise > _UNSTEADY:
        return Recovered("unsteady" if solution.noise > _UNSTEADY else "static", still)
    travels = motion == "travelling"
    cameras = _between(solution.cameras, times[corners.keys], times)
    cameras = resected(corners.everywhere, solution, cameras, travels=travels)
    points = _points(bundle, solution) if travels else None
    return Recovered(motion, cameras, solution.log_focal_std, points, solution.noise)
