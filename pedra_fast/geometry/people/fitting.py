"""Fits a stretch's pose to every cue. The focal length is the weakest unknown, and may have several
likely values, so the rest is fitted under each of a range of them."""

from dataclasses import dataclass

import numpy as np

from ...data import CameraSegment
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from .edges import FEWEST_LINES, EdgeCue
from .lens import LENSES, Lens, bell, likelihood, usual_focal, weighed
from .paving import GroundCue, no_ground
from .pose import BEARING, HEIGHT, LENS, PITCH, ROLL, TRAVEL, Poses
from .sightings import Sightings
from .solver import Cue, Fits, cost_of, solved
from .walkers import HeightCue, heading_cost

# Weak priors, which decide only what the cues leave open.
_ROLL_SPREAD, _PITCH_SPREAD = np.radians(3), np.radians(30)
_USUAL_PITCH, _STARTING_PITCHES = np.radians(15), np.radians([2, 15, 40])
_PITCHES_FOR_EDGES = np.radians([0, 10, 20, 35])
_LENS_STRIDE, _ROUGH_STEPS = 3, 6
# In twice the log-likelihood: ground that suits the people so much worse is not theirs.
_CONTRADICTION = 40
_TILT = [PITCH, ROLL, HEIGHT]
# As shares of the travel: its least doubt, and more for each pixel by which the corners stray.
_LEAST_TRAVEL_SPREAD, _SPREAD_BY_MISFIT = 0.04, 0.15


@dataclass(frozen=True)
class Fit:
    pose: Poses  # one
    doubts: Poses  # pairs that are one standard deviation to either side, in independent directions
    lens: Lens


class _Priors:
    def errors(self, poses: Poses) -> NDArray:
        return np.hstack(
            [(poses[PITCH] - _USUAL_PITCH) / _PITCH_SPREAD, poses[ROLL] / _ROLL_SPREAD]
        )

    def judged(self, errors: NDArray) -> tuple[NDArray, NDArray]:
        return np.ones_like(errors), (errors**2).sum(axis=1)


def _best(fits: Fits) -> Poses:
    return fits[fits.cost.argmin(0, keepdims=True)].poses


def _nearest(fits: Fits, lens: float) -> Poses:
    """The likeliest of those under about that lens."""
    return _best(fits[np.argsort(np.abs(LENSES - lens))[:2]])


def _standing(seen: Sightings, lens: float, cues: list[Cue], stature: float) -> Poses:
    starts = Poses(np.array([[lens, 0, 0, 0, 0, 0]])).having(PITCH, _STARTING_PITCHES)
    heights = seen.nearness_by_foot(starts) / seen.nearness_by_height(starts, stature)
    height = np.log(np.median(heights, axis=1).clip(1, 500))
    return _best(solved(cues, starts.having(HEIGHT, height), _TILT))


def _travelling(pose: Poses, cues: list[Cue], ground: GroundCue) -> tuple[Poses, float]:
    """Also how far its travel may be off. A camera that rises tilts the people's horizon until its
    travel is about right, so they are fitted anew under each guess."""
    guesses = solved(cues, pose.having(TRAVEL, ground.guesses(pose)), _TILT).poses
    joint = _best(solved([*cues, ground], guesses, [*_TILT, TRAVEL]))
    if cost_of(cues, joint).item() > cost_of(cues, guesses).min() + _CONTRADICTION:
        raise no_ground()
    return ground.searched(joint)


def _with_edges(
    cues: list[Cue], lines: NDArray, plain: Poses, free: list[int]
) -> tuple[EdgeCue, Fits]:
    """Under each lens of `plain`. People at one distance hardly show the pitch, and edges show it
    only from near by, so other pitches are tried under some of the lenses."""

    def fitted(edges: EdgeCue, starts: Poses) -> Fits:
        blurred, unknowns = edges.blurred(), [*free, BEARING]
        rough = solved([*cues, blurred], blurred.aimed(starts), unknowns, _ROUGH_STEPS)
        return solved([*cues, edges], rough.poses, unknowns, 2 * _ROUGH_STEPS)

    some = plain.values[len(plain) // 4 :: _LENS_STRIDE]
    starts = Poses(np.repeat(some, len(_PITCHES_FOR_EDGES), axis=0))
    starts = starts.having(PITCH, np.tile(_PITCHES_FOR_EDGES, len(some)))
    starts = solved(
        cues, starts, [unknown for unknown in free if unknown != PITCH], _ROUGH_STEPS
    ).poses
    usual = Poses(plain.values[[len(plain) * 2 // 5]])
    best = _best(fitted(EdgeCue.of(lines, usual), Poses(np.vstack([some, starts.values]))))
    edges = EdgeCue.of(lines, best)
    fits = fitted(
        edges, Poses(np.vstack([plain.values, best.through_lenses(plain[LENS][:, 0]).values]))
    )
    return edges, fits[np.arange(len(plain)) + len(plain) * fits.cost.reshape(2, -1).argmin(axis=0)]


def _doubts(fits: Fits, travel_spread: float) -> NDArray:
    """Of one fit, in all but its focal length."""
    variances, ways = np.linalg.eigh(np.linalg.pinv(fits.information[0], hermitian=True))
    steps = (ways * np.sqrt(variances.clip(0))).T
    # Its own search says how far the travel may be off.
    steps = steps.clip(-0.5, 0.5) * np.isin(np.arange(6), _TILT)
    steps = np.vstack([steps[steps.any(axis=1)], travel_spread * np.eye(6)[TRAVEL]])
    return np.asarray((fits.poses.values + steps[:, None] * [[-1], [1]]).reshape(-1, 6))


def fit_pose(
    seen: Sightings,
    stretch: CameraSegment,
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
        share = np.hypot(_LEAST_TRAVEL_SPREAD, _SPREAD_BY_MISFIT * stretch.reprojection_error)
        travel_spread = float(np.hypot(travel_spread, share * pose[TRAVEL].item()))
        cues, free = [*cues, ground], [*free, TRAVEL]

    lenses = usual + (np.zeros(1) if known_focal else LENSES)
    plain = fits = solved(cues, pose.through_lenses(lenses), free)
    sizes = [unknown for unknown in free if unknown not in (PITCH, ROLL)]
    every_cue, evidence = cues, {}
    if len(stretch.lines) >= FEWEST_LINES:
        edges, fits = _with_edges(cues, stretch.lines, plain.poses, free)
        every_cue, free = [*cues, edges], [*free, BEARING]
    if known_focal:
        return Fit(fits.poses, Poses(_doubts(fits, travel_spread)), Lens(0, 0, ["given"]))

    evidence["heights"] = likelihood(plain.cost)
    if fits is not plain:
        evidence["edges"] = likelihood(fits.cost - plain.cost)
    if stretch.log_focal_std:
        evidence["motion"] = bell(-usual, stretch.log_focal_std)
    if settings.use_headings:
        # The edges' best poses jump from lens to lens, which would read as evidence.
        likeliest = weighed(evidence).value
        smooth = (
            plain
            if fits is plain
            else solved(cues, _nearest(fits, likeliest).through_lenses(lenses), sizes)
        )
        evidence["headings"] = likelihood(heading_cost(seen, smooth.poses, settings))
    lens = weighed(evidence)
    final = solved(
        every_cue, _nearest(fits, lens.value).through_lenses(np.array([usual + lens.value])), free
    )
    around = usual + lens.value + lens.spread * np.array([-1, 1])
    sides = solved(cues, final.poses.through_lenses(around), sizes).poses.values
    return Fit(final.poses, Poses(np.vstack([_doubts(final, travel_spread), sides])), lens)
