"""The actors and the program of a new scenario, from what tracks show around one frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import smooth_tracks
from ..kernels.arrays import NDArray
from ..settings import TrafficSettings
from .plane import first_spell, foot_of, foot_share, length_of, sides_of, size_of
from .readers.tracks import Rows
from .records.behavior import HISTORY, RATE
from .site import Site, Way, distance_to

# In seconds: how near the frame a track must have a row, and how much of the past counts.
_NEAR, PAST = 0.35, HISTORY / RATE
_ON_ROUTE = 0.9
# A way whose centre line is under so many times as far off as the best one's could be meant too.
_RIVAL = 2


@dataclass(frozen=True, kw_only=True)
class Course:
    """One track, from its history to the horizon. Time 0 is the observed frame."""

    id: str
    kind: str
    time: NDArray
    box: NDArray
    foot: NDArray
    velocity: NDArray
    now: int  # the row nearest to time 0

    @property
    def size(self) -> NDArray:
        return size_of(self.box)

    @property
    def speed(self) -> NDArray:
        return np.asarray(length_of(self.velocity) / self.size)

    @property
    def box_now(self) -> NDArray:
        return np.asarray(
            self.box[self.now] - np.tile(self.velocity[self.now], 2) * self.time[self.now]
        )

    def state(self, settings: TrafficSettings) -> str:
        """It is free where the clip shows that it changes."""
        if np.ptp(self.time) < settings.persistent:
            return "free"
        away = length_of(self.foot - self.foot[self.now]) / self.size[self.now]
        if away.max() < settings.standing_radius / 2:
            return "stationary"
        return "moving" if self.speed[self.now :].min() > 1.5 * settings.standing_speed else "free"

    def way(self, site: Site, settings: TrafficSettings) -> Way | None:
        """The one that it is seen to take, if that is clear."""
        foot, size = self.foot[self.now :], self.size[self.now :]

        def fits(way: Way) -> bool:
            along = way.place_of(foot)
            is_on = distance_to(way.corridor, foot) <= settings.corridor_margin * size
            within = along < way.length
            is_forward = along[-1] - along[0] > size[0]
            return bool(is_forward and is_on[0] and is_on[within].mean() >= _ON_ROUTE)

        ways = [*filter(fits, site.ways.values())]
        ways = [way for way in ways if distance_to(way.exit, foot).min() == 0] or ways
        misses = [distance_to(way.line, foot).max() for way in ways]
        best = [way for way, own in zip(ways, misses, strict=True) if own <= _RIVAL * min(misses)]
        return best[0] if len(best) == 1 else None

    def record(self, way: Way, horizon: float, settings: TrafficSettings) -> dict[str, Any]:
        """What it really does, as a record of the program."""
        time, speed = self.time[self.now :], self.speed[self.now :]
        is_standing, mode, start = speed < settings.standing_speed, "keep_moving", 0.0
        if is_standing[0]:
            mode, start = "start_moving", max(float(time[is_standing.argmin()]) - 0.5, 0)
        elif first_spell(is_standing, time, settings.persistent / 2):
            mode = "slowing_or_stop"
        has_arrived = distance_to(way.exit, self.foot[self.now :]).min() == 0
        return {
            "actor": self.id,
            "maneuver": way.maneuver,
            "route": way.route,
            "mode": mode,
            "window": (round(start, 1), horizon),
            "reach_exit": bool(has_arrived),
            "uncertainty": "Drafted from the clip's own tracks.",
        }

    def steps(self, site: Site) -> list[dict[str, Any]]:
        """Where it really goes, as a record's `track`."""
        boxes = self.box.clip(0, np.tile(site.extent, 2))
        rows = np.flatnonzero((self.time >= 0) & (sides_of(boxes) > 1e-3).all(axis=1))[::3]
        return [{"time": self.time[at].round(3), "box": site.shares(boxes[at])} for at in rows]

    def entry(self, way: Way, zone: str) -> float | None:
        beyond = way.place_of(self.foot) >= way.zones[zone][0]
        return float(self.time[beyond.argmax()]) if beyond.any() else None


def courses_of(
    rows: Rows, at: float, horizon: float, site: Site, settings: TrafficSettings
) -> Iterator[Course]:
    rows = rows.without_ignored(settings)
    time, kinds = rows.frames.time[rows.frame] - at, rows.kinds(settings, needed=True)
    box = site.placed(rows.box / np.tile(rows.size, 2))
    is_used = (time >= -PAST) & (time <= horizon) & (box[:, 2:] > box[:, :2]).all(axis=1)
    for track in np.unique(rows.track[is_used & (np.abs(time) <= _NEAR)]).tolist():
        own = np.flatnonzero(is_used & (rows.track == track))
        own = own[np.unique(time[own], return_index=True)[1]]
        # The verifier would take a shorter one for a detector's slip too.
        if np.ptp(time[own]) >= min(settings.persistent, rows.frames.duration / 2):
            feet = foot_of(box[own], foot_share(kinds[track]))
            path = smooth_tracks(time[own], feet, [0, len(own)], tau=settings.tau)
            yield Course(
                id=rows.ids[track],
                kind=str(kinds[track]),
                time=time[own],
                box=box[own],
                foot=path.position,
                velocity=path.velocity,
                now=int(np.abs(time[own]).argmin()),
            )
