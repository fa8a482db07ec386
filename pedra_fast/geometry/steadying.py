"""Smooths people's distance from the camera by how noisy it is, and leaves their bearing alone.

At eye level a box's jitter is decimetres in range and centimetres across. Smoothing both alike
would either read that jitter as speed, or hide real jerks.
"""

import numpy as np

from ..kernels.arrays import NDArray

# How much a velocity changes in a second, in m/s along each axis: of someone who stands or keeps a
# course, of a usual walker, and of one who stops and turns.
_DRIFTS, _CHANCES = (0.03, 0.2, 0.8), (0.5, 0.4, 0.1)
# In metres and seconds. These bounds keep the equations well conditioned.
_LEAST_NOISE, _MOST_NOISE, _SHORTEST_STEP = 1e-5, 3, 0.01


def _slides(
    time: NDArray, xy: NDArray, offsets: NDArray, away: NDArray, weight: NDArray, drift: float
) -> tuple[NDArray, NDArray]:
    """How far each row is from a path whose velocity is a random walk, and twice the negative
    log-likelihood of each track."""
    from scipy.linalg import cho_solve_banded, cholesky_banded  # slow to import

    inner = np.ones(len(xy), bool)
    inner[offsets[:-1]] = inner[offsets[1:] - 1] = False
    step = np.maximum(np.diff(time), _SHORTEST_STEP)
    before, after = 1 / step[:-1], 1 / step[1:]
    scale = inner[1:-1] / (drift * np.sqrt((step[:-1] + step[1:]) / 2))
    taps = np.array([before, -before - after, after]) * scale
    rows = [slice(place, len(xy) - 2 + place) for place in range(3)]

    def changes(path: NDArray) -> NDArray:
        """Of the velocity at each inner row, in standard deviations."""
        return np.asarray(sum(tap[:, None] * path[at] for tap, at in zip(taps, rows, strict=True)))

    bands, pull, change = np.zeros((3, len(xy))), np.zeros_like(xy), changes(xy)
    bands[0] = weight
    for first, at in enumerate(rows):
        pull[at] -= taps[first, :, None] * change
        bands[: 3 - first, at] += taps[first] * taps[first:]
    factor = cholesky_banded(bands, lower=True)
    shift = cho_solve_banded((factor, True), pull)
    slide = (shift * away).sum(axis=1)
    surprise = weight * slide**2 + 2 * np.log(factor[0]) + 2 * np.log(drift) * inner
    surprise[1:-1] += (changes(xy + shift) * away[1:-1]).sum(axis=1) ** 2
    return slide, np.add.reduceat(surprise, offsets[:-1])


def steadied(
    time: NDArray, xy: NDArray, offsets: NDArray, away: NDArray, noise: NDArray
) -> NDArray:
    """Slides each row along `away` to its expected place. `noise` is each row's own error in that
    direction, taken to be independent of its neighbours'."""
    if len(xy) < 3:
        return xy
    weight = noise.clip(_LEAST_NOISE, _MOST_NOISE) ** -2.0
    tries = [_slides(time, xy, offsets, away, weight, drift) for drift in _DRIFTS]
    slides, surprise = (np.array(column) for column in zip(*tries, strict=True))
    chance = np.exp((surprise.min(axis=0) - surprise) / 2) * np.array(_CHANCES)[:, None]
    slide = np.average(slides, axis=0, weights=np.repeat(chance, np.diff(offsets), axis=1))
    return np.asarray(xy + away * slide[:, None])


def leftover_speed(noise: NDArray) -> NDArray:
    """The error in a usual walker's steadied velocity, in m/s, from a noise in m √s."""
    return np.asarray(np.sqrt(0.35 * _DRIFTS[1] ** 1.5 * np.sqrt(noise)))
