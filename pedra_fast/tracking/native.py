"""The tracker's compiled steps."""

import numpy as np

from .. import _core
from ..data import Detections
from ..kernels.arrays import Host
from ..settings import TrackerSettings


def _columns(detections: Detections) -> tuple[Host, Host, Host, Host]:
    """A box with no score counts as sure."""
    score = np.nan_to_num(detections.score, nan=1)
    return detections.box, score, detections.label.astype(np.int64), detections.offsets


def suppress_duplicates(detections: Detections, settings: TrackerSettings) -> Detections:
    keep = np.empty(len(detections), np.uint8)
    limits = settings.max_iou, settings.max_containment
    _core.suppress_duplicates(*_columns(detections), *limits, keep)
    return detections._where(keep.view(bool))


def associate(detections: Detections, start_score: float, settings: TrackerSettings) -> Host:
    """Each row's tracklet, or -1."""
    tracklet = np.empty(len(detections), np.int64)
    _core.associate(*_columns(detections), detections.frames.time, start_score, settings, tracklet)
    return tracklet


def best_matching(left: Host, right: Host, gain: Host, nodes: int) -> Host:
    """Each left node's partner, or -1, for the largest total gain. `left` is sorted."""
    partner = np.empty(nodes, np.int64)
    _core.match(np.searchsorted(left, np.arange(nodes + 1)), right, gain, nodes, partner)
    return partner
