"""The measurements that need only boxes, and no metres."""

import numpy as np

from ..data import Tracks
from ..data.columns import TIME_SLACK, group_of_rows, split_at_gaps
from ..kernels.arrays import NDArray
from ..settings import MetricSettings
from .metric import Total, Totals


def _long_enough(time: NDArray, offsets: NDArray, settings: MetricSettings) -> NDArray:
    span = time[offsets[1:] - 1] - time[offsets[:-1]]
    return np.asarray(span >= settings.min_duration - TIME_SLACK)


def lasting_tracks(tracks: Tracks, settings: MetricSettings) -> Tracks:
    """The tracks that span `min_duration`, not split at their gaps."""
    lasting = _long_enough(tracks.time, tracks.offsets, settings)
    return tracks._where(lasting[group_of_rows(tracks.offsets)])


def measured_rows(
    time: NDArray, offsets: NDArray, settings: MetricSettings
) -> tuple[NDArray, NDArray]:
    """Once the tracks are split at their gaps: which rows count, and which segments."""
    segments = split_at_gaps(time, offsets, settings.max_gap + TIME_SLACK)
    kept = _long_enough(time, segments, settings)
    return kept[group_of_rows(segments)], kept


def measure_tracks(tracks: Tracks, settings: MetricSettings) -> Totals:
    rows, kept = measured_rows(tracks.time, tracks.offsets, settings)
    scores = tracks.score[rows]
    return {
        "population": Total(float(len(scores)), len(tracks.frames)),
        "mot_confidence": Total.of(scores[~np.isnan(scores)]),
        "dropped_tracks": Total.of(~kept),
    }
