"""Tries a file's poses on its depth: tools differ in their direction, and in their unit."""

from collections.abc import Sequence

import numpy as np

from ..data import Views
from ..kernels import backproject_points
from ..kernels.arrays import NDArray
from .cameras import inverted

_CELLS, _TOLERANCE = 64, 0.05
_CLEAR_LEAD, _LEAST_IN_VIEW = 0.15, 0.2
_FACTORS = (0.001, 0.01, 0.1, 0.3, 0.5, 2, 3, 10, 100, 1000)
# Other translations are better if they win so many pixels for each one that they lose, and gain
# this share of all. Noise wins and loses many, so noisy depth needs the larger gain.
_ODDS_AND_GAINS = (8, 0.008), (1.8, 0.02), (1.35, 0.025)
# The depth of two frames may differ in scale by this factor, through no fault of the poses.
_FLICKER = 1.1


def is_known(depth: NDArray) -> NDArray:
    return np.asarray((depth > 0) & (depth < np.inf))


def _ratios(pair: Views, extrinsics: NDArray) -> NDArray:
    """For the first map's known pixels, the second's depth over what the poses make of theirs.
    It is NaN out of view, and 0 where the second does not know."""
    size = np.array(pair.depth.shape[:0:-1])
    steps = (np.arange(_CELLS) + 0.5) / _CELLS
    uv = np.floor(np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * size)
    depth = pair.depth[0, uv[:, 1].astype(int), uv[:, 0].astype(int)]
    known = (depth > 0) & (depth < 1e12)
    frame = np.zeros(known.sum(), np.int64)
    points = backproject_points(uv[known], depth[known], frame, pair.intrinsics, extrinsics)
    seen = (points @ extrinsics[1, :, :3].T + extrinsics[1, :, 3]) @ pair.intrinsics[1].T
    pixels = np.rint(seen[:, :2] / seen[:, 2:].clip(1e-12))
    inside = (seen[:, 2] > 1e-12) & ((pixels >= 0) & (pixels < size)).all(axis=1)
    x, y = pixels[inside].astype(int).T
    found, ratios = pair.depth[1, y, x], np.full(len(seen), np.nan)
    ratios[inside] = np.where((found > 0) & (found < 1e12), found, 0) / seen[inside, 2]
    return ratios


def _agreement(pair: Views, extrinsics: NDArray) -> float:
    """Of the first map's pixels that the second shows, the share whose depth it bears out."""
    ratios = _ratios(pair, extrinsics)
    in_view = max(np.isfinite(ratios).sum(), _LEAST_IN_VIEW * _CELLS**2)
    return float((np.abs(ratios - 1) < _TOLERANCE).sum() / in_view)


def are_inverted(pair: Views) -> bool:
    """Of two frames. Where the camera hardly moves, neither reading is better, or does harm."""
    given, other = (_agreement(pair, e) for e in (pair.extrinsics, inverted(pair.extrinsics)))
    return other > given + _CLEAR_LEAD


def _verdicts(pairs: Sequence[Views], factor: float) -> tuple[NDArray, NDArray]:
    """Which pixels can be compared with the translations so scaled, and which then agree."""
    scaled = []
    for pair in pairs:
        ratios = _ratios(pair, pair.extrinsics * (1, 1, 1, factor))
        near = ratios[(ratios > 1 / _FLICKER) & (ratios < _FLICKER)]
        scaled.append(ratios / (np.median(near) if len(near) else 1))
    ratios = np.concatenate(scaled)
    return ratios > 0, np.abs(ratios - 1) < _TOLERANCE


def better_factor(pairs: Sequence[Views]) -> float | None:
    """By which the translations, multiplied, better fit the depth of pairs of frames.

    A flat ground fits any motion along it, so only the pixels on which two readings differ count.
    """
    shown, agrees = _verdicts(pairs, 1)
    better = []
    for factor in _FACTORS:
        other_shown, other_agrees = _verdicts(pairs, factor)
        # Translations that are far too long leave nothing in view.
        both = other_shown & (shown | (shown.sum() < _LEAST_IN_VIEW**2 * other_shown.sum()))
        won, lost = (both & other_agrees & ~agrees).sum(), (both & agrees & ~other_agrees).sum()
        gain = (won - lost) / len(shown)
        if any(won > odds * lost and gain > least for odds, least in _ODDS_AND_GAINS):
            better.append((gain, factor))
    return max(better)[1] if better else None
