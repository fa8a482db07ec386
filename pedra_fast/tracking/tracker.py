"""Duplicates out, then short sure tracklets, then links between those, then weak tracks out."""

import numpy as np

from ..data import Detections, Tracks
from ..data.columns import group_of_rows
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .linking import Linker, link_by_motion
from .native import associate, suppress_duplicates


def _start_score(score: Host, settings: TrackerSettings) -> float:
    """Detectors are not calibrated alike: DETR gives a clear person 0.99 and a traffic cone 0.6,
    where others give a person 0.7. So what counts as sure follows the clip's best scores."""
    likely = score[score >= settings.start_score]
    best = float(np.quantile(likely, 0.9)) if len(likely) else 0
    return max(settings.start_score, settings.start_share * best)


def _tracks(rows: Detections | Tracks, ids: Host) -> Tracks:
    """The rows whose id is not -1, with the ids counted from 1."""
    keep = ids >= 0
    return Tracks(
        frame=rows.frame[keep],
        id=np.unique(ids[keep], return_inverse=True)[1] + 1,
        box=rows.box[keep],
        score=rows.score[keep],
        label=rows.label[keep],
        flags=rows.flags[keep],
        frames=rows.frames,
        size=rows.size,
        classes=rows.classes,
    )


def _chain_heads(successor: Host) -> Host:
    """For each tracklet, the first of its chain."""
    head = np.arange(len(successor))
    head[successor[successor >= 0]] = np.flatnonzero(successor >= 0)
    while (head[head] != head).any():
        head = head[head]
    return head


def track(
    detections: Detections, settings: TrackerSettings, link: Linker = link_by_motion
) -> Tracks:
    """Every row of the result is one of the detections; none is invented."""
    detections = detections._where(~(detections.score < settings.min_score))
    detections = suppress_duplicates(detections, settings)
    start_score = _start_score(detections.score, settings)
    tracklets = _tracks(detections, associate(detections, start_score, settings))
    # A box that nothing continues has no motion to link by, and would only make false bridges.
    tracklets = tracklets._where((np.diff(tracklets.offsets) > 1)[group_of_rows(tracklets.offsets)])
    if not len(tracklets):
        return tracklets

    ids = _chain_heads(link(tracklets, settings))[group_of_rows(tracklets.offsets)]
    rows, sure = np.bincount(ids), np.bincount(ids, ~(tracklets.score < start_score))
    solid = (rows >= settings.min_rows) & (sure >= settings.min_sure_share * rows)
    return _tracks(tracklets, np.where(solid[ids], ids, -1))
