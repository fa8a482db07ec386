"""Occlusion by other people: amodal boxes, gaps that no occluder explains, and extrapolation of
tracks that start or end behind someone. Frames are indices into the clip's frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import area, height_at_foot, intersection_area, iou, round_boxes
from ..data.columns import TIME_SLACK, equal_pairs, expand_ranges, group_of_rows, run_offsets
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .cues import Cues
from .linking import fit_end_states
from .tracklets import Tracklets, at_border

# The flags of a row that `extrapolate_occluded` added. It gets no position on the ground.
EXTRAPOLATED = RowFlag.FILLED | RowFlag.FEET_HIDDEN

# An occluder's feet are lower by this fraction of the height, or it is this many times as tall.
# There is no room behind anyone else: the two would have merged.
_NEARER_FEET, _NEARER_HEIGHT = 0.12, 1.3
_MIN_OCCLUSION = 0.5  # of a box's area, for it to count as occluded
_MIN_OCCLUDED_FRAMES = 0.8  # of an extrapolation's frames
# Ground truth supports a video's extrapolations for about this long. A detection file, which has
# no close-ups to find someone again, needs longer ones.
_MAX_EXTRAPOLATION_SECONDS = 1.5
# Someone who walks into another is extrapolated for this long, if the overlap stays this large.
_MERGE_SECONDS, _MERGE_OVERLAP = 0.3, 0.3
_MAX_UNEXPLAINED_SECONDS = 1.2  # for which an unknown occluder, such as a pole, may hide someone

# A head locates the feet only under a raised camera, where the height of a box grows by less than
# this per pixel down the image. Fitting that slope takes this many tracks.
_MAX_HEIGHT_SLOPE, _MIN_TRACKS = 0.6, 8
# A box is completed if this range of the full height is visible, and its track's legs are occluded
# by this fraction on average.
_VISIBLE_RANGE, _MIN_LEG_OCCLUSION = (0.35, 0.9), 0.1
_MIN_ASPECT_RATIO = 0.38  # width over height; a narrower body is partly occluded


def occluded_fraction(
    frame: NDArray, box: NDArray, tracks: Tracks, *, by_anyone: bool = False
) -> NDArray:
    """The fraction of each box that the nearer people in its frame cover, summed over them."""
    row, other, is_nearer = _neighbours(frame, box, tracks)
    covered = intersection_area(box[row], other) * (is_nearer | by_anyone)
    return np.asarray(np.bincount(row, covered, len(box)) / area(box))


def _neighbours(frame: NDArray, box: NDArray, tracks: Tracks) -> tuple[NDArray, NDArray, NDArray]:
    """For each pair of a box and a track that overlap along x in one frame: the index of the box,
    the track's box, and whether the track is nearer to the camera."""
    i, j = equal_pairs(frame, tracks._frame_index)
    left, right = tracks.box[j, 0], tracks.box[j, 0] + tracks.box[j, 2]
    overlaps = (left < (box[:, 0] + box[:, 2])[i]) & (right > box[i, 0])
    i, a, b = i[overlaps], box[i[overlaps]], tracks.box[j[overlaps]]
    is_lower = b[:, 1] + b[:, 3] - a[:, 1] - a[:, 3] > _NEARER_FEET * a[:, 3]
    return i, b, is_lower | (b[:, 3] > _NEARER_HEIGHT * a[:, 3])


def complete_amodal_boxes(tracks: Tracks) -> Tracks:
    """A detector boxes only what is visible, so someone in a queue is a head and shoulders for the
    whole clip. Such a box gets the height that the perspective gives there, and every box gets at
    least a body's width."""
    assert tracks.size is not None
    box = tracks.box.copy()
    left, _, right, bottom = at_border(box, tracks.size).T
    has_perspective = len(tracks.offsets) > _MIN_TRACKS
    missing = _occluded_height(tracks, ~bottom) if has_perspective else np.zeros(len(box))
    box[:, 3] += missing
    widening = (_MIN_ASPECT_RATIO * box[:, 3] - box[:, 2]).clip(0) * ~(left | right)
    box += widening[:, None] * (-0.5, 0, 1, 0)
    flags = tracks.flags | (missing > 0) * int(RowFlag.REPAIRED)
    return tracks._rebuilt(box=round_boxes(box), flags=flags)


def _occluded_height(tracks: Tracks, bottom_in_view: NDArray) -> NDArray:
    """The pixels of height that each box lacks because other people hide the legs."""
    box, foot, track = tracks.box, tracks.foot, group_of_rows(tracks.offsets)
    # Two more query points, one pixel apart, give the slope.
    expected = height_at_foot(box, bottom_in_view + 1e-3, np.r_[foot, [[0, 0], [0, 1]]])
    if (slope := expected[-1] - expected[-2]) > _MAX_HEIGHT_SLOPE:
        return np.zeros(len(box))
    missing = ((expected[:-2] - box[:, 3]) / (1 - slope)).clip(0)
    legs = np.column_stack([box[:, 0], foot[:, 1], box[:, 2], missing.clip(1)])
    leg_occlusion = occluded_fraction(tracks._frame_index, legs, tracks, by_anyone=True)
    is_occluded = np.bincount(track, leg_occlusion) > _MIN_LEG_OCCLUSION * np.diff(tracks.offsets)
    visible = box[:, 3] / (box[:, 3] + missing)
    is_partial = (visible > _VISIBLE_RANGE[0]) & (visible < _VISIBLE_RANGE[1])
    return np.asarray(missing * (bottom_in_view & is_occluded[track] & is_partial))


def split_at_unoccluded_gaps(tracks: Tracks) -> Tracks:
    """Undoes the links across which someone would have been in plain view for long, and yet was
    not detected. Renumbers the tracks from 1."""
    filled = np.flatnonzero(tracks.flags & RowFlag.FILLED)
    occlusion = occluded_fraction(tracks._frame_index[filled], tracks.box[filled], tracks)
    seconds_in_view = (tracks.time[filled] - tracks.time[filled - 1]) * (occlusion < _MIN_OCCLUSION)
    offsets = run_offsets(filled - np.arange(len(filled)))
    gap = group_of_rows(offsets)
    split = (
        np.bincount(gap, seconds_in_view, len(offsets) - 1) > _MAX_UNEXPLAINED_SECONDS + TIME_SLACK
    )
    starts, keep = np.zeros(len(tracks), bool), np.ones(len(tracks), bool)
    starts[np.r_[tracks.offsets[:-1], filled[offsets[:-1][split]]]] = True
    keep[filled[split[gap]]] = False
    return tracks._rebuilt(keep, id=starts.cumsum()[keep])


@dataclass(frozen=True)
class TrackExtrapolator:
    """Predicts every track beyond one of its ends, at constant velocity over the background."""

    cues: Cues
    times: NDArray  # [F]
    frame: NDArray  # [T], of the end
    limit: NDArray  # [T], the shot's last frame in that direction
    box: NDArray  # [T, 4], stabilised
    velocity: NDArray  # [T, 2]
    at_border: NDArray  # [T]

    @classmethod
    def fit(cls, tracks: Tracks, cues: Cues, settings: TrackerSettings, *, forwards: bool) -> Self:
        stabilised, times, cuts = Tracklets.from_tracks(tracks, cues), tracks.frames.time, cues.cuts
        rows = stabilised.last if forwards else stabilised.first
        states = fit_end_states(stabilised, rows, settings)
        frame, box = tracks._frame_index[rows], stabilised.observations.box[rows]
        shot_limits = np.r_[cuts, len(times)] - 1 if forwards else np.r_[0, cuts]
        limit = shot_limits[cuts.searchsorted(frame, "right")]
        return cls(cues, times, frame, limit, box, states.velocity, states.at_border)

    def predict(self, track: NDArray, frame: NDArray) -> NDArray:
        """The box of each pair of a track and a frame, in that frame's pixels."""
        box, elapsed = self.box[track], self.times[frame] - self.times[self.frame[track]]
        box[:, :2] += self.velocity[track] * elapsed[:, None]
        return self.cues.unstabilise(box, frame)


def extrapolate_occluded(tracks: Tracks, cues: Cues, settings: TrackerSettings) -> Tracks:
    """Extends a track to the end or the start of its shot if its predicted box stays occluded,
    since nothing then shows that the person is gone."""
    if not len(tracks):
        return tracks
    added, times = [], tracks.frames.time
    is_video = cues.tracklets is not None
    max_seconds = min(_MAX_EXTRAPOLATION_SECONDS if is_video else np.inf, settings.max_link_gap)
    for forwards in (True, False):
        extrapolator = TrackExtrapolator.fit(tracks, cues, settings, forwards=forwards)
        end, limit = extrapolator.frame, extrapolator.limit
        first, stop = (end + 1, limit + 1) if forwards else (limit, end)
        in_range = np.abs(times[limit] - times[end]) <= max_seconds + TIME_SLACK
        track, frame = expand_ranges(
            first, np.where(in_range & ~extrapolator.at_border, stop, first)
        )
        box = extrapolator.predict(track, frame)
        is_occluded = occluded_fraction(frame, box, tracks) >= _MIN_OCCLUSION
        occluded_frames = np.bincount(track, is_occluded, len(end))
        keep = (occluded_frames >= _MIN_OCCLUDED_FRAMES * (stop - first))[track]
        added.append((track[keep], frame[keep], box[keep]))
        if is_video:
            others = np.setdiff1d(np.arange(len(end)), track[keep])
            added.append(_extrapolate_merges(tracks, extrapolator, others))
    track, frame, box = map(np.concatenate, zip(*added, strict=True))
    return tracks._with_rows(track, frame, box, np.full(len(track), np.nan), EXTRAPOLATED)


def _extrapolate_merges(
    tracks: Tracks, extrapolator: TrackExtrapolator, candidates: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The tracks, frames and boxes of the last steps of those `candidates` who walk into someone.
    Keyframes lose one of two people a little before they meet."""
    times = extrapolator.times
    end, limit = extrapolator.frame[candidates], extrapolator.limit[candidates]
    earliest, latest = times.searchsorted(
        [times[end] - _MERGE_SECONDS, times[end] + _MERGE_SECONDS]
    )
    first, stop = np.where(
        limit > end, [end + 1, np.minimum(latest, limit + 1)], [np.maximum(earliest, limit), end]
    )
    index, frame = expand_ranges(first, stop)
    box = extrapolator.predict(candidates[index], frame)
    is_apart = occluded_fraction(frame, box, tracks, by_anyone=True) < _MERGE_OVERLAP
    merges = (np.bincount(index, is_apart, len(candidates)) == 0)[index]
    index, frame, box = index[merges], frame[merges], box[merges]

    # Two people at the same depth become one figure, so the box converges on the other's.
    row, other, is_nearer = _neighbours(frame, box, tracks)
    overlap, target = iou(box[row], other) * ~is_nearer, box.copy()
    by_overlap = np.argsort(overlap, kind="stable")[np.sum(overlap < _MERGE_OVERLAP) :]
    target[row[by_overlap]] = other[by_overlap]
    progress = np.abs(times[frame] - times[end[index]]) / _MERGE_SECONDS
    return candidates[index], frame, box + progress[:, None] * (target - box)
