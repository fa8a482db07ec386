"""Decides how the camera moves over a few seconds, and recovers it in every frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ..data.scene import Motion
from ..kernels.arrays import Host
from .bundle import Adjuster, Bundle, Cameras, Solution, resected
from .following import FEWEST_CORNERS, Followed

# A keyframe follows after so many seconds, or before so few of the last one's corners are left.
_KEYFRAME_SECONDS, _SHARED_CORNERS = 0.5, 0.6
# Where fits start, in long sides of the picture, and how far they may stray, in logarithms. A pan
# that was made by cropping fits only an endless focal length.
_USUAL_FOCAL, _FOCAL_SPREAD_TURNING, _FOCAL_SPREAD_TRAVELLING = 0.96, 1.0, 0.1
# In pixels, as after one second: an error that is only noise, the least that may be parallax, and
# one that no camera explains.
_NOISE, _LEAST_PARALLAX, _UNSTEADY = 0.35, 0.6, 4.0
# A camera travels if that more than halves the error of so many corners, of all or of the lowest.
# Cars and reflections move some corners, but parallax moves all that are near.
_PARALLAX_SHARE, _LOWEST_SHARE = 0.4, 0.2
# How far the nearness may stray from the usual one, step by step.
_LOOSENING = (0.02, 0.05, 0.15, 0.5, *[2] * 12)
_TURNING_STEPS, _SETTLED = 10, 0.01


@dataclass(frozen=True)
class Recovered:
    motion: Motion
    cameras: Cameras  # of every frame
    focal_spread: float = np.inf
    points: Host | None = None  # as in Stretch


def _keyframes(frames: Sequence[Followed], times: Host) -> Host:
    keys = [0]
    for index in range(1, len(frames) - 1):
        key, following = frames[keys[-1]].ids, frames[index + 1].ids
        shared = following.searchsorted(key[-1], "right") if len(key) else 0
        late = times[index] - times[keys[-1]] >= _KEYFRAME_SECONDS - 1e-6
        lasting = (
            max(frames[min(keys[-1] + 1, index)].ids.searchsorted(key[-1], "right"), 1)
            if len(key)
            else 0
        )
        if late or shared < _SHARED_CORNERS * lasting:
            keys.append(index)
    return np.array([*keys, len(frames) - 1])


class _Sightings:
    """Of the corners that two keyframes see."""

    def __init__(self, frames: Sequence[Followed], times: Host, keys: Host, size: Host) -> None:
        frame = np.repeat(np.arange(len(frames)), [len(f.ids) for f in frames])
        ids = np.concatenate([f.ids for f in frames])
        pixel = np.concatenate([f.points for f in frames]) - (size - 1) / 2
        keyed = np.flatnonzero(np.isin(frame, keys))
        names, first, count = np.unique(ids[keyed], return_index=True, return_counts=True)
        names, first = names[count > 1], keyed[first[count > 1]]
        known = np.isin(ids, names)
        self._keys, self._anchor, self._first_pixel = keys, frame[first], pixel[first]
        self._frame, self._corner, self._pixel = (
            frame[known],
            names.searchsorted(ids[known]),
            pixel[known],
        )
        self._slack = np.sqrt(
            (np.abs(times[self._frame] - times[self._anchor][self._corner]) + 0.25) / 1.25
        )

    def _bundle(self, rows: Host | slice, camera: Host) -> Bundle:
        anchor = self._keys.searchsorted(self._anchor)
        return Bundle(
            anchor,
            self._first_pixel,
            self._corner[rows],
            camera,
            self._pixel[rows],
            self._slack[rows],
        )

    def in_keyframes(self) -> Bundle:
        rows = np.isin(self._frame, self._keys) & (self._frame > self._anchor[self._corner])
        return self._bundle(rows, self._keys.searchsorted(self._frame[rows]))

    def in_all_frames(self) -> Bundle:
        return self._bundle(slice(None), self._frame)


def _chained(frames: Sequence[Followed], size: Host) -> Cameras:
    """A first guess, from each step's shift, turn and zoom."""
    scale, shift = np.array([(f.scale, f.shift) for f in frames[1:]]).T
    middle = complex(*(size - 1) / 2)
    focal = _USUAL_FOCAL * size.max() / np.r_[1, np.abs(scale)].cumprod().clip(0.05, 20)
    aim = (scale * middle + shift - middle) / focal[:-1]
    rotations = [np.eye(3)]
    for step in Rotation.from_rotvec(np.c_[aim.imag, -aim.real, -np.angle(scale)]).as_matrix():
        rotations.append(step @ rotations[-1])
    return Cameras(np.array(rotations), np.zeros((len(frames), 3)), focal)


def _between(keyed: Cameras, key_times: Host, times: Host) -> Cameras:
    rotation = Slerp(key_times, Rotation.from_matrix(keyed.rotation))(times).as_matrix()
    *centre, focal = (np.interp(times, key_times, v) for v in (*keyed.centre.T, keyed.focal))
    return Cameras(rotation, np.column_stack(centre), focal)


def _is_common(shown: Host, bundle: Bundle) -> bool:
    """Whether many sightings are of corners that show something, in all or low in the picture."""
    y = bundle.first_pixel[:, 1]
    lowest = y >= np.quantile(y, 1 - _LOWEST_SHARE)
    return any(
        np.average(shown, weights=bundle.count * part) >= _PARALLAX_SHARE for part in (1, lowest)
    )


def _turning(bundle: Bundle, guess: Cameras) -> Solution:
    adjuster = Adjuster(bundle, guess, (guess.focal[0], _FOCAL_SPREAD_TURNING), None)
    for _ in range(_TURNING_STEPS):
        if adjuster.improve() < _SETTLED:
            break
    return adjuster.solution


def _travelling(bundle: Bundle, guess: Cameras, size: Host) -> Solution:
    """It starts from what is low in the picture being near, which keeps it from the mirror image in
    which the scene is inside out."""
    nearness = np.maximum(1 + 3 * bundle.first_pixel[:, 1] / size[1], 0.4)
    focal, prior = guess.focal[0], (guess.focal[0], _FOCAL_SPREAD_TRAVELLING)

    def solved(rotation: Host) -> Solution:
        start = Cameras(rotation, guess.centre, np.full_like(guess.focal, focal))
        adjuster = Adjuster(bundle, start, prior, nearness)
        for spread in _LOOSENING:
            if adjuster.improve(spread) < _SETTLED and spread == _LOOSENING[-1]:
                break
        return adjuster.solution

    # A shift of the picture may be a turn or a step aside.
    tries = map(solved, (guess.rotation, np.broadcast_to(np.eye(3), guess.rotation.shape)))
    return min(tries, key=lambda solution: bundle.count @ np.log(solution.error + _NOISE))


def _points(bundle: Bundle, solution: Solution) -> Host:
    anchors = solution.cameras[bundle.anchor]
    rays = np.einsum("nji,nj->ni", anchors.rotation, bundle.first_rays(solution.cameras))
    # A corner's errors add up, so its later sightings tell little more.
    spread = solution.nearness_spread * np.sqrt(bundle.count)
    columns = np.column_stack([anchors.centre, rays, solution.nearness, spread])
    return np.asarray(columns[solution.error < max(3 * solution.noise, _NOISE)])


def recover(frames: Sequence[Followed], times: Host, size: Host) -> Recovered:
    count = len(frames)
    still = Cameras(
        np.tile(np.eye(3), (count, 1, 1)),
        np.zeros((count, 3)),
        np.full(count, _USUAL_FOCAL * size.max()),
    )
    if count < 2 or np.mean([frame.travel is not None for frame in frames[1:]]) < 0.5:
        return Recovered("unseen", still)
    keys = _keyframes(frames, times)
    sightings = _Sightings(frames, times, keys, size)
    bundle = sightings.in_keyframes()
    if len(bundle.anchor) < FEWEST_CORNERS:
        return Recovered("unseen", still)
    unmoved = bundle.per_corner((bundle.pixel - bundle.first_pixel[bundle.corner]).T)
    if not _is_common(unmoved > _NOISE, bundle):
        return Recovered("static", still)

    guess = _chained(frames, size)[keys]
    solution, travels = _turning(bundle, guess), False
    if _is_common(solution.error > _LEAST_PARALLAX, bundle):
        moved = _travelling(bundle, guess, size)
        travels = _is_common(solution.error > np.maximum(2 * moved.error, _LEAST_PARALLAX), bundle)
        solution = moved if travels else solution
    if solution.noise > _UNSTEADY:
        return Recovered("unsteady", still)
    if not travels and not _is_common(unmoved > np.maximum(1.5 * solution.error, _NOISE), bundle):
        return Recovered("static", still)
    cameras = _between(solution.cameras, times[keys], times)
    cameras = resected(sightings.in_all_frames(), solution, cameras, travels=travels)
    if travels:
        return Recovered("travelling", cameras, solution.focal_spread, _points(bundle, solution))
    return Recovered("rotating", cameras, solution.focal_spread)
