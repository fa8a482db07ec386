"""The disappearances of a clip, and the boxes by which to show them."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ...metrics.events import CAUSES, INTO_ANOTHER
from ...runs.reader import RunReader
from ...runs.store.arrow import Table, to_numpy

_MERGES = [CAUSES[cause] for cause in INTO_ANOTHER]
_SECONDS_APART = 0.5


class Loss(NamedTuple):
    track: str
    cause: str
    frame: int
    time: float
    height: float


class Moment(NamedTuple):
    frame: int
    seconds: float  # from the loss
    box: NDArray  # left, top, width, height
    is_tracked: bool  # if not, the box is the nearest in time


def track_names(rows: Table) -> NDArray:
    if rows["track_name"].null_count:
        return to_numpy(rows["track"]).astype(str)
    return np.array(rows["track_name"].to_pylist())


def losses_of(run: RunReader, row: int) -> list[Loss]:
    """The plainest first: large people, merges and others in turn, and then the doubtful."""
    ends = (own for own in run.clip(row).events if own["counted"] and own["kind"] == "end")
    losses = [
        Loss(str(own["track"]), own["cause"], own["frame"], own["time"], own["height"])
        for own in sorted(ends, key=lambda own: -own["height"])
    ]
    kinds = ([own for own in losses if own.cause in causes] for causes in (["vanished"], _MERGES))
    plain = [own for pair in zip_longest(*kinds) for own in pair if own]
    return plain + [own for own in losses if own.cause not in ("vanished", *_MERGES)]


def moments_of(loss: Loss, video: Table, tracks: Table) -> list[Moment]:
    """Before, at and after it. The tables are the clip's `videos` and `tracks`."""
    numbers, times = to_numpy(video["frame_number"]), to_numpy(video["frame_time"])
    own = track_names(tracks) == loss.track
    frames = to_numpy(tracks["frame"])[own]
    sides = ("left", "top", "width", "height")
    boxes = np.column_stack([to_numpy(tracks[side])[own] for side in sides])
    at, moments = numbers.searchsorted(loss.frame), []
    for way in (-1, 0, 1):
        place = np.abs(times - times[at] - way * _SECONDS_APART).argmin()
        # A slow video has no frame so near.
        place = np.clip(at + way if place == at else place, 0, len(numbers) - 1)
        nearest = np.abs(frames - numbers[place]).argmin()
        is_tracked = frames[nearest] == numbers[place]
        seconds = times[place] - times[at]
        moments.append(Moment(int(numbers[place]), seconds, boxes[nearest], is_tracked))
    return moments
