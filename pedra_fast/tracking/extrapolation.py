"""Where a finished track's person would be, before its start or after its end."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data import Tracks
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .cues import Cues
from .linking import ends_of
from .pieces import Pieces


@dataclass(frozen=True)
class Courses:
    """One end of every track, going on at constant velocity over the background. Frames are indices
    into the clip's."""

    cues: Cues
    times: NDArray
    frame: NDArray
    limit: NDArray  # the frame with which its shot ends, on that side
    box: NDArray  # stabilised
    velocity: NDArray
    at_edge: NDArray

    @classmethod
    def of(cls, tracks: Tracks, cues: Cues, settings: TrackerSettings, *, forwards: bool) -> Self:
        pieces = Pieces.of_tracks(tracks, cues)
        seen = pieces.seen
        rows = pieces.last if forwards else pieces.first
        ends, cuts = ends_of(pieces, rows, settings), cues.cuts
        limits = np.r_[cuts, len(seen.times)] - 1 if forwards else np.r_[0, cuts]
        limit = limits[cuts.searchsorted(seen.frame[rows], "right")]
        return cls(
            cues, seen.times, seen.frame[rows], limit, seen.box[rows], ends.velocity, ends.at_edge
        )

    def boxes(self, track: NDArray, frame: NDArray) -> NDArray:
        """In those frames' own pixels."""
        box, elapsed = self.box[track], self.times[frame] - self.times[self.frame[track]]
        box[:, :2] += self.velocity[track] * elapsed[:, None]
        return self.cues.in_frame(box, frame)
