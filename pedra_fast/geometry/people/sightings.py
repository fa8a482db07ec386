"""Boxes as rays, and the two ranges that each gives."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data import CameraSegment, Tracks
from ...data.columns import group_of_rows, run_offsets
from ...kernels.arrays import NDArray
from .pose import Poses

# Boxes of one person within this many seconds share their errors, so they count as one.
PERIOD = 0.5
_MOST_PERIODS, _THINNED_TOGETHER = 2000, 20


@dataclass(frozen=True)
class Sightings:
    """Sorted by track and time, in a stretch's axes."""

    centre: NDArray  # [N, 3], the camera's
    foot: NDArray  # [N, 3], a ray
    upward: NDArray  # [N, 3], from that ray to the one through the top of the box
    top_edge: NDArray  # [N, 3]; its product with a ray is how many pixels that lies below the top
    height: NDArray  # pixels
    time: NDArray
    track: NDArray

    @classmethod
    def of(cls, tracks: Tracks, stretch: CameraSegment) -> Self:
        frame, top, height = tracks._frame_index - stretch.first, *tracks.box[:, 1::2].T
        to_rays, to_pixels = stretch.to_rays[frame], np.linalg.inv(stretch.to_rays)[frame]
        return cls(
            centre=stretch.centres[frame],
            foot=np.einsum("nij,nj->ni", to_rays[..., :2], tracks.foot) + to_rays[..., 2],
            upward=-height[:, None] * to_rays[..., 1],
            top_edge=to_pixels[:, 1] - top[:, None] * to_pixels[:, 2],
            height=height,
            time=tracks.time - tracks.frames.time[stretch.first],
            track=group_of_rows(tracks.offsets),
        )

    def __len__(self) -> int:
        return len(self.track)

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def offsets(self) -> NDArray:
        return run_offsets(self.track)

    @cached_property
    def counts(self) -> NDArray:
        return np.diff(self.offsets)

    def sums(self, values: NDArray) -> NDArray:
        """Of each track, along the last axis."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1)

    def for_rows(self, of_tracks: NDArray) -> NDArray:
        return np.repeat(of_tracks, self.counts, axis=-1)

    def by_period(self) -> Self:
        """Each track's mean in each short period. Jitter would otherwise read as motion in depth,
        and a fit would shorten the focal length to make it smaller."""
        runs = np.union1d(run_offsets(self.time // PERIOD), self.offsets)
        columns = (getattr(self, column.name) for column in fields(self)[:-1])
        means = [(np.add.reduceat(values, runs[:-1]).T / np.diff(runs)).T for values in columns]
        return type(self)(*(*means, self.track[runs[:-1]]))

    def thinned(self) -> Self:
        """Of a long recording, by whole runs of periods, which keeps its strides."""
        keep = np.arange(len(self)) // _THINNED_TOGETHER % (len(self) // _MOST_PERIODS + 1) == 0
        return replace(self, track=self.track + np.cumsum(~keep))[keep]

    def nearness_by_foot(self, poses: Poses) -> NDArray:
        """[B, N]: one over the length of ray at which it meets the ground."""
        return np.asarray(-poses.rise(self.foot) / poses.camera_height(self.centre))

    def nearness_by_height(self, poses: Poses, stature: float) -> NDArray:
        """[B, N]: the same for where a person of that height would just reach the top of the
        box."""
        pixels_per_metre = -poses.directions[:, 2] @ self.top_edge.T
        return np.asarray(self.height / (stature * np.maximum(pixels_per_metre, 1e-3)))
