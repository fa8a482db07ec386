"""What nearer people hide: legs, and at a shot's start or end, whole people."""

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import area, edges_reached, height_at_foot, intersection_area, iou, round_boxes
from ..data.columns import TIME_SLACK, equal_pairs, expand_ranges, group_of_rows, run_offsets
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .cues import Cues
from .extrapolation import Courses

SUPPOSED = RowFlag.FILLED | RowFlag.FEET_HIDDEN
# In so many of the frames, so much of the box must lie behind others.
_SHARE_OF_FRAMES, _SHARE_OF_BOX = 0.8, 0.5
# Ground truth bears a course out for about this long. A detection file, which has no close-ups to
# find someone again, needs longer.
_MAX_SUPPOSED_SECONDS = 1.5
# Two who meet are carried on for so long, if this share of the box stays covered.
_MEETING_SECONDS, _MEETING_SHARE = 0.3, 0.3
# Seconds for which a pole or a sign, which are not known, may hide someone.
_MAX_OPEN_GAP = 1.2
# Someone whose feet are lower by this share of the height is nearer, and so is someone this much
# taller. Behind anyone else there is no room: the two would have merged.
_NEARER_FEET, _NEARER_HEIGHT = 0.12, 1.3
# A head says where the feet are only under a raised camera, where a box's height grows by under
# this share of its way down the image. It takes so many tracks to know that.
_MAX_SLOPE, _MIN_TRACKS = 0.6, 8
# A box of this much of the full height is completed, if its track's legs are this far covered.
_VISIBLE_SHARE, _COVERED_LEGS = (0.35, 0.9), 0.1
# A narrower box has a part of the body behind someone, unless the image's edge cuts it.
_MIN_ASPECT, _EDGE_MARGIN = 0.38, 0.04


def _touching(frame: NDArray, box: NDArray, tracks: Tracks) -> tuple[NDArray, NDArray, NDArray]:
    """Pairs of a box and a track's box in its frame, and whether the track's is nearer."""
    which, other = equal_pairs(frame, tracks._frame_index)
    left, right = tracks.box[other, 0], tracks.box[other, 0] + tracks.box[other, 2]
    near = (left < (box[:, 0] + box[:, 2])[which]) & (right > box[which, 0])
    which, a, b = which[near], box[which[near]], tracks.box[other[near]]
    lower = b[:, 1] + b[:, 3] - a[:, 1] - a[:, 3] > _NEARER_FEET * a[:, 3]
    return which, b, lower | (b[:, 3] > _NEARER_HEIGHT * a[:, 3])


def covered_share(
    frame: NDArray, box: NDArray, tracks: Tracks, *, by_anyone: bool = False
) -> NDArray:
    """How much of each box lies behind nearer people in its frame, which is an index."""
    which, other, is_nearer = _touching(frame, box, tracks)
    covered = intersection_area(box[which], other) * (is_nearer | by_anyone)
    return np.asarray(np.bincount(which, covered, len(box)) / area(box))


def _hidden_legs(tracks: Tracks, in_view: NDArray) -> NDArray:
    """The height that each box lacks. `in_view` says whether its bottom is inside the image."""
    box, foot, owner = tracks.box, tracks.foot, group_of_rows(tracks.offsets)
    expected = height_at_foot(box, in_view + 1e-3, np.r_[foot, [[0, 0], [0, 1]]])
    if (slope := expected[-1] - expected[-2]) > _MAX_SLOPE:
        return np.zeros(len(box))
    missing = ((expected[:-2] - box[:, 3]) / (1 - slope)).clip(0)
    legs = np.column_stack([box[:, 0], foot[:, 1], box[:, 2], missing.clip(1)])
    covered = covered_share(tracks._frame_index, legs, tracks, by_anyone=True)
    is_behind = np.bincount(owner, covered) > _COVERED_LEGS * np.diff(tracks.offsets)
    visible = box[:, 3] / (box[:, 3] + missing)
    is_partial = (visible > _VISIBLE_SHARE[0]) & (visible < _VISIBLE_SHARE[1])
    return np.asarray(missing * (in_view & is_behind[owner] & is_partial))


def with_whole_bodies(tracks: Tracks) -> Tracks:
    """Amodal completion. A detector boxes what it sees, so someone in a queue is a head and
    shoulders for the whole clip. Such a box gets the height that the others suggest there, and
    any box a body's width."""
    assert tracks.size is not None
    box = tracks.box.copy()
    left, _, right, bottom = edges_reached(box, tracks.size, _EDGE_MARGIN * box[:, 3:]).T
    hidden = _hidden_legs(tracks, ~bottom) if len(tracks.offsets) > _MIN_TRACKS else 0 * box[:, 3]
    box[:, 3] += hidden
    widening = (_MIN_ASPECT * box[:, 3] - box[:, 2]).clip(0) * ~(left | right)
    box += widening[:, None] * (-0.5, 0, 1, 0)
    flags = tracks.flags | (hidden > 0) * int(RowFlag.REPAIRED)
    return tracks._rebuilt(box=round_boxes(box), flags=flags)


def split_at_open_gaps(tracks: Tracks) -> Tracks:
    """Undoes the links across which someone would have been in plain view, and yet was not seen.
    Ids count from 1 again."""
    filled = np.flatnonzero(tracks.flags & RowFlag.FILLED)
    is_open = covered_share(tracks._frame_index[filled], tracks.box[filled], tracks) < _SHARE_OF_BOX
    gaps = run_offsets(filled - np.arange(len(filled)))
    seconds = (tracks.time[filled] - tracks.time[filled - 1]) * is_open
    is_cut = np.bincount(group_of_rows(gaps), seconds, len(gaps) - 1) > _MAX_OPEN_GAP + TIME_SLACK
    starts, keep = np.zeros(len(tracks), bool), np.ones(len(tracks), bool)
    starts[np.r_[tracks.offsets[:-1], filled[gaps[:-1][is_cut]]]] = True
    keep[filled[is_cut[group_of_rows(gaps)]]] = False
    return tracks._rebuilt(keep, id=starts.cumsum()[keep])


def _meetings(tracks: Tracks, courses: Courses, which: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The last steps of those who walk into someone. Keyframes lose one of two before they meet."""
    times, at, limit = courses.times, courses.frame[which], courses.limit[which]
    reach = times.searchsorted([times[at] - _MEETING_SECONDS, times[at] + _MEETING_SECONDS])
    first, end = np.where(
        limit > at, [at + 1, np.minimum(reach[1], limit + 1)], [np.maximum(reach[0], limit), at]
    )
    place, frame = expand_ranges(first, end)
    box = courses.boxes(which[place], frame)
    is_open = covered_share(frame, box, tracks, by_anyone=True) < _MEETING_SHARE
    meets = (np.bincount(place, is_open, len(which)) == 0)[place]
    place, frame, box = place[meets], frame[meets], box[meets]

    # Two at the same depth become one figure, so the course closes in on the other's box.
    row, other, is_nearer = _touching(frame, box, tracks)
    overlap, target = iou(box[row], other) * ~is_nearer, box.copy()
    by_overlap = np.argsort(overlap, kind="stable")[np.sum(overlap < _MEETING_SHARE) :]
    target[row[by_overlap]] = other[by_overlap]
    progress = np.abs(times[frame] - times[at[place]]) / _MEETING_SECONDS
    return which[place], frame, box + progress[:, None] * (target - box)


def with_supposed_rows(tracks: Tracks, cues: Cues, settings: TrackerSettings) -> Tracks:
    """Carries on those who are behind someone until the shot ends, or were since it began. Nothing
    says that they are gone. Someone who should have come out again is not carried on."""
    if not len(tracks):
        return tracks
    found, times = [], tracks.frames.time
    is_video = cues.tracklets is not None
    longest = min(_MAX_SUPPOSED_SECONDS if is_video else np.inf, settings.max_link_gap)
    for forwards in (True, False):
        courses = Courses.of(tracks, cues, settings, forwards=forwards)
        at, limit = courses.frame, courses.limit
        first, end = (at + 1, limit + 1) if forwards else (limit, at)
        reachable = (np.abs(times[limit] - times[at]) <= longest + TIME_SLACK) & ~courses.at_edge
        track, frame = expand_ranges(first, np.where(reachable, end, first))
        box = courses.boxes(track, frame)
        hidden = np.bincount(track, covered_share(frame, box, tracks) >= _SHARE_OF_BOX, len(at))
        stays = (hidden >= _SHARE_OF_FRAMES * (end - first))[track]
        found.append((track[stays], frame[stays], box[stays]))
        if is_video:
            found.append(_meetings(tracks, courses, np.setdiff1d(np.arange(len(at)), track[stays])))
    track, frame, box = map(np.concatenate, zip(*found, strict=True))
    return tracks._with_rows(track, frame, box, np.full(len(track), np.nan), SUPPOSED)
