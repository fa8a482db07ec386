"""Tells the frames that a tracker skipped from those in which it found nobody."""

import numpy as np

from ..kernels.arrays import NDArray

_MIN_STEPS, _MIN_RUN = 4, 12
_MIN_PERIOD, _MIN_PERIODIC_FRACTION = 1.1, 0.8
# Rounding periodic ticks to frames leaves residuals in a range of 1, plus the error of the fit.
_MAX_RESIDUAL_RANGE = 1.1


def _is_periodic(run: NDArray) -> bool:
    ticks = np.arange(len(run))
    return bool(np.ptp(run - np.polyfit(ticks, run, 1)[0] * ticks) < _MAX_RESIDUAL_RANGE)


def _sampling_period(numbers: NDArray) -> float | None:
    """The period, in frames, at which the tracker sampled the video. None if it saw every frame or
    has no steady period."""
    steps = np.diff(numbers)
    if len(steps) < _MIN_STEPS:
        return None
    if (divisor := int(np.gcd.reduce(steps))) > 1:
        return divisor
    # A fractional period shows as an even mix of two consecutive step lengths.
    short = max(np.unique(steps), key=lambda step: np.isin(steps, (step, step + 1)).sum())
    usual = np.isin(steps, (short, short + 1))
    runs = np.split(numbers, np.flatnonzero(~usual) + 1)
    # Steps of 1 and 2 are also what a few dropped frames leave, so those need a longer run.
    min_length = _MIN_RUN if short == 1 else _MIN_STEPS
    periodic_count = sum(len(run) for run in runs if len(run) > min_length and _is_periodic(run))
    period = float(steps[usual].mean())
    is_regular = period > _MIN_PERIOD and periodic_count >= _MIN_PERIODIC_FRACTION * len(numbers)
    return period if is_regular else None


def processed_frames(numbers: NDArray, analysed: NDArray, count: int) -> NDArray:
    """The frames, of a video's `count`, that a tracker processed, given the `numbers` of those with
    rows. This separates skipped frames from empty ones."""
    if (period := _sampling_period(numbers)) is None:
        return np.arange(1, count + 1)
    if np.isin(numbers, analysed).all() and period < _MIN_PERIOD * count / len(analysed):
        return analysed
    # Continue the period through the frames without detections.
    steps = np.diff(numbers)
    ticks = np.r_[0, np.where(steps < period + 1, 1, np.rint(steps / period)).cumsum()]
    between = np.interp(np.arange(ticks[-1] + 1), ticks, numbers)
    before, after = (
        np.arange(numbers[0], 0.5, -period),
        np.arange(numbers[-1], count + 0.5, period),
    )
    return np.unique(np.rint(np.r_[before, between, after]).astype(np.int64))
