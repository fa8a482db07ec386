"""Offline linking: joins pieces across gaps, with the whole clip in view."""

from dataclasses import dataclass

import numpy as np

from ..data.columns import TIME_SLACK, expand_ranges
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .appearance import ColourMeasure
from .native import best_matching
from .pieces import Pieces

# Seconds at each end of a piece from which its motion, and its size and colours, are taken.
_MOTION_WINDOW, _LOOK_WINDOW = 1.0, 2.0
_ENDS_AT_ONCE = 256
# A detector's errors last for about this many seconds.
_ERROR_SECONDS = 0.15
# Someone may have stopped or turned while unseen, and then strays by so many heights a second.
_TURN_PENALTY, _STRAYING = 6, 0.35
# For supposing that someone left the picture and came back.
_EDGE_PENALTY = 6
# And that their legs went out of sight, or came into it, within so many seconds.
_LEGS_PENALTY, _LEGS_SECONDS = 6, 0.5


@dataclass(frozen=True)
class Ends:
    """One end of every piece, from a straight line through the rows near it."""

    time: NDArray
    at_edge: NDArray
    centre: NDArray  # [T, 2], pixels
    velocity: NDArray  # [T, 2], pixels a second
    speed_variance: NDArray  # in body heights a second, squared
    log_width: NDArray
    log_height: NDArray
    colours: NDArray | None


def ends_of(pieces: Pieces, end: NDArray, settings: TrackerSettings) -> Ends:
    seen, time, last = pieces.seen, pieces.time[end], pieces.rows[end]
    away = np.abs(pieces.time - time[pieces.owner]) - TIME_SLACK
    near, colours = pieces.rows_where(away <= _MOTION_WINDOW), None
    if seen.colours is not None:
        around = pieces.rows_where(away <= _LOOK_WINDOW)
        colours = around.mean(seen.colours[around.rows])
    centre, elapsed = seen.centre[near.rows], near.time - time[near.owner]
    mean_elapsed = near.mean(elapsed)
    lag = elapsed - mean_elapsed[near.owner]
    span = np.sqrt(12 * near.mean(lag**2))
    count = np.minimum(np.diff(near.offsets), 1 + span / _ERROR_SECONDS)
    # Few rows say little about the velocity, which is then drawn towards zero.
    information = count * span**2 / 12 + (settings.position_noise / settings.speed_spread) ** 2
    velocity = near.mean(lag[:, None] * centre) * (count / information)[:, None]
    return Ends(
        time=time,
        at_edge=np.asarray(seen.edges[last].any(axis=1)),
        centre=near.mean(centre) - velocity * mean_elapsed[:, None],
        velocity=velocity,
        speed_variance=settings.position_noise**2 / information,
        log_width=near.mean(np.log(seen.box[near.rows, 2])),
        log_height=near.mean(np.log(seen.box[near.rows, 3])),
        colours=colours,
    )


def _surprise(
    ends: Ends, starts: Ends, a: NDArray, b: NDArray, settings: TrackerSettings
) -> NDArray:
    """Twice the negative log-likelihood of a walk from the end of `a` to the start of `b`."""
    gap = starts.time[b] - ends.time[a]
    height = np.exp((ends.log_height[a] + starts.log_height[b]) / 2)[:, None]
    drift = settings.speed_drift**2 * gap
    before, after = ends.speed_variance[a] + drift / 2, starts.speed_variance[b] + drift / 2
    trust = (after / (before + after))[:, None]
    velocity = trust * ends.velocity[a] + (1 - trust) * starts.velocity[b]

    floor, stride = 2 * settings.position_noise**2, velocity * gap[:, None] / height
    turn = (((starts.velocity[b] - ends.velocity[a]) / height) ** 2).sum(axis=1) / (before + after)
    size_variance = 2 * settings.size_noise**2 + settings.size_drift**2 * gap

    def fit(error: NDArray, variance: NDArray) -> NDArray:
        vagueness = 2 * np.log1p(variance / floor)
        return np.asarray((error**2).sum(axis=1) / (floor + variance) + vagueness)

    def walk(way: NDArray, growth: NDArray) -> NDArray:
        onward = fit(way - stride, gap**2 * before * after / (before + after)) + turn
        anyhow = _TURN_PENALTY + fit(way, (_STRAYING * gap) ** 2)
        return np.asarray(np.minimum(onward, anyhow) + growth**2 / size_variance)

    way = (starts.centre[b] - ends.centre[a]) / height
    whole = walk(way, starts.log_height[b] - ends.log_height[a])
    # With the legs hidden on one side, only the top and the width go on.
    way[:, 1] -= (np.exp(starts.log_height[b]) - np.exp(ends.log_height[a])) / 2 / height[:, 0]
    halved = walk(way, starts.log_width[b] - ends.log_width[a]) + _LEGS_PENALTY
    halved[gap > _LEGS_SECONDS] = np.inf
    left_the_picture = (ends.at_edge[a] | starts.at_edge[b]) & (gap > settings.max_coast)
    return np.asarray(np.minimum(whole, halved) + _EDGE_PENALTY * left_the_picture)


def _successors(pieces: Pieces, colour: ColourMeasure | None, settings: TrackerSettings) -> NDArray:
    """Each piece's successor, or -1, for the best total fit."""
    ends, starts = ends_of(pieces, pieces.last, settings), ends_of(pieces, pieces.first, settings)
    by_start = np.argsort(starts.time, kind="stable")
    latest = ends.time + settings.max_link_gap + TIME_SLACK
    first, end = np.searchsorted(starts.time[by_start], [ends.time, latest], side="right")

    edges = []
    for base in range(0, len(first), _ENDS_AT_ONCE):
        block = slice(base, base + _ENDS_AT_ONCE)
        a, position = expand_ranges(first[block], end[block])
        a, b = base + a, by_start[position]
        gain = settings.link_gate**2 - _surprise(ends, starts, a, b, settings)
        if colour and ends.colours is not None and starts.colours is not None:
            gain += settings.colour_weight * colour.evidence(ends.colours[a], starts.colours[b])
        possible = gain > 0
        edges.append((a[possible], b[possible], gain[possible]))
    left, right, gains = (np.concatenate(part) for part in zip(*edges, strict=True))
    return best_matching(left, right, gains, len(first), len(first))


def joined(pieces: Pieces, colour: ColourMeasure | None, settings: TrackerSettings) -> Pieces:
    """All gaps are decided at once: settling the short ones first makes more mistakes."""
    successor, head = _successors(pieces, colour, settings), np.arange(len(pieces))
    head[successor[successor >= 0]] = np.flatnonzero(successor >= 0)
    while (head[head] != head).any():
        head = head[head]
    return Pieces.of(pieces.seen, pieces.ids(head))
