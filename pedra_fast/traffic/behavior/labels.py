"""The nine labels, from rules that know an actor's class. Lengths are in its own sizes."""

import numpy as np

from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..plane import foot_of, foot_share, heading_of, length_of, size_of, turn_between
from ..records.behavior import FUTURE, HISTORY, RATE, Behavior, Trend
from ..site import Site, Way, distance_to

# By which a class's thresholds exceed a car's: a body sways, and is small beside its steps.
_UNSTEADINESS = {"PED": 1.5, "BC": 1.25, "SCO": 1.25, "MC": 1.25, "HDV": 1.0, "AV": 1.0}
# A speed within this factor of standing is ambiguous.
_MARGIN = 1.15
# In sizes: the way from which a track's first or last heading is taken.
_HEADING_REACH = 1.5
# In ticks: a second, over which the speed before and after a change is averaged.
_SECOND = RATE
_ON_ROUTE = 0.9
# Smoothing leaves this share of the speed in a stop of one second.
_ALL_BUT_STOPPED = 0.25
_TRENDS: dict[str, Trend] = {
    "left_turn": "left_turn",
    "right_turn": "right_turn",
    "u_turn": "left_turn",
}


class Motion:
    """Of one track, from its sound steps. `ticks` are their places."""

    def __init__(self, ticks: NDArray, box: NDArray, kind: str, settings: TrafficSettings) -> None:
        feet = foot_of(box, foot_share(kind))
        smooth = smooth_tracks(ticks / RATE, feet, [0, len(ticks)], tau=settings.tau * 0.75)
        self.foot, self.size, self.velocity = smooth.position, size_of(box), smooth.velocity
        self.speed = length_of(self.velocity) / self.size
        self._settings, self._factor = settings, _UNSTEADINESS[kind]

    def _heading_from(self, feet: NDArray, size: float) -> float | None:
        far = np.flatnonzero(length_of(feet - feet[0]) >= _HEADING_REACH * size)
        return float(heading_of(feet[far[0]] - feet[0])) if len(far) else None

    def _turn(self, own: slice) -> float | None:
        foot, size = self.foot[own], self.size[own]
        first, back = self._heading_from(foot, size[0]), self._heading_from(foot[::-1], size[-1])
        return None if first is None or back is None else float(turn_between(first, back + 180))

    def _follows(self, way: Way) -> bool:
        off = distance_to(way.corridor, self.foot) / self.size
        gain = np.diff(way.place_of(self.foot[[0, -1]]))[0]
        is_on = np.mean(off <= self._settings.corridor_margin) >= _ON_ROUTE
        return bool(is_on and gain > -self._settings.standing_radius * self.size[0])

    def trend(self, site: Site | None) -> Trend:
        """The whole track's, so one who waits to turn has it already. The topology decides where
        all the routes that fit agree, since perspective bends angles."""
        ways = filter(self._follows, site.ways.values() if site else ())
        told = {_TRENDS.get(way.maneuver, "straight_trend") for way in ways}
        if len(told) == 1:
            return told.pop()
        turn = self._turn(slice(None))
        if turn is None or abs(turn) < self._settings.min_turn * self._factor:
            return "straight_trend"
        return "left_turn" if turn > 0 else "right_turn"

    def longitudinal(self, now: int) -> tuple[list[Behavior], bool]:
        """Its states after the observed step `now`, and whether they are ambiguous."""
        limit = self._settings.standing_speed * self._factor
        past = self.speed[now - _SECOND : now].mean()
        ahead = self.speed[now + 1 : now + 1 + FUTURE]
        late = ahead[-_SECOND // 2 :].mean()
        is_ambiguous = any(limit / _MARGIN < own < limit * _MARGIN for own in (past, late))
        states: list[Behavior] = ["keep_moving"]
        if past < limit:
            states = ["start_moving" if late >= limit else "stationary"]
            if late < limit and ahead.max() > 2 * limit:
                states = ["start_moving", "slowing_or_stop"]
        elif late < max(limit, self._settings.slowing_share * past):
            states = ["slowing_or_stop"]
        elif ahead.min() < max(limit, _ALL_BUT_STOPPED * past):
            states = ["slowing_or_stop", "start_moving"]
        return states, is_ambiguous

    def shift(self, now: int) -> list[Behavior]:
        """It leaves the line that it was on, and is on a parallel one two seconds later."""
        start = now - HISTORY + 1
        along = self.foot[now - _SECOND // 2] - self.foot[start]
        turn = self._turn(slice(start, now + FUTURE + 2 * _SECOND))
        if (
            length_of(along) < self.size[now]
            or turn is None
            or abs(turn) > self._settings.min_turn / 2
        ):
            return []
        step = self.foot[now + FUTURE] - self.foot[now]
        aside = (along[1] * step[0] - along[0] * step[1]) / length_of(along) / self.size[now]
        if abs(aside) < self._settings.min_shift * self._factor:
            return []
        return ["left_shift" if aside > 0 else "right_shift"]
