"""Decides which of the flow's tracklets are real, by the votes of the keyframes that saw them.

A detector's false boxes come and go from one view to the next, while a person is seen again and
again. So many weak detections make a person, and a single strong one does not.
"""

import numpy as np

from ..data import Detections, RowFlag
from ..data.boxes import area, iou, shared_area
from ..data.columns import TIME_SLACK, equal_pairs
from ..data.perspective import height_at_foot
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .pieces import Pieces, Sightings

# A detection gets half a vote at odds this many times below those of the clip's best ones.
_HALF_VOTE_ODDS = 25
_MAX_SCORE = 0.9985
# A detection that lies wholly inside a better one has its odds divided by this.
_COVERED_ODDS = 7
# Seconds for which the flow alone may prolong a tracklet: half the way to the next keyframe.
_MAX_TAIL = 0.2
_MIN_TRACKLET_VOTES = 0.6
_CLEAR_VOTES = 1.5
_CERTAIN = 2
_ODD_SIZE_ODDS = 30
_TRIM_IOU = 0.35
_SUPPRESSION_ROUNDS = 4
_FRAMES_AT_ONCE = 64


def _odds(score: Host) -> Host:
    score = np.minimum(score, _MAX_SCORE)
    return np.asarray(score / (1 - score))


def is_detected(rows: Detections) -> Host:
    return np.asarray(rows.flags & RowFlag.PROPAGATED == 0)


def half_vote_odds(detections: Detections, settings: TrackerSettings) -> float:
    """Detectors are not calibrated alike: DETR gives a clear person 0.999 and a traffic cone 0.8,
    where others give a person 0.7. So votes are relative to the clip's best scores."""
    score = detections.score[is_detected(detections) & (detections.score >= settings.start_score)]
    best = np.quantile(_odds(score), 0.9) if len(score) else 0
    return float(max(best / _HALF_VOTE_ODDS, _odds(np.array(settings.start_score)), 1e-3))


def vote(score: Host, half_vote: Host | float) -> Host:
    """From 0 to 1. `half_vote` is in odds."""
    return np.asarray(_odds(score) / (_odds(score) + half_vote))


def _overlapping_pairs(frame: Host, box: Host) -> tuple[Host, Host]:
    """Both orders of each pair of rows that touch in one frame."""
    order, pairs = np.argsort(frame, kind="stable"), []
    bounds = frame[order].searchsorted(np.arange(0, frame.max(initial=0), _FRAMES_AT_ONCE)[1:])
    for rows in np.split(order, bounds):
        i, j = (rows[places] for places in equal_pairs(frame[rows], frame[rows]))
        near = (i != j) & (box[i, 0] < box[j, 0] + box[j, 2]) & (box[j, 0] < box[i, 0] + box[i, 2])
        pairs.append((i[near], j[near]))
    i, j = map(np.concatenate, zip(*pairs, strict=True))
    return i, j


def votes_of(detections: Detections, settings: TrackerSettings) -> Host:
    """Each row's. Only keyframes vote."""
    detected = is_detected(detections)
    box, score = detections.box[detected], detections.score[detected]
    i, j = _overlapping_pairs(detections._frame_index[detected], box)
    covered, votes = np.zeros(len(box)), np.zeros(len(detections))
    np.maximum.at(covered, i, shared_area(box[i], box[j]) / area(box[i]) * (score[j] > score[i]))
    votes[detected] = vote(score, half_vote_odds(detections, settings) * _COVERED_ODDS**covered)
    return votes


def _distance_outside(tracklets: Pieces, marked: Host) -> Host:
    """Each row's seconds before its tracklet's first marked row, or after its last."""
    time, owner = tracklets.time, tracklets.owner
    first = np.minimum.reduceat(np.where(marked, time, np.inf), tracklets.first)
    last = np.maximum.reduceat(np.where(marked, time, -np.inf), tracklets.first)
    return np.asarray(np.maximum(first[owner] - time, time - last[owner]))


def _trimmed(tracklets: Pieces, detected: Host) -> Pieces:
    tail = _distance_outside(tracklets, detected[tracklets.rows])
    return tracklets.rows_where(tail <= _MAX_TAIL + TIME_SLACK)


def _without_duplicates(tracklets: Pieces, votes: Host, settings: TrackerSettings) -> Pieces:
    """NMS over time. A double, or a box on a torso, stays on a tracklet with more votes for most of
    its life, where two people only cross."""
    box, owner = tracklets.seen.box[tracklets.rows], tracklets.owner
    rank = np.argsort(np.argsort(tracklets.total(votes), kind="stable"))
    i, j = _overlapping_pairs(tracklets.seen.frame[tracklets.rows], box)
    a, b = box[i], box[j]
    inside = shared_area(a, b) > settings.max_containment * np.minimum(area(a), area(b))
    same = (rank[owner[i]] < rank[owner[j]]) & ((iou(a, b) > settings.max_iou) | inside)
    i, j, alive = i[same], j[same], np.ones(len(tracklets), bool)
    for _ in range(_SUPPRESSION_ROUNDS):
        is_clear = np.bincount(i[alive[owner[j]]], minlength=len(box)) == 0
        clear_votes = np.bincount(owner, votes[tracklets.rows] * is_clear)
        alive = (tracklets.mean(is_clear) >= 0.5) | (clear_votes >= _CLEAR_VOTES)
    is_double = (iou(box[i], box[j]) > _TRIM_IOU) & alive[owner[j]]
    is_single = np.bincount(i[is_double], minlength=len(box)) == 0
    ids = tracklets.ids()
    ids[tracklets.rows[~alive[owner] | (_distance_outside(tracklets, is_single) > 0)]] = -1
    return Pieces.of(tracklets.seen, ids)


def with_size_prior(votes: Host, detections: Detections, seen: Sightings, settings: TrackerSettings) -> Host:
    """Lowers the votes for boxes that fit nobody who stands where they end: heads, posters, groups,
    and dummies in raised windows. For things of one height."""
    box, in_view = detections.box, ~seen.edges[:, [1, 3]].any(axis=1)
    if not len(box):
        return votes
    expected = height_at_foot(box, votes**2 * in_view + 1e-4).clip(1)
    share = np.minimum(box[:, 3] / expected, expected / box[:, 3])
    is_odd = in_view & (share < settings.min_height_share)
    return np.where(is_odd, votes / (votes + _ODD_SIZE_ODDS * (1 - votes)), votes)


def elected_tracklets(
    tracklets: Pieces, detected: Host, votes: Host, settings: TrackerSettings
) -> Pieces:
    """Those that are worth linking."""
    tracklets = tracklets.where(tracklets.total(votes) >= _MIN_TRACKLET_VOTES)
    if not len(tracklets):
        return tracklets
    return _without_duplicates(_trimmed(tracklets, detected), votes, settings)


def elected_tracks(
    tracks: Pieces, detected: Host, votes: Host, settings: TrackerSettings
) -> Pieces:
    total, frame = tracks.total(votes), tracks.seen.frame
    keyframes = tracks.total(np.isin(frame, frame[detected]))
    is_enough = (total >= settings.min_votes) | (tracks.total(votes >= _CERTAIN) > 0) & (total >= 1)
    return tracks.where(is_enough & (total >= settings.min_vote_share * keyframes))
