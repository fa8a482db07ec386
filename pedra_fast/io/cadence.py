"""Tells the frames that a tracker skipped from those in which it found nobody."""

import numpy as np

from ..kernels.arrays import NDArray

_FEWEST_STEPS, _SHORTEST_RUN = 4, 12
_LEAST_PERIOD, _LEAST_ON_THE_CLOCK = 1.1, 0.8
# Frames that are nearest to a clock's ticks lie in a band one frame wide. The clock is estimated.
_BAND = 1.1


def _is_on_a_clock(run: NDArray) -> bool:
    ticks = np.arange(len(run))
    return bool(np.ptp(run - np.polyfit(ticks, run, 1)[0] * ticks) < _BAND)


def _period(numbers: NDArray) -> float | None:
    """In frames, where the tracker kept to one that is over 1."""
    steps = np.diff(numbers)
    if len(steps) < _FEWEST_STEPS:
        return None
    if (whole := int(np.gcd.reduce(steps))) > 1:
        return whole
    # Any other period shows as two neighbouring steps, spread evenly.
    short = max(np.unique(steps), key=lambda step: np.isin(steps, (step, step + 1)).sum())
    usual = np.isin(steps, (short, short + 1))
    runs = np.split(numbers, np.flatnonzero(~usual) + 1)
    # Steps of 1 and 2 are also what a few dropped frames leave, so those need a longer run.
    least = _SHORTEST_RUN if short == 1 else _FEWEST_STEPS
    timed = sum(len(run) for run in runs if len(run) > least and _is_on_a_clock(run))
    period = float(steps[usual].mean())
    is_regular = period > _LEAST_PERIOD and timed >= _LEAST_ON_THE_CLOCK * len(numbers)
    return period if is_regular else None


def looked_at(numbers: NDArray, analysed: NDArray, count: int) -> NDArray:
    """Which of a video's `count` frames a tracker saw, by the `numbers` of those with rows."""
    if (period := _period(numbers)) is None:
        return np.arange(1, count + 1)
    if np.isin(numbers, analysed).all() and period < _LEAST_PERIOD * count / len(analysed):
        return analysed
    # The clock went on where nobody was found.
    steps = np.diff(numbers)
    ticks = np.r_[0, np.where(steps < period + 1, 1, np.rint(steps / period)).cumsum()]
    between = np.interp(np.arange(ticks[-1] + 1), ticks, numbers)
    before, after = (
        np.arange(numbers[0], 0.5, -period),
        np.arange(numbers[-1], count + 0.5, period),
    )
    return np.unique(np.rint(np.r_[before, between, after]).astype(np.int64))
