"""Solves the keyframes of a camera that changes its place."""

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import NDArray
from .adjusting import Adjuster, Solution
from .bundle import Bundle, Cameras
from .following import FEWEST_CORNERS

with needs_extra("video"):
    import cv2

# How far the nearness may stray from the usual one: in steps while the turns are held, and after.
_LOOSENING, _LOOSE = (0.1, 0.3, 1, 2), 2
_FOCAL_SPREAD = 0.1
# Only a turn of so many radians shows the focal length. Without one, the corners' drift would.
_TELLING_TURN = 0.05
# Flat ground fits two motions alike. The one that turns less is taken, unless its errors are larger
# by this share.
_BENEFIT_OF_DOUBT = 0.1
_EPIPOLAR_PIXELS, _SMALL_ERROR = 0.7, 0.3


def _turn_between(before: NDArray, after: NDArray, focal: float) -> NDArray | None:
    """From the essential matrix of two keyframes, where they have one."""
    if len(before) < FEWEST_CORNERS or np.median(np.hypot(*(after - before).T)) < _EPIPOLAR_PIXELS:
        return None
    search = cv2.LMEDS, 0.99, _EPIPOLAR_PIXELS / focal, 60
    try:
        essential = cv2.findEssentialMat(before / focal, after / focal, np.eye(3), *search)[0]
    except cv2.error:  # its solver asserts on five corners that have not moved
        return None
    if essential is None or not np.isfinite(essential).all():
        return None
    return np.asarray(max(cv2.decomposeEssentialMat(essential[:3])[:2], key=np.trace))


def _turns_by_pairs(bundle: Bundle, guess: Cameras) -> NDArray:
    rotations = [np.eye(3)]
    places = np.where(bundle.anchor[:, None] == 0, bundle.first_pixel, np.nan)
    for key in range(1, len(guess.focal)):
        earlier, seen = places, bundle.camera == key
        places = np.where(bundle.anchor[:, None] == key, bundle.first_pixel, np.nan)
        places[bundle.corner[seen]] = bundle.pixel[seen]
        both = ~np.isnan(earlier + places)[:, 0]
        if (turn := _turn_between(earlier[both], places[both], guess.focal[0])) is None:
            turn = guess.rotation[key] @ guess.rotation[key - 1].T
        rotations.append(turn @ rotations[-1])
    return np.array(rotations)


def solve_travelling(bundle: Bundle, guess: Cameras, size: NDArray) -> Solution:
    """A shift of the picture may be a turn or a step aside, so it starts from three sets of turns.
    It also starts from what is low in the picture being near, which keeps the scene from being
    turned inside out."""
    nearness = np.maximum(1 + 3 * bundle.first_pixel[:, 1] / size[1], 0.4)
    focal = np.full_like(guess.focal, guess.focal[0])

    def started(rotation: NDArray) -> Adjuster:
        start = Cameras(rotation, guess.centre, focal)
        adjuster = Adjuster(bundle, start, (focal[0], _FOCAL_SPREAD), nearness)
        for spread in _LOOSENING:
            adjuster.improve(spread, held="turns")
        adjuster.settle(4, _LOOSE, held="focal")
        return adjuster

    unturned = np.broadcast_to(np.eye(3), guess.rotation.shape)
    tries = [started(turns) for turns in (unturned, _turns_by_pairs(bundle, guess), guess.rotation)]
    errors = [
        np.average(np.log(t.solution.error + _SMALL_ERROR), weights=bundle.count) for t in tries
    ]
    adjuster = tries[np.argmin(errors + _BENEFIT_OF_DOUBT * np.array([0, 0.5, 1]))]
    adjuster.settle(12, _LOOSE, held="focal")
    if adjuster.solution.cameras.turn > _TELLING_TURN:
        adjuster.settle(12, _LOOSE)
    return adjuster.solution
