"""The failures by how tall a figure is in the picture."""

from typing import Any

import numpy as np

from ..data import Tracks
from ..kernels.arrays import NDArray
from .events import INTO_ANOTHER, Events

_FROM_PIXELS = (0, 25, 50, 100, 200)
_FAILURES = ("disappearance", "appearance", "merge")
NO_FAILURES = np.zeros((len(_FROM_PIXELS), 1 + len(_FAILURES)), np.int64)


def failures(events: Events) -> dict[str, NDArray]:
    """For each metric, whether each track fails in that way."""
    ends = events.ends
    failed = ends.counted, events.starts.counted, ends.counted & np.isin(ends.cause, INTO_ANOTHER)
    return dict(zip(_FAILURES, failed, strict=True))


def count_by_height(tracks: Tracks, events: Events) -> NDArray:
    """For each band of mean height: the tracks, and those with each failure."""
    height = np.add.reduceat(tracks.box[:, 3], tracks.offsets[:-1]) / np.diff(tracks.offsets)
    counts = NO_FAILURES.copy()
    columns = np.column_stack([np.ones(len(height), int), *failures(events).values()])
    np.add.at(counts, np.digitize(height, _FROM_PIXELS) - 1, columns)
    return counts


def shares_by_height(counts: NDArray) -> list[dict[str, Any]]:
    """The bands that hold a track."""
    bands = zip(_FROM_PIXELS, [*_FROM_PIXELS[1:], None], counts.tolist(), strict=True)
    return [
        {"from": low, "to": high, "tracks": tracks}
        | {name: 100 * count / tracks for name, count in zip(_FAILURES, failed, strict=True)}
        for low, high, (tracks, *failed) in bands
        if tracks
    ]
