"""The tracker's compiled steps."""

import numpy as np

from .. import _core
from ..data import Detections
from ..data.boxes import nms
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .pieces import Sightings


def unduplicated(detections: Detections, max_iou: float, max_containment: float) -> NDArray:
    """Whether each row is kept. A box with no score counts as sure, and all are of one kind."""
    score = np.nan_to_num(detections.score, nan=1)
    return nms(detections.box, score, max_iou, max_containment, offsets=detections.offsets)


def associate(
    seen: Sightings, start_score: float, settings: TrackerSettings, *, backwards: bool = False
) -> tuple[NDArray, NDArray]:
    """Each row's chain or -1, and how far the step to it was ahead of the next best choice."""
    order, rows = slice(None, None, -1 if backwards else 1), len(seen.frame)
    offsets = np.r_[0, np.bincount(seen.frame, minlength=len(seen.times))[order].cumsum()]
    box, score = np.ascontiguousarray(seen.box[order]), np.ascontiguousarray(seen.score[order])
    times = -seen.times[order] if backwards else seen.times
    chain, lead, one_kind = np.empty(rows, np.int64), np.empty(rows), np.zeros(rows, np.int64)
    _core.associate(box, score, one_kind, offsets, times, start_score, settings, chain, lead)
    return chain[order], lead[order]


def running_median(values: NDArray, time: NDArray, offsets: NDArray, reach: float) -> NDArray:
    """Within each track, over `reach` seconds to either side."""
    medians = np.empty(len(values))
    _core.running_median(time, np.ascontiguousarray(values), offsets, reach, medians)
    return medians


def best_matching(left: NDArray, right: NDArray, gain: NDArray, lefts: int, rights: int) -> NDArray:
    """Each left node's partner, or -1, for the largest total gain. `left` is sorted."""
    partner = np.empty(lefts, np.int64)
    offsets = np.searchsorted(left, np.arange(lefts + 1))
    _core.match(offsets, np.ascontiguousarray(right), gain, rights, partner)
    return partner
