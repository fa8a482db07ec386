"""Smooths each person's range from the camera according to its noise, and keeps the bearing.

At eye level, a box's jitter is decimetres in range and centimetres across. Isotropic smoothing
would either count that jitter as speed or hide real jerks.

The motion model is constant velocity with white-noise acceleration. Its smoother is a smoothing
spline, which for the measurements z minimizes

    sum(|x - z|² / std²) + sum(|change of velocity|² / (q² dt))

The results for three levels of process noise q are averaged by each track's posterior over them.
"""

import numpy as np

from ..kernels.arrays import NDArray

# q in m/s per √s along each axis, and its prior: for a person who stands or keeps a course, for a
# typical walker, and for one who stops and turns.
_PROCESS_NOISES, _PRIORS = (0.03, 0.2, 0.8), (0.5, 0.4, 0.1)
# In metres and seconds. These bounds keep the equations well conditioned.
_MIN_STD, _MAX_STD, _MIN_DT = 1e-5, 3, 0.01


def smooth_range(
    time: NDArray, xy: NDArray, offsets: NDArray, radial: NDArray, range_std: NDArray
) -> NDArray:
    """Moves each position of `xy` [N, 2] along its unit vector `radial` [N, 2] to its posterior
    mean. `range_std` [N] is in metres, and the rows' errors are assumed to be independent."""
    if len(xy) < 3:
        return xy
    precision = range_std.clip(_MIN_STD, _MAX_STD) ** -2.0
    fits = [_fit_spline(time, xy, offsets, radial, precision, q) for q in _PROCESS_NOISES]
    corrections, cost = (np.array(column) for column in zip(*fits, strict=True))
    posterior = np.exp((cost.min(axis=0) - cost) / 2) * np.array(_PRIORS)[:, None]
    weights = np.repeat(posterior, np.diff(offsets), axis=1)
    return np.asarray(xy + radial * np.average(corrections, axis=0, weights=weights)[:, None])


def velocity_noise(noise_density: NDArray) -> NDArray:
    """The standard deviation in m/s that smoothing leaves in a typical walker's velocity, for range
    noise in m √s."""
    return np.asarray(np.sqrt(0.35 * _PROCESS_NOISES[1] ** 1.5 * np.sqrt(noise_density)))


def _fit_spline(
    time: NDArray,
    xy: NDArray,
    offsets: NDArray,
    radial: NDArray,
    precision: NDArray,
    process_noise: float,
) -> tuple[NDArray, NDArray]:
    """Each row's radial correction [N], and each track's -2 log marginal likelihood [T].

    Solves the banded system (precision + D'D) shift = -D'D xy, where D is the whitened second
    difference.
    """
    from scipy.linalg import cho_solve_banded, cholesky_banded  # slow to import

    interior = np.ones(len(xy), bool)
    interior[offsets[:-1]] = interior[offsets[1:] - 1] = False
    dt = np.maximum(np.diff(time), _MIN_DT)
    before, after = 1 / dt[:-1], 1 / dt[1:]
    whitening = interior[1:-1] / (process_noise * np.sqrt((dt[:-1] + dt[1:]) / 2))
    taps = np.array([before, -before - after, after]) * whitening
    tap_rows = [slice(tap, len(xy) - 2 + tap) for tap in range(3)]

    def second_difference(path: NDArray) -> NDArray:
        terms = (tap[:, None] * path[rows] for tap, rows in zip(taps, tap_rows, strict=True))
        return np.asarray(sum(terms))

    bands, rhs, acceleration = np.zeros((3, len(xy))), np.zeros_like(xy), second_difference(xy)
    bands[0] = precision
    for tap, rows in enumerate(tap_rows):
        rhs[rows] -= taps[tap, :, None] * acceleration
        bands[: 3 - tap, rows] += taps[tap] * taps[tap:]
    cholesky = cholesky_banded(bands, lower=True)
    shift = cho_solve_banded((cholesky, True), rhs)
    correction = (shift * radial).sum(axis=1)
    cost = (
        precision * correction**2 + 2 * np.log(cholesky[0]) + 2 * np.log(process_noise) * interior
    )
    cost[1:-1] += (second_difference(xy + shift) * radial[1:-1]).sum(axis=1) ** 2
    return correction, np.add.reduceat(cost, offsets[:-1])
