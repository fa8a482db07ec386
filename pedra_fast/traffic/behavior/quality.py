"""One track at 6 frames a second, and the checks that each of its steps must pass."""

from typing import NamedTuple

import numpy as np

from ...data import Frames
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..plane import centre_of, length_of, sides_of, size_of
from ..records.behavior import RATE

FAULTS = ("invalid_box", "missing_link", "duplicate_id", "displacement")
# In its own sizes a second, for an actor seen from the side: 5 m/s on foot, and 45 in a car.
_FASTEST = {"PED": 5.0, "BC": 10.0, "SCO": 10.0, "MC": 25.0, "HDV": 16.0, "AV": 16.0}
_SLOWEST_RATE, _SAME_TIME = 5, 1e-3


class Ticks(NamedTuple):
    """Each lies between two of the clip's frames, or on one."""

    before: NDArray
    after: NDArray
    share: NDArray

    @staticmethod
    def of(frames: Frames) -> "Ticks":
        time = frames.time
        if len(time) > 1 and (rate := 1 / np.median(np.diff(time))) < _SLOWEST_RATE - _SAME_TIME:
            raise InputError(
                f"has {rate:.3g} frames a second, too few for samples at {RATE}; check --fps"
            )
        ticks = np.arange(int((frames.duration + _SAME_TIME) * RATE) + 1) / RATE
        before = time.searchsorted(ticks + _SAME_TIME) - 1
        after = time.searchsorted(ticks - _SAME_TIME).clip(max=len(time) - 1)
        share = (ticks - time[before]) / (time[after] - time[before]).clip(_SAME_TIME)
        return Ticks(before, after, share.clip(0, 1))


class Steps(NamedTuple):
    """[S], for the ticks from a track's first frame to its last."""

    first: int  # among all the ticks
    box: NDArray
    faults: NDArray  # [len(FAULTS), S]. A displacement is marked at its later end.


def steps_of(frame: NDArray, box: NDArray, kind: str, ticks: Ticks, size: tuple[int, int]) -> Steps:
    """From a track's rows, in pixels."""
    start, count = int(frame.min()), int(np.ptp(frame)) + 1
    own = slice(ticks.before.searchsorted(start), ticks.after.searchsorted(start + count))
    before, after = ticks.before[own] - start, ticks.after[own] - start
    inside = box.clip(0, np.tile(size, 2))
    is_valid = (sides_of(box) > 0).all(axis=1) & (sides_of(inside) >= 1).all(axis=1)
    rows = np.bincount(frame - start, minlength=count)
    dense = np.full((count, 4), np.nan)
    dense[frame[is_valid] - start] = inside[is_valid]
    invalid = np.bincount(frame - start, ~is_valid, count) > 0
    placed = dense[before] + ticks.share[own, None] * (dense[after] - dense[before])

    def at_ticks(of_frames: NDArray) -> NDArray:
        """A fault in a frame between two ticks counts too."""
        total = np.r_[0, of_frames.cumsum()]
        since = np.minimum(before, np.r_[0, after[:-1] + 1][: len(before)])
        return np.asarray(total[after + 1] > total[since])

    moved = length_of(np.diff(centre_of(placed), axis=0, prepend=centre_of(placed[:1])))
    is_far = moved * RATE > _FASTEST[kind] * size_of(placed)
    faults = [at_ticks(invalid), at_ticks(rows == 0), at_ticks(rows > 1), is_far]
    return Steps(int(own.start), placed, np.array(faults))
