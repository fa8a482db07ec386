"""Each actor's and each stranger's motion, as a still camera would see it."""

from functools import cached_property

import numpy as np

from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ..cast import Cast
from ..plane import centre_of, covered_share, foot_of, foot_share, length_of, sides_of, size_of
from ..site import distance_to
from ..trajectory import Trajectory
from .binding import Chain
from .camera import drift_of, map_by_standing, steadied
from .sightings import Sightings

# As shares of an actor's size, and of its box.
_EDGE, _NEAR, _COVERED = 0.08, 0.5, 0.35
# A tracker loses an actor about so many seconds before it is out of sight.
_FORESIGHT = 0.5


def _between(box: NDArray, is_seen: NDArray, time: NDArray) -> NDArray:
    """Gaps are filled in. What is before the first row and after the last stays NaN."""
    frames = np.arange(len(time))
    before = np.maximum.accumulate(np.where(is_seen, frames, 0), axis=1)
    after = np.minimum.accumulate(np.where(is_seen, frames, frames[-1])[:, ::-1], axis=1)[:, ::-1]
    share = (time - time[before]) / (time[after] - time[before]).clip(1e-9)
    first, last = (np.take_along_axis(box, own[..., None], axis=1) for own in (before, after))
    return np.asarray(first + share[..., None] * (last - first))


class Movers:
    """Arrays are [N, F], for N chains. `map` is the camera's, if the pixels show it."""

    def __init__(
        self, cast: Cast, seen: Sightings, chains: list[Chain], map: NDArray | None
    ) -> None:
        self.cast, self.time, self.step, self.view = cast, seen.time, seen.step, seen.view
        self.roles = [chain.role for chain in chains]
        self.places = {role: place for place, role in enumerate(self.roles) if role is not None}
        self.track_ids = [[seen.ids[track] for track in chain.tracks] for chain in chains]
        self.kinds = [
            cast.roles[own.role].kind if own.role else seen.kinds[own.tracks[0]] for own in chains
        ]
        shown = seen.box[[chain.tracks[0] for chain in chains]]
        self.is_detected = seen.is_detected[[chain.tracks[0] for chain in chains]]
        for place, chain in enumerate(chains):
            for track in chain.tracks[1:]:
                shown[place] = np.where(np.isnan(shown[place]), seen.box[track], shown[place])
                self.is_detected[place] |= seen.is_detected[track]
        self.is_seen = ~np.isnan(shown[..., 0])
        self.first = self.is_seen.argmax(axis=1)
        self.last = len(self.time) - 1 - self.is_seen[:, ::-1].argmax(axis=1)
        self.shown = _between(shown, self.is_seen, self.time)
        self.is_present = ~np.isnan(self.shown[..., 0])
        self.is_whole = self.room(self.shown) > _EDGE * size_of(self.shown)

        self.camera_from = "background" if map is not None else "standing_actors"
        self.map = self._map_by_standing() if map is None else map
        self.box = self.shown if self.map is None else steadied(self.shown, self.map)
        self._smooth()

    def _map_by_standing(self) -> NDArray | None:
        roles = (self.cast.roles[id] for id in self.places if id != self.cast.target)
        standing = [
            self.places[role.id]
            for role in roles
            if (role.program.mode if role.program else role.state) == "stationary"
        ]
        is_clear = (self.is_seen & self.is_whole)[standing, :, None]
        centres = np.where(is_clear, centre_of(self.shown[standing]), np.nan)
        return map_by_standing(centres, self.time, self.cast.settings.max_drift / 2)

    def _smooth(self) -> None:
        here, tau = self.is_present, self.cast.settings.tau
        shares = np.array([*map(foot_share, self.kinds)])[:, None]
        time = np.broadcast_to(self.time, here.shape)[here]
        offsets = np.r_[0, here.sum(axis=1).cumsum()]
        feet = smooth_tracks(time, foot_of(self.box, shares)[here], offsets, tau=tau)
        sides = np.log(sides_of(self.box[here]))
        self.foot, self.velocity = np.full((2, *here.shape, 2), np.nan)
        self.foot[here], self.velocity[here] = feet.position, feet.velocity
        self.size = np.full(here.shape, np.nan)
        self.size[here] = np.exp(smooth_tracks(time, sides, offsets, tau=tau).position.mean(axis=1))
        self.speed = length_of(self.velocity) / self.size  # in sizes a second

    def name(self, place: int) -> str:
        return self.roles[place] or f"track {self.track_ids[place][0]}"

    def trajectory(self, place: int) -> Trajectory:
        frames = slice(self.first[place], self.last[place] + 1)
        return Trajectory(self.time[frames], self.foot[place, frames], self.size[place, frames])

    def room(self, box: NDArray) -> NDArray:
        """How far boxes are inside the picture."""
        return np.asarray(
            np.minimum(box[..., :2] - self.view[:2], self.view[2:] - box[..., 2:]).min(-1)
        )

    @cached_property
    def detected_seconds(self) -> NDArray:
        return np.asarray(self.is_detected.sum(axis=1) * self.step)

    def shift(self, place: int, origin: NDArray) -> NDArray:
        """[F]: how far it is from a box, in sizes. One that only shrinks or grows is not."""
        steps = self.box[place] - origin
        near, far = steps[:, :2], steps[:, 2:]
        common = np.minimum(np.abs(near), np.abs(far)) * (near * far > 0)
        return np.asarray(length_of(common) / np.minimum(size_of(origin), self.size[place]))

    def cover(self, box: NDArray, but: int | None, frames: slice = slice(None)) -> NDArray:
        """[N, frames]: whether each other chain hides a box. Only what is nearer can."""
        others = self.box[:, frames]
        is_nearer = others[..., 3] > box[..., 3] - _NEAR * size_of(box)
        hides = is_nearer & (covered_share(box, others) > _COVERED) & self.is_seen[:, frames]
        if but is not None:
            hides[but] = False
        return np.asarray(hides)

    def is_open(self, place: int, frame: int, *, to_leave: bool) -> bool:
        """Whether an actor may come into sight there, or go out of it."""
        site, size = self.cast.site, self.size[place, frame]
        ahead = self.velocity[place, frame] * (_FORESIGHT if to_leave else -_FORESIGHT)
        spots = self.foot[place, frame] + np.outer([0, 1], ahead)
        if size < self.cast.settings.min_size:
            return True
        if (
            min(distance_to(own, spots).min() for own in (site.entries, site.occluders))
            < _NEAR * size
        ):
            return True
        at_edge = self.room(self.shown[place, frame] + np.tile(ahead, 2)) < _EDGE * size
        at_edge |= not self.is_whole[place, frame]
        # A crop, or a camera that drifts, brings edges where the topology has none.
        is_reframed = self.room(site.placed([0, 0, 1, 1])) < -0.01 or self.has_drifted
        return bool(at_edge and (to_leave or site.entries.is_empty or is_reframed))

    @cached_property
    def has_drifted(self) -> bool:
        return bool(self.drift is not None and self.drift.max() > self.cast.settings.max_drift)

    @cached_property
    def drift(self) -> NDArray | None:
        return None if self.map is None else drift_of(self.map, self.view)
