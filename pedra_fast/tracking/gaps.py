"""The frames within a track in which it has no box."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import iou
from ..data.columns import equal_pairs, expand_ranges
from ..kernels.arrays import NDArray
from .cues import Cues
from .native import best_matching
from .pieces import Pieces

# Between a spare detection and where a track should be, for the track to take it.
_LEAST_IOU = 0.3
_BRIEF_SECONDS = 1.0


@dataclass(frozen=True)
class Gaps:
    tracks: Pieces
    frame: NDArray
    before: NDArray  # the track's last row before it, as a place in `tracks.rows`

    @classmethod
    def of(cls, tracks: Pieces) -> Self:
        frame = tracks.seen.frame[tracks.rows]
        before = np.flatnonzero((np.diff(frame) > 1) & (np.diff(tracks.owner) == 0))
        which, missing = expand_ranges(frame[before] + 1, frame[before + 1])
        return cls(tracks, missing, before[which])

    def boxes(self, box: NDArray) -> NDArray:
        """On a straight line between those on either side. `box` is in the order of the rows."""
        start, end = self.tracks.time[self.before], self.tracks.time[self.before + 1]
        share = ((self.tracks.seen.times[self.frame] - start) / (end - start))[:, None]
        return np.asarray(box[self.before] + share * (box[self.before + 1] - box[self.before]))


def with_boxes_in_gaps(tracks: Pieces) -> Pieces:
    """Hands out the detections that no track has, where they fit a gap. A brief track that mostly
    fits one is a part of that track which the linker passed over."""
    seen, ids, gaps = tracks.seen, tracks.ids(), Gaps.of(tracks)
    brief = tracks.duration < _BRIEF_SECONDS
    spare = np.flatnonzero(np.r_[brief, True][ids])
    gap, place = equal_pairs(gaps.frame, seen.frame[spare])
    gain = iou(gaps.boxes(seen.box[tracks.rows])[gap], seen.box[spare[place]]) - _LEAST_IOU
    fits = (gain > 0) & ~brief[tracks.owner[gaps.before[gap]]]
    partner = best_matching(gap[fits], place[fits], gain[fits], len(gaps.frame), len(spare))
    takers = np.full(len(ids), -1)
    takers[spare[partner[partner >= 0]]] = tracks.owner[gaps.before[partner >= 0]]
    dissolved = tracks.mean(takers[tracks.rows] >= 0) > 0.5
    return Pieces.of(seen, np.where(np.r_[dissolved, True][ids], takers, ids))


def with_filled_gaps(tracks: Tracks, cues: Cues) -> Tracks:
    pieces = Pieces.of_tracks(tracks, cues)
    gaps = Gaps.of(pieces)
    box = cues.in_frame(gaps.boxes(pieces.seen.box), gaps.frame)
    score = np.full(len(box), np.nan)
    return tracks._with_rows(pieces.owner[gaps.before], gaps.frame, box, score, RowFlag.FILLED)
