"""Checks in the pixels that a track really starts or ends, before that counts as an event.

The person's course is followed beyond the end, and searched enlarged. If they are still there, the
track goes on. If they are not even there before the end, and the track is weak, it was nobody.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import centre, iou
from ..kernels.arrays import Host
from ..models.detectors.detector import Boxes
from ..settings import TrackerSettings
from .cues import Cues
from .extrapolation import Courses
from .gaps import with_filled_gaps
from .occlusion import covered_share
from .voting import vote

# Searches a frame, by its index, around a box.
Look = Callable[[int, Host], Boxes]

# Seconds that one round follows a course for, and the looks that may miss in a row.
REACH, _MAX_MISSES = 2.0, 2
# The vote that carries a track on, and the one without which a weak track is nobody.
_ONWARD_VOTE, _BEFORE_VOTE, _STRONG_TRACK = 0.15, 0.4, 0.8
# Someone who is this far behind others is not looked for.
_HIDDEN = 0.7
# How far a box may be from the course, in body heights: at once, a second, and in log height.
_GATE, _GATE_GROWTH, _SIZE_GATE = 0.15, 0.2, 0.35
# With another track's box, for a detection to be that one's.
_CLAIMED_IOU = 0.4
_SIZE_GAIN = 0.3


@dataclass
class _Outcome:
    frames: list[int] = field(default_factory=list)
    boxes: list[Host] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    successor: int | None = None  # the track that turned out to be the same person


@dataclass(frozen=True)
class Confirmer:
    """One round, over `tracks` as they stand. Tracks and frames are indices."""

    tracks: Tracks
    cues: Cues
    settings: TrackerSettings
    look: Look
    frames: Host  # those that can be looked at
    half_vote: float

    def _candidates(self, frame: int, box: Host, elapsed: float) -> tuple[Boxes, Host]:
        """What may be the person who is expected in `box`, and how well each fits."""
        found = self.look(frame, box)
        offset = np.abs(centre(found.box) - centre(box)) / box[3]
        distance = np.hypot(*offset.T) / (_GATE + _GATE_GROWTH * elapsed)
        resized = np.abs(np.log(found.box[:, 3] / box[3])) / _SIZE_GATE
        near = (distance < 1) & (resized < 1)
        return found.where(near), (distance**2 + resized**2)[near]

    def follow(self, courses: Courses, track: int) -> _Outcome:
        tracks, times, outcome = self.tracks, courses.times, _Outcome()
        at, limit = int(courses.frame[track]), int(courses.limit[track])
        direction = 1 if limit > at else -1
        ahead = self.frames[::direction]
        ahead = ahead[(direction * (ahead - at) > 0) & (direction * (limit - ahead) >= 0)]
        first, last = (
            tracks._frame_index[rows] for rows in (tracks.offsets[:-1], tracks.offsets[1:] - 1)
        )
        is_later = first > at if direction > 0 else last < at
        correction, seen_at, misses = np.zeros(4), times[at], 0
        for frame in ahead[np.abs(times[ahead] - times[at]) <= REACH].tolist():
            where = np.array([frame])
            box = courses.boxes(np.array([track]), where)[0] + correction
            if box[2:].min() < 1 or not ((centre(box) > 0) & (centre(box) < tracks.size)).all():
                break
            if covered_share(where, box[None], tracks)[0] > _HIDDEN:
                continue
            found, cost = self._candidates(frame, box, abs(times[frame] - seen_at))
            rows = np.flatnonzero(tracks._frame_index == frame)
            others = tracks.offsets.searchsorted(rows, "right") - 1
            claims = iou(found.box[:, None], tracks.box[rows]) > _CLAIMED_IOU
            votes = vote(found.score, self.half_vote)
            is_free = (votes >= _ONWARD_VOTE) & ~(claims & ~is_later[others]).any(axis=1)
            if not is_free.any():
                if (misses := misses + 1) == _MAX_MISSES:
                    break
                continue
            best = int(np.where(is_free, cost - votes, np.inf).argmin())
            if claims[best].any():
                outcome.successor = int(others[claims[best].argmax()])
                break
            size = box[2:] + _SIZE_GAIN * (found.box[best, 2:] - box[2:])
            seen = np.r_[centre(found.box[best]) - size / 2, size]
            correction, seen_at, misses = correction + seen - box, times[frame], 0
            outcome.frames.append(frame)
            outcome.boxes.append(seen)
            outcome.scores.append(found.score[best])
        return outcome

    def is_nobody(self, track: int, *, forwards: bool) -> bool:
        """Whether a weak track shows nobody when it is enlarged, just before that end."""
        tracks, rows = self.tracks, np.arange(*self.tracks.offsets[track : track + 2])
        rows = rows[tracks.flags[rows] & RowFlag.FILLED == 0]
        if vote(tracks.score[rows], self.half_vote).mean() >= _STRONG_TRACK:
            return False
        recent = np.abs(tracks.time[rows] - tracks.time[rows[-forwards]]) <= REACH
        rows = rows[recent & np.isin(tracks._frame_index[rows], self.frames)]
        for row in rows[np.argsort(-tracks.score[rows], kind="stable")[:_MAX_MISSES]].tolist():
            found, _ = self._candidates(int(tracks._frame_index[row]), tracks.box[row], 0)
            if (vote(found.score, self.half_vote) >= _BEFORE_VOTE).any():
                return False
        return True

    def confirmed(self, events: list[tuple[int, bool]]) -> Tracks:
        """The tracks, corrected at these ends: each a track, and whether it is its last frame."""
        tracks, count = self.tracks, len(self.tracks.offsets) - 1
        courses = {
            forwards: Courses.of(tracks, self.cues, self.settings, forwards=forwards)
            for forwards in (True, False)
        }
        person, is_real, settled = np.arange(count), np.ones(count, bool), set()
        added: list[tuple[int, _Outcome]] = []
        for track, forwards in sorted(events, key=lambda end: courses[end[1]].frame[end[0]]):
            if (track, forwards) in settled or not is_real[track]:
                continue
            outcome = self.follow(courses[forwards], track)
            other = outcome.successor
            if other is not None and (other, not forwards) not in settled and is_real[other]:
                settled |= {(track, forwards), (other, not forwards)}
                person[person == person[other]] = person[track]
            elif outcome.frames:
                settled.add((track, forwards))
                added.append((track, outcome))
            elif (person == person[track]).sum() == 1:
                is_real[track] = not self.is_nobody(track, forwards=forwards)
                if (track, not forwards) in settled:
                    is_real[track] = True
        for track, outcome in added:
            frame = np.array(outcome.frames)
            columns = np.array(outcome.boxes), np.round(outcome.scores, 4)
            tracks = tracks._with_rows(np.full(len(frame), track), frame, *columns, 0)
        owner = np.repeat(np.arange(count), np.diff(tracks.offsets))
        names = tracks.id[tracks.offsets[:-1]]
        return with_filled_gaps(
            tracks._rebuilt(is_real[owner], id=names[person[owner]][is_real[owner]]),
            self.cues,
            self.settings,
        )
