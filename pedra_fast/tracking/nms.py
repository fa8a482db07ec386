"""Non-maximum suppression over time, among the tracklets of optical flow."""

import numpy as np

from ..data.boxes import area, intersection_area, iou
from ..data.columns import TIME_SLACK, equal_pairs
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .pieces import Pieces

# Seconds for which the flow alone may prolong a tracklet: about half the way to the next keyframe.
_MAX_TAIL = 0.25
# A tracklet that gets these votes while clear of stronger ones is someone, however long they hide.
_CLEAR_VOTES = 1.5
_DOUBLED_IOU = 0.35
_ROUNDS, _FRAMES_AT_ONCE = 4, 64


def overlapping_pairs(frame: NDArray, box: NDArray) -> tuple[NDArray, NDArray]:
    """Both orders of each pair of rows that touch in one frame."""
    order, pairs = np.argsort(frame, kind="stable"), []
    bounds = frame[order].searchsorted(np.arange(0, frame.max(initial=0), _FRAMES_AT_ONCE)[1:])
    for rows in np.split(order, bounds):
        i, j = (rows[places] for places in equal_pairs(frame[rows], frame[rows]))
        near = (i != j) & (box[i, 0] < box[j, 0] + box[j, 2]) & (box[j, 0] < box[i, 0] + box[i, 2])
        pairs.append((i[near], j[near]))
    i, j = map(np.concatenate, zip(*pairs, strict=True))
    return i, j


def _seconds_outside(tracklets: Pieces, marked: NDArray) -> NDArray:
    """How far each row lies before its tracklet's first marked row, or after its last."""
    time, owner = tracklets.time, tracklets.owner
    first = np.minimum.reduceat(np.where(marked, time, np.inf), tracklets.first)
    last = np.maximum.reduceat(np.where(marked, time, -np.inf), tracklets.first)
    return np.asarray(np.maximum(first[owner] - time, time - last[owner]))


def without_tails(tracklets: Pieces, detected: NDArray) -> Pieces:
    tail = _seconds_outside(tracklets, detected[tracklets.rows])
    return tracklets.rows_where(tail <= _MAX_TAIL + TIME_SLACK)


def without_duplicates(tracklets: Pieces, votes: NDArray, settings: TrackerSettings) -> Pieces:
    """A double, or a box on a torso, stays on a tracklet with more votes for most of its life,
    where two people only cross. An end that runs on with another tracklet is cut off, since it
    would keep the two from linking."""
    box, owner = tracklets.seen.box[tracklets.rows], tracklets.owner
    rank = np.argsort(np.argsort(tracklets.total(votes), kind="stable"))
    i, j = overlapping_pairs(tracklets.seen.frame[tracklets.rows], box)
    is_weaker = rank[owner[i]] < rank[owner[j]]
    i, j = i[is_weaker], j[is_weaker]
    a, b = box[i], box[j]
    overlap, inside = iou(a, b), intersection_area(a, b) / np.minimum(area(a), area(b))
    same = (overlap > settings.max_iou) | (inside > settings.max_containment)

    alive = np.ones(len(tracklets), bool)
    for _ in range(_ROUNDS):
        is_clear = np.bincount(i[same & alive[owner[j]]], minlength=len(box)) == 0
        clear_votes = np.bincount(owner, votes[tracklets.rows] * is_clear)
        alive = (tracklets.mean(is_clear) >= 0.5) | (clear_votes >= _CLEAR_VOTES)

    doubled = i[(overlap > _DOUBLED_IOU) & alive[owner[j]]]
    is_cut = _seconds_outside(tracklets, np.bincount(doubled, minlength=len(box)) == 0) > 0
    is_cut &= (np.bincount(owner, ~is_cut) >= settings.min_rows)[owner]
    ids = tracklets.ids()
    ids[tracklets.rows[is_cut | ~alive[owner]]] = -1
    return Pieces.of(tracklets.seen, ids)
