"""Carries on those who are behind someone until the clip ends, or were since it began. Nothing says
that they are gone. Someone who should have come out again, and did not, is not carried on."""

import numpy as np

from ..data.boxes import shared_area
from ..data.columns import TIME_SLACK, equal_pairs, expand_ranges
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .linking import ends_of
from .pieces import Pieces

# In so many of the frames, so much of the box must lie behind others.
_SHARE_OF_FRAMES, _SHARE_OF_BOX = 0.7, 0.5
# Someone whose feet are lower by this share of the height is nearer, and so is someone this much
# taller. Behind anyone else there is no room: the two would have merged.
_NEARER_FEET, _NEARER_HEIGHT = 0.12, 1.3


def _covered(frame: Host, box: Host, all_frames: Host, all_boxes: Host) -> Host:
    which, other = equal_pairs(frame, all_frames)
    left, right = all_boxes[other, 0], all_boxes[other, 0] + all_boxes[other, 2]
    near = (left < (box[:, 0] + box[:, 2])[which]) & (right > box[which, 0])
    which, a, b = which[near], box[which[near]], all_boxes[other[near]]
    lower = b[:, 1] + b[:, 3] - a[:, 1] - a[:, 3] > _NEARER_FEET * a[:, 3]
    nearer = lower | (b[:, 3] > _NEARER_HEIGHT * a[:, 3])
    area = np.bincount(which, shared_area(a, b) * nearer, len(box))
    return np.asarray(area >= _SHARE_OF_BOX * box[:, 2] * box[:, 3])


def hidden_rows(
    tracks: Pieces, box: Host, all_frames: Host, all_boxes: Host, settings: TrackerSettings
) -> tuple[Host, Host, Host]:
    """The track, frame and box of each. `box` is in the order of the tracks' rows."""
    times, found = tracks.seen.times, []
    for rows, forwards in ((tracks.last, True), (tracks.first, False)):
        ends, at = ends_of(tracks, rows, settings), tracks.seen.frame[tracks.rows[rows]]
        first, end = (at + 1, np.full_like(at, len(times))) if forwards else (0 * at, at)
        reachable = np.abs(times[-forwards] - ends.time) <= settings.max_link_gap + TIME_SLACK
        track, frame = expand_ranges(first, np.where(reachable & ~ends.at_edge, end, first))
        ahead = box[rows[track]]
        ahead[:, :2] += ends.velocity[track] * (times[frame] - ends.time[track])[:, None]
        covered = np.bincount(track, _covered(frame, ahead, all_frames, all_boxes), len(tracks))
        stays = (covered >= _SHARE_OF_FRAMES * (end - first))[track]
        found.append((track[stays], frame[stays], ahead[stays]))
    track, frame, ahead = (np.concatenate(column) for column in zip(*found, strict=True))
    return track, frame, ahead
