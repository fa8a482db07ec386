"""Fits a stretch's pose to every cue. The focal length is the weakest unknown, and may have several
likely values, so the rest is fitted under each of a range of them."""

from dataclasses import dataclass

import numpy as np

from ...data import Stretch
from ...kernels.arrays import Host
from ...settings import GeometrySettings
from .edges import FEWEST_LINES, EdgeCue
from .lens import LENSES, Lens, bell, likelihood, usual_focal, weighed
from .paving import GroundCue
from .pose import BEARING, HEIGHT, PITCH, ROLL, TRAVEL, Poses
from .sightings import Sightings
from .solver import Cue, Fits, solved
from .walkers import HeightCue, heading_cost

# Weak priors, which decide only what the cues leave open.
_ROLL_SPREAD, _PITCH_SPREAD = np.radians(3), np.radians(30)
_USUAL_PITCH, _STARTING_PITCHES = np.radians(15), np.radians([2, 15, 40])
_TILT = [PITCH, ROLL, HEIGHT]
_LEAST_TRAVEL_SPREAD = 0.04


@dataclass(frozen=True)
class Fit:
    pose: Poses  # one
    doubts: Poses  # pairs that are one standard deviation to either side, in independent directions
    lens: Lens


class _Priors:
    def errors(self, poses: Poses) -> Host:
        return np.hstack(
            [(poses[PITCH] - _USUAL_PITCH) / _PITCH_SPREAD, poses[ROLL] / _ROLL_SPREAD]
        )

    def judged(self, errors: Host) -> tuple[Host, Host]:
        return np.ones_like(errors), (errors**2).sum(axis=1)


def _best(fits: Fits) -> Poses:
    return Poses(fits.poses.values[[fits.cost.argmin()]])


def _standing(seen: Sightings, lens: float, cues: list[Cue], stature: float) -> Poses:
    starts = Poses(np.array([[lens, 0, 0, 0, 0, 0]])).having(PITCH, _STARTING_PITCHES)
    heights = seen.nearness_by_foot(starts) / seen.nearness_by_height(starts, stature)
    height = np.log(np.median(heights, axis=1).clip(1, 500))
    return _best(solved(cues, starts.having(HEIGHT, height), _TILT))


def _travelling(pose: Poses, cues: list[Cue], ground: GroundCue) -> tuple[Poses, float]:
    """Also how far its travel may be off. A camera that rises tilts the people's horizon until its
    travel is about right, so they are fitted anew under each guess."""
    guesses = solved(cues, pose.having(TRAVEL, ground.guesses(pose)), _TILT).poses
    pose, spread = ground.searched(_best(solved([*cues, ground], guesses, [*_TILT, TRAVEL])))
    return pose, float(np.hypot(spread, _LEAST_TRAVEL_SPREAD * pose[TRAVEL].item()))


def _doubts(fits: Fits, travel_spread: float) -> Host:
    """Of one fit, in all but its focal length."""
    variances, ways = np.linalg.eigh(np.linalg.pinv(fits.information[0], hermitian=True))
    steps = (ways * np.sqrt(variances.clip(0))).T
    # Its own search says how far the travel may be off.
    steps = steps.clip(-0.5, 0.5) * np.isin(np.arange(6), _TILT)
    steps = np.vstack([steps[steps.any(axis=1)], travel_spread * np.eye(6)[TRAVEL]])
    return np.asarray((fits.poses.values + steps[:, None] * [[-1], [1]]).reshape(-1, 6))


def fit_pose(
    seen: Sightings,
    stretch: Stretch,
    size: tuple[int, int],
    known_focal: float | None,
    settings: GeometrySettings,
) -> Fit:
    """`known_focal` is that of the stretch's typical view."""
    usual = float(np.log((known_focal or usual_focal(size, settings)) / stretch.focal))
    cues: list[Cue] = [_Priors(), HeightCue(seen, settings)]
    pose, free, travel_spread = _standing(seen, usual, cues, settings.person_height), _TILT, 0.0
    if stretch.motion == "travelling":
        ground = GroundCue.of(stretch.points, pose)
        pose, travel_spread = _travelling(pose, cues, ground)
        cues, free = [*cues, ground], [*free, TRAVEL]

    lenses, evidence = usual + (np.zeros(1) if known_focal else LENSES), {}
    fits = plain = solved(cues, pose.through_lenses(lenses), free)
    if len(stretch.lines) >= FEWEST_LINES:
        edges, free = EdgeCue.of(stretch.lines, pose), [*free, BEARING]
        rough = solved([*cues, edges.blurred()], edges.blurred().aimed(plain.poses), free)
        cues = [*cues, edges]
        fits = solved(cues, rough.poses, free)
    if known_focal:
        return Fit(fits.poses, Poses(_doubts(fits, travel_spread)), Lens(0, 0, ["given"]))

    # Heights alone are not asked: the depth of a body bends them as a shorter lens would.
    if fits is not plain:
        evidence["edges"] = likelihood(fits.cost - plain.cost)
    if stretch.focal_spread:
        evidence["motion"] = bell(-usual, stretch.focal_spread)
    if settings.use_headings:
        evidence["headings"] = likelihood(heading_cost(seen, plain.poses, settings))
    lens = weighed(evidence)
    nearest = Poses(fits.poses.values[[np.abs(LENSES - lens.value).argmin()]])
    final = solved(cues, nearest.through_lenses(np.array([usual + lens.value])), free)
    around = usual + lens.value + lens.spread * np.array([-1, 1, 0])
    *sides, middle = np.array([np.interp(around, lenses, v) for v in plain.poses.values.T]).T
    doubts = np.vstack([_doubts(final, travel_spread), final.poses.values + sides - middle])
    return Fit(final.poses, Poses(doubts), lens)
