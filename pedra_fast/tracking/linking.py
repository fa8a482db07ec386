"""Offline linking: joins tracklets across gaps, with the whole clip in view."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..data import Tracks
from ..data.columns import TIME_SLACK, expand_ranges, group_of_rows
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .native import best_matching

# Gives each tracklet the index of the one that continues it, or -1. A successor starts after its
# predecessor ends, and no tracklet has two predecessors.
Linker: TypeAlias = Callable[[Tracks, TrackerSettings], Host]

# Seconds at each end of a tracklet from which its motion is taken.
_END_WINDOW = 1.0
_ENDS_AT_ONCE = 256


@dataclass(frozen=True)
class _Ends:
    """One end of every tracklet, from a straight line through the rows near it."""

    time: Host
    label: Host
    centre: Host  # [T, 2], pixels
    velocity: Host  # [T, 2], pixels a second
    speed_variance: Host  # in body heights a second, squared
    log_height: Host


def _ends(tracklets: Tracks, rows: Host, settings: TrackerSettings) -> _Ends:
    time, box, owner = tracklets.time, tracklets.box, group_of_rows(tracklets.offsets)
    elapsed = time - time[rows][owner]
    near = np.abs(elapsed) <= _END_WINDOW + TIME_SLACK

    def mean(values: Host) -> Host:
        weights = near.reshape(-1, *[1] * (values.ndim - 1))
        starts = tracklets.offsets[:-1]
        return np.asarray(
            np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
        )

    centre = box[:, :2] + box[:, 2:] / 2
    count = np.bincount(owner, near)
    lag = elapsed - mean(elapsed)[owner]
    # Few rows say little about the velocity, which is then drawn towards zero.
    information = count * mean(lag**2) + (settings.position_noise / settings.speed_spread) ** 2
    velocity = mean(lag[:, None] * centre) * (count / information)[:, None]
    return _Ends(
        time=time[rows],
        label=tracklets.label[rows],
        centre=mean(centre) - velocity * mean(elapsed)[:, None],
        velocity=velocity,
        speed_variance=settings.position_noise**2 / information,
        log_height=mean(np.log(box[:, 3])),
    )


def _gains(ends: _Ends, starts: _Ends, a: Host, b: Host, settings: TrackerSettings) -> Host:
    """How much better than the gate a walk from the end of `a` to the start of `b` fits."""
    gap = starts.time[b] - ends.time[a]
    height = np.exp((ends.log_height[a] + starts.log_height[b]) / 2)[:, None]
    drift = settings.speed_drift**2 * gap
    before, after = ends.speed_variance[a] + drift / 2, starts.speed_variance[b] + drift / 2
    trust = (after / (before + after))[:, None]
    velocity = trust * ends.velocity[a] + (1 - trust) * starts.velocity[b]

    miss = (starts.centre[b] - ends.centre[a] - velocity * gap[:, None]) / height
    floor = 2 * settings.position_noise**2
    spread = floor + gap**2 * before * after / (before + after)
    turn = (starts.velocity[b] - ends.velocity[a]) / height
    growth = starts.log_height[b] - ends.log_height[a]
    surprise = (
        (miss**2).sum(axis=1) / spread
        + (turn**2).sum(axis=1) / (before + after)
        + growth**2 / (2 * settings.size_noise**2 + settings.size_drift**2 * gap)
        + 2 * np.log(spread / floor)
    )
    return np.where(ends.label[a] == starts.label[b], settings.gate**2 - surprise, 0)


def link_by_motion(tracklets: Tracks, settings: TrackerSettings) -> Host:
    ends = _ends(tracklets, tracklets.offsets[1:] - 1, settings)
    starts = _ends(tracklets, tracklets.offsets[:-1], settings)
    by_start = np.argsort(starts.time, kind="stable")
    latest = ends.time + settings.max_link_gap + TIME_SLACK
    first, end = np.searchsorted(starts.time[by_start], [ends.time, latest], side="right")

    edges = []
    for base in range(0, len(first), _ENDS_AT_ONCE):
        block = slice(base, base + _ENDS_AT_ONCE)
        a, position = expand_ranges(first[block], end[block])
        a, b = base + a, by_start[position]
        gain = _gains(ends, starts, a, b, settings)
        edges.append((a[gain > 0], b[gain > 0], gain[gain > 0]))
    left, right, gains = (np.concatenate(part) for part in zip(*edges, strict=True))
    return best_matching(left, right, gains, len(first))
