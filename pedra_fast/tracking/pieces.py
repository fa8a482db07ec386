"""The tracker's working form: runs of rows, in the first frame's pixels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..data import Detections, Tracks
from ..data.boxes import edges_reached
from ..data.columns import group_of_rows, run_offsets
from ..kernels.arrays import NDArray
from .cues import Cues

# A detector stops short of the image's edge by about this share of a box's height.
_EDGE_MARGIN = 0.04


@dataclass(frozen=True)
class Sightings:
    """The detections that are left, by frame."""

    frame: NDArray  # indices into `times`
    times: NDArray  # [F]
    box: NDArray
    score: NDArray  # 1 where it is not known
    edges: NDArray  # [N, 4]: whether the box reaches the left, top, right and bottom of the image
    colours: NDArray | None

    @classmethod
    def of(cls, rows: Detections | Tracks, cues: Cues) -> Self:
        box, frame, edges = rows.box, rows._frame_index, np.zeros((len(rows), 4), bool)
        if rows.size is not None:
            edges = edges_reached(box, rows.size, _EDGE_MARGIN * box[:, 3:])
        box, score = cues.stabilised(box, frame), np.nan_to_num(rows.score, nan=1)
        return cls(frame, rows.frames.time, box, score, edges, cues.colours)

    @cached_property
    def centre(self) -> NDArray:
        return np.asarray(self.box[:, :2] + self.box[:, 2:] / 2)


@dataclass(frozen=True)
class Pieces:
    """Tracklets or tracks. `rows` index the sightings, by piece and then by time."""

    seen: Sightings
    rows: NDArray
    offsets: NDArray

    @classmethod
    def of(cls, seen: Sightings, ids: NDArray) -> Self:
        """From each sighting's id, or -1."""
        rows = np.flatnonzero(ids >= 0)
        rows = rows[np.argsort(ids[rows], kind="stable")]
        return cls(seen, rows, run_offsets(ids[rows]))

    @classmethod
    def of_tracks(cls, tracks: Tracks, cues: Cues) -> Self:
        """`cues` are those of the detections, so only the camera's motion is of use."""
        seen = Sightings.of(tracks, Cues(to_first_frame=cues.to_first_frame))
        return cls(seen, np.arange(len(tracks)), tracks.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owner(self) -> NDArray:
        return group_of_rows(self.offsets)

    @cached_property
    def time(self) -> NDArray:
        return np.asarray(self.seen.times[self.seen.frame[self.rows]])

    @property
    def first(self) -> NDArray:
        return self.offsets[:-1]

    @property
    def last(self) -> NDArray:
        return np.asarray(self.offsets[1:] - 1)

    @property
    def duration(self) -> NDArray:
        return np.asarray(self.time[self.last] - self.time[self.first])

    def ids(self, names: NDArray | None = None) -> NDArray:
        """Each sighting's piece, or that piece's entry in `names`, or -1."""
        ids = np.full(len(self.seen.frame), -1)
        ids[self.rows] = self.owner if names is None else names[self.owner]
        return ids

    def where(self, keep: NDArray) -> Self:
        offsets = np.r_[0, np.diff(self.offsets)[keep].cumsum()]
        return type(self)(self.seen, self.rows[keep[self.owner]], offsets)

    def rows_where(self, keep: NDArray) -> Self:
        """Each piece must keep a row."""
        return type(self)(self.seen, self.rows[keep], run_offsets(self.owner[keep]))

    def total(self, values: NDArray) -> NDArray:
        """Of each piece's rows. `values` has one for each sighting."""
        return np.bincount(self.owner, values[self.rows], len(self))

    def mean(self, values: NDArray) -> NDArray:
        """Of each piece's rows. `values` are in the order of `rows`."""
        sums = np.add.reduceat(values, self.first, dtype=float)
        return np.asarray((sums.T / np.diff(self.offsets)).T)
