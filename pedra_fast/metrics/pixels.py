"""The metrics that need no metres."""

import numpy as np

from ..data import Tracks
from ..data.columns import TIME_SLACK, expand_ranges, group_of_rows
from ..kernels.arrays import Host
from ..settings import MetricSettings
from .table import Total, Totals


def _long_enough(time: Host, offsets: Host, settings: MetricSettings) -> Host:
    span = time[offsets[1:] - 1] - time[offsets[:-1]]
    return np.asarray(span >= settings.min_duration - TIME_SLACK)


def lasting_tracks(tracks: Tracks, settings: MetricSettings) -> Tracks:
    """The tracks that span `min_duration`, not split at their gaps."""
    lasting = _long_enough(tracks.time, tracks.offsets, settings)
    return tracks._where(lasting[group_of_rows(tracks.offsets)])


def _merges(tracks: Tracks, vanished: Host, settings: MetricSettings) -> Host:
    """Whether each track's last box overlaps the box of someone who goes on."""
    last = tracks.offsets[1:] - 1
    going_on = np.delete(np.arange(len(tracks)), last)
    going_on = going_on[np.argsort(tracks.frame[going_on], kind="stable")]
    frames, ending = tracks.frame[going_on], np.flatnonzero(vanished)
    when = tracks.frame[last[ending]]
    which, other = expand_ranges(frames.searchsorted(when), frames.searchsorted(when, "right"))

    a, b = tracks.box[last[ending[which]]], tracks.box[going_on[other]]
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    covered = sides.clip(0).prod(axis=1) / a[:, 2:].prod(axis=1)
    return np.bincount(ending[which[covered > settings.merge_overlap]], minlength=len(last)) > 0


def _events(tracks: Tracks, size: tuple[int, int], settings: MetricSettings) -> Totals:
    time, clip = tracks.time, tracks.frames.time
    first, last = tracks.offsets[:-1], tracks.offsets[1:] - 1
    central = np.abs(tracks.foot / size - 0.5).max(axis=1) <= settings.central_share / 2
    margin = settings.event_margin + TIME_SLACK
    vanished = (clip[-1] - time[last] > margin) & central[last]
    appeared = (time[first] - clip[0] > margin) & central[first]
    return {
        "disappearance": Total.of(100.0 * vanished),
        "appearance": Total.of(100.0 * appeared),
        "merge": Total.of(100.0 * _merges(tracks, vanished, settings)),
    }


def measure_tracks(tracks: Tracks, settings: MetricSettings) -> Totals:
    """`population` is here too, since someone who cannot be placed on the ground still counts."""
    time = tracks.time
    gaps = np.flatnonzero(np.diff(time) > settings.max_gap + TIME_SLACK) + 1
    pieces = np.union1d(tracks.offsets, gaps)
    kept = _long_enough(time, pieces, settings)
    scores = tracks.score[kept[group_of_rows(pieces)]]
    totals = {
        "population": Total(float(len(scores)), len(tracks.frames)),
        "mot_confidence": Total.of(scores[~np.isnan(scores)]),
        "dropped_tracks": Total.of(~kept),
    }
    if tracks.size is not None and len(tracks):
        totals |= _events(lasting_tracks(tracks, settings), tracks.size, settings)
    return totals
