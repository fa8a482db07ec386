"""Frame-to-frame data association, for detections that come without optical flow.

A Kalman filter and Hungarian matching (csrc/cpu/associate.cpp) give raw tracklets. These are split
wherever a match was ambiguous, so that linking decides those with the whole shot in view.
"""

from typing import NamedTuple, Self

import numpy as np

from .. import _core
from ..data import Detections
from ..data.boxes import height_at_foot, iou
from ..data.columns import TIME_SLACK, equal_pairs
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .boxes import TrackGaps
from .nms import nms_per_frame
from .tracklets import StabilisedBoxes, Tracklets

# The threshold of near-certain scores lies this far from the confident one to the clip's best.
_CERTAIN_FRACTION = 0.75
_LOOSE_NMS = 0.7, 0.95  # IoU and containment
# A track with confident boxes for this long is kept, whatever its other scores.
_CONFIDENT_SECONDS = 1.5
_MAX_CLUTTER_DISPLACEMENT = 1.5  # in box heights
_MIN_GAP_IOU = 0.3  # between an unassigned detection and a track's interpolated box
_FRAGMENT_SECONDS = 1.0


class ScoreThresholds(NamedTuple):
    """Relative to the clip's best scores, since detectors are calibrated differently: DETR gives a
    clear person 0.99 and a traffic cone 0.6, where others give a person 0.7."""

    confident: float  # starts a tracklet
    certain: float  # is neither clutter nor a duplicate

    @classmethod
    def from_scores(cls, score: NDArray, settings: TrackerSettings) -> Self:
        likely = score[score >= settings.start_score]
        best = float(np.quantile(likely, 0.9)) if len(likely) else 0
        confident = max(settings.start_score, settings.start_share * best)
        return cls(confident, confident + _CERTAIN_FRACTION * max(best - confident, 0))


def hungarian_matching(
    left: NDArray, right: NDArray, gain: NDArray, left_count: int, right_count: int
) -> NDArray:
    """The maximum-weight matching of a sparse bipartite graph, whose edges are sorted by `left`.
    Gives each left node's partner, or -1."""
    partner = np.empty(left_count, np.int64)
    offsets = np.searchsorted(left, np.arange(left_count + 1))
    _core.match(offsets, np.ascontiguousarray(right), gain, right_count, partner)
    return partner


def distinct_detections(detections: Detections, settings: TrackerSettings) -> NDArray:
    """Marks the rows that survive NMS, which is looser for boxes with near-certain scores."""
    keep = nms_per_frame(detections, settings.max_iou, settings.max_containment)
    score = np.nan_to_num(detections.score, nan=1)
    spared = ~keep & (score >= ScoreThresholds.from_scores(score[keep], settings).certain)
    return keep | spared & nms_per_frame(detections, *_LOOSE_NMS) if spared.any() else keep


def associate(
    observations: StabilisedBoxes,
    start_score: float,
    settings: TrackerSettings,
    *,
    backwards: bool = False,
) -> tuple[Tracklets, NDArray]:
    """The raw tracklets, and each observation's margin [N]: how much better its match was than the
    next best one, in twice the log-likelihood."""
    order, count = slice(None, None, -1 if backwards else 1), len(observations)
    per_frame = np.bincount(observations.frame, minlength=len(observations.times))
    offsets = np.r_[0, per_frame[order].cumsum()]
    box = np.ascontiguousarray(observations.box[order])
    score = np.ascontiguousarray(observations.score[order])
    times = -observations.times[order] if backwards else observations.times
    ids, margin, label = np.empty(count, np.int64), np.empty(count), np.zeros(count, np.int64)
    _core.associate(box, score, label, offsets, times, start_score, settings, ids, margin)
    return Tracklets.from_ids(observations, ids[order]), margin[order]


def split_at_ambiguities(
    raw: Tracklets, margin: NDArray, settings: TrackerSettings
) -> tuple[Tracklets, NDArray]:
    """Splits before each match with a margin under `min_lead`, and marks the tracklets that are
    long enough to link. Consecutive short ones stay together, and must last twice as long."""

    def split(starts: NDArray) -> Tracklets:
        starts[raw.first] = True
        return Tracklets(raw.observations, raw.rows, np.r_[np.flatnonzero(starts), len(starts)])

    starts = margin[raw.rows] < settings.min_lead
    tracklets = split(starts)
    is_short = (tracklets.duration < settings.min_piece - TIME_SLACK)[tracklets.index]
    tracklets = split(starts & ~(is_short & np.roll(is_short, 1)))

    first, last, frame = tracklets.first, tracklets.last, raw.frame
    is_long = tracklets.duration >= settings.min_piece * (1 + is_short[first]) - TIME_SLACK
    # One that the shot truncates may be all there is of someone who comes out of an occlusion.
    is_truncated = (frame[first] == 0) | (frame[last] == len(raw.observations.times) - 1)
    return tracklets, (is_long | is_truncated) & (last > first)


def is_clutter(
    tracklets: Tracklets, box: NDArray, certain_score: float, settings: TrackerSettings
) -> NDArray:
    """Marks cones, signs and the like: tracklets that are stationary, far too short for a person
    there, and not near-certain, all at once. `box` [N, 4] is not stabilised."""
    observations, rows = tracklets.observations, tracklets.rows
    weight = 0.01 + ((observations.score >= certain_score) & ~observations.at_border[:, 3])
    is_short = box[:, 3] < settings.min_height_share * height_at_foot(box, weight)
    start, end = (observations.centre[rows[at]] for at in (tracklets.first, tracklets.last))
    height = tracklets.mean(observations.box[rows, 3])
    is_stationary = np.hypot(*(end - start).T) < _MAX_CLUTTER_DISPLACEMENT * height
    is_uncertain = tracklets.mean(tracklets.score) < certain_score
    return np.asarray((tracklets.mean(is_short[rows]) > 0.5) & is_stationary & is_uncertain)


def confident_tracks(tracks: Tracklets, min_score: float, settings: TrackerSettings) -> Tracklets:
    """Those in which enough boxes, as a fraction or in seconds, score at least `min_score`."""
    fraction = tracks.mean(tracks.score >= min_score)
    keep = fraction >= settings.min_sure_share
    keep |= fraction * tracks.duration >= _CONFIDENT_SECONDS
    return tracks.select(keep & (tracks.length >= settings.min_rows))


def extend_tracks(
    tracks: Tracklets, raw: Tracklets, usable: NDArray, *, forwards: bool
) -> Tracklets:
    """Extends one end of each track along its raw tracklet, while the observations there are
    `usable` [N] and unassigned."""
    ids, order = tracks.to_ids(), slice(None, None, 1 if forwards else -1)
    rows, raw_index, is_end = raw.rows[order], raw.index[order], np.zeros(len(ids), bool)
    is_end[tracks.rows[tracks.last if forwards else tracks.first]] = True
    is_free = (ids[rows] < 0) & usable[rows]
    previous_taken = np.maximum.accumulate(np.where(is_free, 0, np.arange(len(rows))))
    joins = is_free & is_end[rows[previous_taken]] & (raw_index[previous_taken] == raw_index)
    ids[rows[joins]] = ids[rows[previous_taken[joins]]]
    return Tracklets.from_ids(tracks.observations, ids)


def assign_to_gaps(tracks: Tracklets) -> Tracklets:
    """Matches unassigned detections to the gaps of tracks, by IoU. A short track that mostly fits
    a gap is a fragment that linking passed over, and is absorbed."""
    observations, ids, gaps = tracks.observations, tracks.to_ids(), TrackGaps.find(tracks)
    is_fragment = tracks.duration < _FRAGMENT_SECONDS
    # The appended entry is for the id -1.
    candidates = np.flatnonzero(np.r_[is_fragment, True][ids])
    i, j = equal_pairs(gaps.frame, observations.frame[candidates])
    gain = iou(gaps.interpolate(tracks.box)[i], observations.box[candidates[j]]) - _MIN_GAP_IOU
    fits = (gain > 0) & ~is_fragment[gaps.track[i]]
    partner = hungarian_matching(i[fits], j[fits], gain[fits], len(gaps.frame), len(candidates))
    new_ids = np.full(len(ids), -1)
    new_ids[candidates[partner[partner >= 0]]] = gaps.track[partner >= 0]
    is_absorbed = tracks.mean(new_ids[tracks.rows] >= 0) > 0.5
    return Tracklets.from_ids(observations, np.where(np.r_[is_absorbed, True][ids], new_ids, ids))
