"""Checks in the pixels that a track really starts or ends, before that counts as an event.

The person's course is followed beyond the end, and searched enlarged. If they are still there, the
track goes on. If a faint track shows nobody even before its end, it was nobody.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import centre, iou
from ..data.columns import group_of_rows
from ..kernels.arrays import NDArray
from ..models.detectors.detector import Boxes
from ..motion import klt
from ..settings import TrackerSettings
from .cues import Cues
from .extrapolation import Courses
from .gaps import with_filled_gaps
from .occlusion import covered_share
from .voting import vote

# Seconds that one round follows a course for, and the looks that may miss in a row.
REACH, _MAX_MISSES = 2.0, 2
# The vote that carries a track on, and the one without which a faint track is nobody.
_ONWARD_VOTE, _BEFORE_VOTE = 0.15, 0.4
# A track is faint if its votes near the end are lower, on average.
_FAINT_VOTE = 0.8
# Someone who is this far behind others is not looked for.
_HIDDEN = 0.7
# How far a box may be from the course, in body heights: at once, a second, and in log height.
_GATE, _GATE_GROWTH, _SIZE_GATE = 0.15, 0.2, 0.35
# With another track's box, for a detection to be that one's.
_CLAIMED_IOU = 0.5
# How far each detection draws the track's size towards its own.
_SIZE_GAIN = 0.3


class End(NamedTuple):
    track: int  # an index
    is_last: bool  # or else it is the track's start


@dataclass
class _Extension:
    # Frame, box, score and flags.
    rows: list[tuple[int, NDArray, float, int]] = field(default_factory=list)
    successor: int | None = None  # the track that turned out to be the same person


@dataclass(frozen=True, kw_only=True)
class Confirmer:
    """One round, over `tracks` as they stand. Frames are indices into the clip's."""

    tracks: Tracks
    cues: Cues
    settings: TrackerSettings
    half_vote: float  # in odds
    frames: NDArray  # those that can be looked at
    image: Callable[[int], NDArray]
    search: Callable[[int, NDArray], Boxes]  # a frame, enlarged around a box
    # Whether optical flow may prolong faint tracks. Done again and again, it would drift.
    follows_pixels: bool

    def confirmed(self, ends: Sequence[End]) -> Tracks:
        count, settled = len(self.tracks.offsets) - 1, set[End]()
        courses = [
            Courses.of(self.tracks, self.cues, self.settings, forwards=is_last)
            for is_last in (False, True)
        ]
        person, is_real, added = np.arange(count), np.ones(count, bool), []
        for end in sorted(ends, key=lambda end: (courses[end.is_last].frame[end.track], end)):
            if end in settled or not is_real[end.track]:
                continue
            extension = self._followed(end, courses[end.is_last])
            successor = extension.successor
            other = None if successor is None else End(successor, not end.is_last)
            if other and other not in settled and is_real[other.track]:
                settled |= {end, other}
                person[person == person[other.track]] = person[end.track]
            elif extension.rows:
                settled.add(end)
                added += [(end.track, *row) for row in extension.rows]
            elif End(end.track, not end.is_last) not in settled:
                is_real[end.track] = not self._is_nobody(end)

        tracks = self.tracks
        if added:
            tracks = tracks._with_rows(*map(np.array, zip(*added, strict=True)))
        owner, names = group_of_rows(tracks.offsets), tracks.id[tracks.offsets[:-1]]
        keep = is_real[owner]
        return with_filled_gaps(tracks._rebuilt(keep, id=names[person[owner[keep]]]), self.cues)

    def _recent_rows(self, end: End) -> NDArray:
        """The observed ones within `REACH` of the end, from there on inwards."""
        tracks, rows = self.tracks, np.arange(*self.tracks.offsets[end.track : end.track + 2])
        rows = rows[tracks.flags[rows] & RowFlag.FILLED == 0][:: -1 if end.is_last else 1]
        time = tracks.frames.time[tracks._frame_index[rows]]
        return np.asarray(rows[np.abs(time - time[0]) <= REACH])

    def _faint_rows(self, end: End) -> NDArray | None:
        """The recent rows that can be looked at, best first. None for a clear detection."""
        rows = self._recent_rows(end)
        if vote(self.tracks.score[rows], self.half_vote).mean() >= _FAINT_VOTE:
            return None
        rows = rows[np.isin(self.tracks._frame_index[rows], self.frames)]
        return np.asarray(rows[np.argsort(-self.tracks.score[rows], kind="stable")])

    def _is_nobody(self, end: End) -> bool:
        if (rows := self._faint_rows(end)) is None:
            return False
        tracks = self.tracks
        for row in rows[:_MAX_MISSES].tolist():
            found, _ = self._candidates(int(tracks._frame_index[row]), tracks.box[row], 0)
            if (vote(found.score, self.half_vote) >= _BEFORE_VOTE).any():
                return False
        return True

    def _candidates(self, frame: int, box: NDArray, elapsed: float) -> tuple[Boxes, NDArray]:
        """What may be the person who is expected in `box`, best first, with each one's vote."""
        found = self.search(frame, box)
        distance = np.hypot(*(centre(found.box) - centre(box)).T) / box[3]
        distance /= _GATE + _GATE_GROWTH * elapsed
        resized = np.abs(np.log(found.box[:, 3] / box[3])) / _SIZE_GATE
        votes = vote(found.score, self.half_vote)
        order = np.argsort(distance**2 + resized**2 - votes, kind="stable")
        order = order[((distance < 1) & (resized < 1))[order]]
        return found.where(order), votes[order]

    def _frames_beyond(self, end: End, courses: Courses) -> Iterator[int]:
        at, limit, sign = courses.frame[end.track], courses.limit[end.track], 2 * end.is_last - 1
        frames = self.frames[::sign]
        is_near = np.abs(courses.times[frames] - courses.times[at]) <= REACH
        is_beyond = (sign * (frames - at) > 0) & (sign * (limit - frames) >= 0)
        yield from frames[is_near & is_beyond].tolist()

    def _claimant(self, end: End, at: int, frame: int, box: NDArray) -> tuple[int | None, bool]:
        """The track that has this box already, if any, and whether it lies wholly beyond the end,
        which is at the frame `at`."""
        tracks, rows = self.tracks, np.flatnonzero(self.tracks._frame_index == frame)
        overlap = iou(box, tracks.box[rows])
        if not (overlap > _CLAIMED_IOU).any():
            return None, False
        other = int(tracks.offsets.searchsorted(rows[overlap.argmax()], "right")) - 1
        first, last = tracks._frame_index[[tracks.offsets[other], tracks.offsets[other + 1] - 1]]
        return other, bool(first > at if end.is_last else last < at)

    def _unchanged(self, row: int, frame: int, expected: NDArray) -> list[NDArray]:
        """The row's box in `frame`, if optical flow finds the same pixels near `expected`."""
        box = self.tracks.box[[row]]
        then, now = (klt.pyramid(self.image(at)) for at in (self.tracks._frame_index[row], frame))
        shift, found = klt.step(then, now, box, centre(expected) - centre(box))
        moved = box + np.c_[shift, 0, 0]
        is_same = found & klt.resembles(klt.patches(now, moved), klt.patches(then, box))
        return list(moved[is_same])

    def _followed(self, end: End, courses: Courses) -> _Extension:
        tracks, extension, faint = self.tracks, _Extension(), self._faint_rows(end)
        at = int(courses.frame[end.track])
        correction, seen_at, misses = np.zeros(4), courses.times[at], 0
        for frame in self._frames_beyond(end, courses):
            where = np.array([frame])
            box = courses.boxes(np.array([end.track]), where)[0] + correction
            if box[2:].min() < 1 or not ((centre(box) > 0) & (centre(box) < tracks.size)).all():
                break
            if covered_share(where, box[None], tracks)[0] > _HIDDEN:
                continue
            found, votes = self._candidates(frame, box, abs(courses.times[frame] - seen_at))
            found = found.where(votes >= _ONWARD_VOTE)
            sightings = [(*pair, 0) for pair in zip(found.box, found.score, strict=True)]
            # The detector's word on a faint figure comes and goes, where its pixels stay.
            if self.follows_pixels and faint is not None and len(faint):
                score, flag = tracks.score[faint[-1]], int(RowFlag.PROPAGATED)
                sightings += [(same, score, flag) for same in self._unchanged(faint[0], frame, box)]
            for seen, score, flags in sightings:
                other, is_successor = self._claimant(end, at, frame, seen)
                if is_successor:
                    extension.successor = other
                    return extension
                if other is None:
                    size = box[2:] + _SIZE_GAIN * (seen[2:] - box[2:])
                    seen = np.r_[centre(seen) - size / 2, size]
                    correction, seen_at, misses = correction + seen - box, courses.times[frame], 0
                    extension.rows.append((frame, seen, round(score, 4), flags))
                    break
            else:
                if (misses := misses + 1) == _MAX_MISSES:
                    break
        return extension
