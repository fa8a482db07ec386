"""The smoothed, stabilized trajectories of all actors and unmatched tracks in one output."""

from functools import cached_property

import numpy as np

from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ..scenario.actors import TrafficScene
from ..site.geometry import (
    Trajectory,
    box_centre,
    box_sides,
    box_size,
    covered_fraction,
    foot_fraction,
    foot_point,
    vector_norm,
)
from ..site.topology import distance_to
from .association import DenseTracks, TrackGroup
from .camera import camera_drift, stabilize, transform_from_stationary

# The first two are in an actor's sizes, and the third is a fraction of its box.
_EDGE_MARGIN, _NEAR_DISTANCE, _OCCLUDED_FRACTION = 0.08, 0.5, 0.35
# In seconds: a tracker loses an actor about this long before it leaves the image.
_LOOKAHEAD = 0.5


def _interpolate_gaps(box: NDArray, is_visible: NDArray, time: NDArray) -> NDArray:
    """Linear interpolation. Frames before a track's first box and after its last stay NaN."""
    frames = np.arange(len(time))
    before = np.maximum.accumulate(np.where(is_visible, frames, 0), axis=1)
    backwards = np.where(is_visible, frames, frames[-1])[:, ::-1]
    after = np.minimum.accumulate(backwards, axis=1)[:, ::-1]
    fraction = (time - time[before]) / (time[after] - time[before]).clip(1e-9)
    first, last = (np.take_along_axis(box, ends[..., None], axis=1) for ends in (before, after))
    return np.asarray(first + fraction[..., None] * (last - first))


class SceneMotion:
    """Arrays are [N, F] for N track groups, the actors first; `index_of` maps an actor to its row.

    `raw_box` is as the output shows it, and `box` is stabilized. `is_visible` marks the frames with
    a box, and `is_present` adds the interpolated ones. `transform` is the camera's motion if the
    video gives it; otherwise it is estimated from stationary actors.
    """

    def __init__(
        self,
        scene: TrafficScene,
        tracks: DenseTracks,
        groups: list[TrackGroup],
        transform: NDArray | None,
    ) -> None:
        self.scene, self.time, self.step, self.view = scene, tracks.time, tracks.step, tracks.view
        self.actor_ids = [group.actor_id for group in groups]
        self.index_of = {
            actor_id: index for index, actor_id in enumerate(self.actor_ids) if actor_id is not None
        }
        self.track_ids = [[tracks.ids[track] for track in group.tracks] for group in groups]
        self.kinds = [
            scene.actors[group.actor_id].kind if group.actor_id else tracks.kinds[group.tracks[0]]
            for group in groups
        ]
        raw_box = tracks.box[[group.tracks[0] for group in groups]]
        self.is_detected = tracks.is_detected[[group.tracks[0] for group in groups]]
        for index, group in enumerate(groups):
            for track in group.tracks[1:]:
                raw_box[index] = np.where(
                    np.isnan(raw_box[index]), tracks.box[track], raw_box[index]
                )
                self.is_detected[index] |= tracks.is_detected[track]
        self.is_visible = ~np.isnan(raw_box[..., 0])
        self.first = self.is_visible.argmax(axis=1)
        self.last = len(self.time) - 1 - self.is_visible[:, ::-1].argmax(axis=1)
        self.raw_box = _interpolate_gaps(raw_box, self.is_visible, self.time)
        self.is_present = ~np.isnan(self.raw_box[..., 0])
        margin = _EDGE_MARGIN * box_size(self.raw_box)
        self.is_untruncated = self.edge_distance(self.raw_box) > margin
        self.camera_from = "background" if transform is not None else "standing_actors"
        self.transform = self._transform_from_stationary() if transform is None else transform
        self.box = (
            self.raw_box if self.transform is None else stabilize(self.raw_box, self.transform)
        )
        self._smooth()

    def _transform_from_stationary(self) -> NDArray | None:
        actors = (self.scene.actors[id] for id in self.index_of if id != self.scene.target)
        standing = [
            self.index_of[actor.id]
            for actor in actors
            if (actor.program.mode if actor.program else actor.state) == "stationary"
        ]
        is_clear = (self.is_visible & self.is_untruncated)[standing, :, None]
        centres = np.where(is_clear, box_centre(self.raw_box[standing]), np.nan)
        return transform_from_stationary(centres, self.time, self.scene.settings.max_drift / 2)

    def _smooth(self) -> None:
        is_present, tau = self.is_present, self.scene.settings.tau
        fractions = np.array([*map(foot_fraction, self.kinds)])[:, None]
        time = np.broadcast_to(self.time, is_present.shape)[is_present]
        offsets = np.r_[0, is_present.sum(axis=1).cumsum()]
        feet = smooth_tracks(time, foot_point(self.box, fractions)[is_present], offsets, tau=tau)
        sides = np.log(box_sides(self.box[is_present]))
        self.foot, self.velocity = np.full((2, *is_present.shape, 2), np.nan)
        self.foot[is_present], self.velocity[is_present] = feet.position, feet.velocity
        self.size = np.full(is_present.shape, np.nan)
        self.size[is_present] = np.exp(
            smooth_tracks(time, sides, offsets, tau=tau).position.mean(axis=1)
        )
        self.speed = vector_norm(self.velocity) / self.size  # in sizes a second

    def name(self, index: int) -> str:
        return self.actor_ids[index] or f"track {self.track_ids[index][0]}"

    def trajectory(self, index: int) -> Trajectory:
        frames = slice(self.first[index], self.last[index] + 1)
        return Trajectory(self.time[frames], self.foot[index, frames], self.size[index, frames])

    def edge_distance(self, box: NDArray) -> NDArray:
        """The distance from boxes to the nearest edge of the image. Negative beyond it."""
        return np.asarray(
            np.minimum(box[..., :2] - self.view[:2], self.view[2:] - box[..., 2:]).min(-1)
        )

    @cached_property
    def detected_seconds(self) -> NDArray:
        return np.asarray(self.is_detected.sum(axis=1) * self.step)

    def displacement(self, index: int, origin: NDArray) -> NDArray:
        """[F]: the distance from the box `origin`, in sizes. A change of scale alone gives 0."""
        steps = self.box[index] - origin
        near, far = steps[:, :2], steps[:, 2:]
        common = np.minimum(np.abs(near), np.abs(far)) * (near * far > 0)
        return np.asarray(vector_norm(common) / np.minimum(box_size(origin), self.size[index]))

    def occluded_by(
        self, box: NDArray, exclude: int | None, frames: slice = slice(None)
    ) -> NDArray:
        """[N, frames]: whether each group occludes `box`. Only one nearer to the camera can."""
        others = self.box[:, frames]
        is_nearer = others[..., 3] > box[..., 3] - _NEAR_DISTANCE * box_size(box)
        occludes = (
            is_nearer
            & (covered_fraction(box, others) > _OCCLUDED_FRACTION)
            & self.is_visible[:, frames]
        )
        if exclude is not None:
            occludes[exclude] = False
        return np.asarray(occludes)

    def is_entry_or_exit(self, index: int, frame: int, *, is_exit: bool) -> bool:
        """Whether an actor may legitimately appear at this point, or with `is_exit` disappear."""
        site, size = self.scene.site, self.size[index, frame]
        ahead = self.velocity[index, frame] * (_LOOKAHEAD if is_exit else -_LOOKAHEAD)
        points = self.foot[index, frame] + np.outer([0, 1], ahead)
        if size < self.scene.settings.min_size:
            return True
        regions = site.entries, site.occluders
        if min(distance_to(region, points).min() for region in regions) < _NEAR_DISTANCE * size:
            return True
        predicted = self.raw_box[index, frame] + np.tile(ahead, 2)
        at_edge = self.edge_distance(predicted) < _EDGE_MARGIN * size
        at_edge |= not self.is_untruncated[index, frame]
        # A crop, or a camera that drifts, brings edges where the topology has none.
        is_reframed = (
            self.edge_distance(site.from_normalized([0, 0, 1, 1])) < -0.01 or self.has_drifted
        )
        return bool(at_edge and (is_exit or site.entries.is_empty or is_reframed))

    @cached_property
    def has_drifted(self) -> bool:
        return bool(self.drift is not None and self.drift.max() > self.scene.settings.max_drift)

    @cached_property
    def drift(self) -> NDArray | None:
        return None if self.transform is None else camera_drift(self.transform, self.view)
