"""Fits one still camera to the boxes of people who stand on flat ground.

Box heights fix the horizon and the scale across the picture, but hardly the focal length, which
stretches the ground in depth. That comes from a second cue: how fast people walk does not depend on
their heading. No speed is assumed; only ratios of speeds enter.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..kernels.arrays import Host
from ..settings import GeometrySettings
from .pose import Pose, focal_length

# Weak priors, which decide only what the people leave open: the spread of the log focal length
# around that of `usual_fov`, of the roll, and of the pitch around a typical one.
_FOCAL_SPREAD, _ROLL_SPREAD, _PITCH_SPREAD = 0.35, np.radians(3), np.radians(30)
_USUAL_PITCH = np.radians(15)
_STARTING_PITCHES = np.radians([2, 15, 40])
# The unknowns: log focal length over the usual one, pitch, roll, and log height.
_BOUNDS = ([-2, -0.8, -0.8, np.log(0.1)], [2.5, 1.5, 0.8, np.log(1000)])
# Cauchy's constant for 95% efficiency, in standard deviations.
_CAUCHY = 2.385
_REWEIGHTINGS = 4
# Lens distortion, slopes and the way boxes are drawn do not average out, so a cue never counts
# for more than this many boxes or strides.
_MOST_EVIDENCE = 200
# A stride joins boxes this many samples apart, and counts if it is this many times its own noise.
_STRIDE_SAMPLES, _CLEAR_STRIDE = 3, 3.0


@dataclass(frozen=True)
class Sightings:
    """Whole people, sorted by track and time."""

    foot: Host  # [N, 2], from the image's centre
    height: Host
    time: Host
    track: Host


class _Cue:
    """Log errors with one random effect for each track, reweighted against outliers. A person may
    be tall or quick throughout, so one long track does not outweigh many short ones."""

    def __init__(
        self,
        errors: Callable[[Pose], Host],
        track: Host,
        spreads: tuple[float, float],
        *,
        free: bool,
    ) -> None:
        """`spreads` are within and between tracks. A `free` cue says nothing of its own mean."""
        self._errors, self._spreads, self._free = errors, spreads, free
        self._track = np.unique(track, return_inverse=True)[1]
        self._worth = min(1, _MOST_EVIDENCE / len(track))
        self._row_weight, self._track_weight = np.ones(len(track)), np.ones(self._track.max() + 1)

    def _deviations(self, pose: Pose) -> tuple[Host, Host]:
        """In standard deviations: of each row from its track's mean, and of that mean."""
        error, (within, between) = self._errors(pose), self._spreads
        rows = np.bincount(self._track, self._row_weight)
        mean = np.bincount(self._track, self._row_weight * error) / rows
        variance = between**2 + within**2 / rows
        centre = np.average(mean, weights=self._track_weight / variance) if self._free else 0
        return (error - mean[self._track]) / within, (mean - centre) / np.sqrt(variance)

    def residuals(self, pose: Pose) -> Host:
        weights = np.concatenate([self._row_weight, self._track_weight]) * self._worth
        return np.asarray(np.concatenate(self._deviations(pose)) * np.sqrt(weights))

    def reweight(self, pose: Pose) -> float:
        """Returns the robust cost."""
        rows, tracks = (1 + (deviation / _CAUCHY) ** 2 for deviation in self._deviations(pose))
        self._row_weight, self._track_weight = 1 / rows, 1 / tracks
        return float(self._worth * _CAUCHY**2 * (np.log(rows).sum() + np.log(tracks).sum()))


def _height_cue(seen: Sightings, settings: GeometrySettings) -> _Cue:
    def errors(pose: Pose) -> Host:
        ratio = pose.box_height(seen.foot, settings.person_height) / seen.height
        # The logarithm, continued as a line where a foot nears the horizon or passes it.
        return np.asarray(np.log(np.maximum(ratio, 0.25)) + 4 * np.minimum(ratio - 0.25, 0))

    return _Cue(errors, seen.track, (settings.box_noise, settings.height_spread), free=False)


def _heading_cue(seen: Sightings, pose: Pose, settings: GeometrySettings) -> _Cue | None:
    """From the strides that stand clear of the noise under a first `pose`."""
    end = np.arange(_STRIDE_SAMPLES, len(seen.track))
    end = end[seen.track[end] == seen.track[end - _STRIDE_SAMPLES]]

    def lengths(pose: Pose) -> Host:
        ground = pose.ground(seen.foot)
        return np.asarray(np.hypot(*(ground[end] - ground[end - _STRIDE_SAMPLES]).T))

    slip = np.outer(seen.height[end] * settings.box_noise / 2, (0, 1))
    noise = np.hypot(*(pose.ground(seen.foot[end] - slip) - pose.ground(seen.foot[end])).T)
    # A box's centre also sways with the arms and legs.
    sway = settings.box_noise * settings.person_height
    end = end[lengths(pose) > _CLEAR_STRIDE * np.hypot(noise, sway)]
    if len(end) < 2:
        return None
    seconds = seen.time[end] - seen.time[end - _STRIDE_SAMPLES]
    return _Cue(
        lambda pose: np.log(lengths(pose) / seconds + 1e-9),
        seen.track[end],
        (settings.speed_spread, settings.speed_spread),
        free=True,
    )


def fit_pose(seen: Sightings, size: tuple[int, int], settings: GeometrySettings) -> Pose:
    from scipy.optimize import least_squares  # slow to import, and not needed for other inputs

    known_focal = settings.fov and focal_length(size[0], settings.fov)
    usual_focal = focal_length(max(size), settings.usual_fov)

    def pose(x: Host) -> Pose:
        return Pose(known_focal or usual_focal * np.exp(x[0]), x[1], x[2], np.exp(x[3]))

    def priors(x: Host) -> Host:
        return np.asarray(
            (x[:3] - (0, _USUAL_PITCH, 0)) / (_FOCAL_SPREAD, _PITCH_SPREAD, _ROLL_SPREAD)
        )

    def solve(x: Host, cues: list[_Cue]) -> tuple[float, Host, list[_Cue]]:
        def residuals(x: Host) -> Host:
            return np.concatenate([priors(x), *(cue.residuals(pose(x)) for cue in cues)])

        for _ in range(_REWEIGHTINGS + 1):
            x = least_squares(residuals, x, bounds=_BOUNDS, ftol=1e-5).x
            cost = sum(cue.reweight(pose(x)) for cue in cues)
        return cost + float(priors(x) @ priors(x)), x, cues

    def start(pitch: float) -> Host:
        predicted = pose(np.array([0, pitch, 0, 0])).box_height(seen.foot, settings.person_height)
        return np.array([0, pitch, 0, np.log(np.clip(np.median(predicted / seen.height), 1, 500))])

    tries = (solve(start(pitch), [_height_cue(seen, settings)]) for pitch in _STARTING_PITCHES)
    _, x, cues = min(tries, key=lambda solution: solution[0])
    if settings.use_headings and not known_focal and (cue := _heading_cue(seen, pose(x), settings)):
        x = solve(x, [*cues, cue])[1]
    return pose(x)
