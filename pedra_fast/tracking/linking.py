"""Offline tracklet linking: one Hungarian matching of all ends to all later starts.

A link's gain, in twice the log-likelihood, is

    link_gate² - motion cost + colour_weight * appearance log-odds.

Distances are in body heights, so that one set of settings serves any resolution.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.columns import TIME_SLACK, expand_ranges, run_offsets
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .association import hungarian_matching
from .tracklets import Tracklets

_ENDS_PER_BLOCK = 256  # bounds the memory for pairs
# Seconds at each end of a tracklet that give its motion and size, and its colours.
_MOTION_WINDOW, _APPEARANCE_WINDOW = 1.0, 2.0
_ERROR_CORRELATION_SECONDS = 0.15  # of a detector's localisation errors

# The cost of stopping or turning during the gap, and the speed, in heights per second, that is then
# the standard deviation in any direction.
_MANOEUVRE_COST, _MANOEUVRE_SPEED = 6, 0.35
_REENTRY_COST = 6  # of leaving the image and coming back
# The cost of the legs being occluded on one side of the gap, and the longest gap that allows it.
_LEG_OCCLUSION_COST, _MAX_LEG_OCCLUSION_GAP = 6, 0.5

_CHUNK_SECONDS = 0.7  # over which descriptors are averaged, for the within-person covariance
# Prior standard deviations of L, a and b, in levels of 255, and their weight in samples.
_WITHIN_PRIOR_STD, _BETWEEN_PRIOR_STD, _PRIOR_SAMPLES = (12, 3, 3), (35, 7, 9), 10
_DEGREES_OF_FREEDOM = 3
# A stranger can look the same, and lighting or an occluder can change anyone.
_LOG_ODDS_RANGE = -8, 6


def link_tracklets(tracklets: Tracklets, settings: TrackerSettings) -> Tracklets:
    """Decides all gaps at once. Linking the short ones first makes more errors."""
    successor, head = _match_successors(tracklets, settings), np.arange(len(tracklets))
    head[successor[successor >= 0]] = np.flatnonzero(successor >= 0)
    # Pointer jumping, until each tracklet points to the first of its track.
    while (head[head] != head).any():
        head = head[head]
    return Tracklets.from_ids(tracklets.observations, tracklets.to_ids(head))


def _match_successors(tracklets: Tracklets, settings: TrackerSettings) -> NDArray:
    """[T]: each tracklet's successor, or -1."""
    colours = tracklets.observations.colours
    appearance = None if colours is None else AppearanceModel.fit(tracklets, colours)
    ends = fit_end_states(tracklets, tracklets.last, settings)
    starts = fit_end_states(tracklets, tracklets.first, settings)
    by_start = np.argsort(starts.time, kind="stable")
    latest = ends.time + settings.max_link_gap + TIME_SLACK
    first, stop = np.searchsorted(starts.time[by_start], [ends.time, latest], side="right")

    edges = []
    for base in range(0, len(tracklets), _ENDS_PER_BLOCK):
        block = slice(base, base + _ENDS_PER_BLOCK)
        a, position = expand_ranges(first[block], stop[block])
        a, b = base + a, by_start[position]
        gain = settings.link_gate**2 - _motion_cost(ends, starts, a, b, settings)
        if appearance and ends.colours is not None and starts.colours is not None:
            gain += settings.colour_weight * appearance.log_odds(ends.colours[a], starts.colours[b])
        in_gate = gain > 0
        edges.append((a[in_gate], b[in_gate], gain[in_gate]))
    left, right, gains = (np.concatenate(column) for column in zip(*edges, strict=True))
    return hungarian_matching(left, right, gains, len(tracklets), len(tracklets))


@dataclass(frozen=True)
class EndStates:
    """The state of each of T tracklets at one of its ends, in stabilised pixels."""

    time: NDArray
    at_border: NDArray
    centre: NDArray  # [T, 2]
    velocity: NDArray  # [T, 2], per second
    velocity_variance: NDArray  # in (heights per second)²
    log_width: NDArray
    log_height: NDArray
    colours: NDArray | None


def fit_end_states(tracklets: Tracklets, end: NDArray, settings: TrackerSettings) -> EndStates:
    """Fits constant velocity to the rows near `end`, which is `tracklets.first` or `.last`."""
    observations, time = tracklets.observations, tracklets.time[end]
    from_end = np.abs(tracklets.time - time[tracklets.index]) - TIME_SLACK
    colours = None
    if observations.colours is not None:
        window = tracklets.select_rows(from_end <= _APPEARANCE_WINDOW)
        colours = window.mean(observations.colours[window.rows])

    window = tracklets.select_rows(from_end <= _MOTION_WINDOW)
    centre, elapsed = observations.centre[window.rows], window.time - time[window.index]
    mean_elapsed = window.mean(elapsed)
    lag = elapsed - mean_elapsed[window.index]
    span = np.sqrt(12 * window.mean(lag**2))
    independent_rows = np.minimum(window.length, 1 + span / _ERROR_CORRELATION_SECONDS)
    # Ridge regression: with few rows, the prior shrinks the velocity towards zero.
    prior = (settings.position_noise / settings.speed_spread) ** 2
    information = independent_rows * span**2 / 12 + prior
    velocity = window.mean(lag[:, None] * centre) * (independent_rows / information)[:, None]
    return EndStates(
        time=time,
        at_border=np.asarray(observations.at_border[tracklets.rows[end]].any(axis=1)),
        centre=window.mean(centre) - velocity * mean_elapsed[:, None],
        velocity=velocity,
        velocity_variance=settings.position_noise**2 / information,
        log_width=window.mean(np.log(observations.box[window.rows, 2])),
        log_height=window.mean(np.log(observations.box[window.rows, 3])),
        colours=colours,
    )


def _motion_cost(
    ends: EndStates, starts: EndStates, a: NDArray, b: NDArray, settings: TrackerSettings
) -> NDArray:
    """Twice the negative log-likelihood of walking from the end of `a` to the start of `b`, under
    the best of four hypotheses: at constant velocity or not, and with the legs occluded or not."""
    gap = starts.time[b] - ends.time[a]
    height = np.exp((ends.log_height[a] + starts.log_height[b]) / 2)[:, None]

    # The velocity in mid-gap, as the inverse-variance mean of those on either side.
    process_noise = settings.speed_drift**2 * gap
    variance_a = ends.velocity_variance[a] + process_noise / 2
    variance_b = starts.velocity_variance[b] + process_noise / 2
    variance_sum = variance_a + variance_b
    weight = (variance_b / variance_sum)[:, None]
    velocity = weight * ends.velocity[a] + (1 - weight) * starts.velocity[b]
    predicted = velocity * gap[:, None] / height
    predicted_variance = gap**2 * variance_a * variance_b / variance_sum
    velocity_change = (starts.velocity[b] - ends.velocity[a]) / height
    velocity_cost = (velocity_change**2).sum(axis=1) / variance_sum
    noise_variance = 2 * settings.position_noise**2
    size_variance = 2 * settings.size_noise**2 + settings.size_drift**2 * gap

    def gaussian_cost(residual: NDArray, variance: NDArray) -> NDArray:
        log_determinant = 2 * np.log1p(variance / noise_variance)
        return np.asarray((residual**2).sum(axis=1) / (noise_variance + variance) + log_determinant)

    def cost(displacement: NDArray, log_growth: NDArray) -> NDArray:
        steady = gaussian_cost(displacement - predicted, predicted_variance) + velocity_cost
        manoeuvre = _MANOEUVRE_COST + gaussian_cost(displacement, (_MANOEUVRE_SPEED * gap) ** 2)
        return np.asarray(np.minimum(steady, manoeuvre) + log_growth**2 / size_variance)

    displacement = (starts.centre[b] - ends.centre[a]) / height
    whole_body = cost(displacement, starts.log_height[b] - ends.log_height[a])
    # With the legs occluded on one side, only the top and the width are continuous.
    height_change = np.exp(starts.log_height[b]) - np.exp(ends.log_height[a])
    displacement[:, 1] -= height_change / 2 / height[:, 0]
    upper_body = cost(displacement, starts.log_width[b] - ends.log_width[a]) + _LEG_OCCLUSION_COST
    upper_body[gap > _MAX_LEG_OCCLUSION_GAP] = np.inf
    reenters = (ends.at_border[a] | starts.at_border[b]) & (gap > settings.max_coast)
    return np.asarray(np.minimum(whole_body, upper_body) + _REENTRY_COST * reenters)


@dataclass(frozen=True)
class AppearanceModel:
    """Re-identification by colour, with a metric that is learnt from each shot.

    The difference of two descriptors has one covariance within a person and another between people.
    `projection` diagonalises both: the first becomes the identity.
    """

    projection: NDArray  # [D, D]
    between_variance: NDArray  # [D]

    @classmethod
    def fit(cls, tracklets: Tracklets, colours: NDArray) -> Self:
        colours = colours[tracklets.rows]
        elapsed = tracklets.time - tracklets.time[tracklets.first][tracklets.index]
        chunks = np.union1d(run_offsets(elapsed // _CHUNK_SECONDS), tracklets.offsets)
        chunk_means = np.add.reduceat(colours, chunks[:-1]) / np.diff(chunks)[:, None]
        same_tracklet = np.diff(tracklets.index[chunks[:-1]]) == 0
        within = _covariance(np.diff(chunk_means, axis=0)[same_tracklet], _WITHIN_PRIOR_STD)
        means = tracklets.mean(colours)
        between = within + 2 * _covariance(means - means.mean(axis=0), _BETWEEN_PRIOR_STD)
        whiten = np.linalg.inv(np.linalg.cholesky(within))
        eigenvalues, eigenvectors = np.linalg.eigh(whiten @ between @ whiten.T)
        return cls(whiten.T @ eigenvectors, eigenvalues)

    def log_odds(self, a: NDArray, b: NDArray) -> NDArray:
        """Twice the log-odds that two descriptors are of one person. The likelihoods are Student's
        t, since occlusion gives heavy tails."""
        squared, variance = ((a - b) @ self.projection) ** 2, self.between_variance
        same = np.log1p(squared @ np.ones_like(variance) / _DEGREES_OF_FREEDOM)
        different = np.log1p(squared @ (1 / variance) / _DEGREES_OF_FREEDOM)
        exponent = _DEGREES_OF_FREEDOM + len(variance)
        log_odds = np.log(variance).sum() - exponent * (same - different)
        return np.asarray(log_odds.clip(*_LOG_ODDS_RANGE))


def _covariance(deviations: NDArray, prior_std: tuple[int, ...]) -> NDArray:
    """The sample covariance, shrunk towards a diagonal prior."""
    prior = np.diag(np.resize(np.square(prior_std), deviations.shape[1]))
    scatter = deviations.T @ deviations + _PRIOR_SAMPLES * prior
    return np.asarray(scatter / (len(deviations) + _PRIOR_SAMPLES))
