"""Assigns the nine behaviour labels by class-aware rules. Distances are in the actor's sizes.

The settings `standing_speed`, `min_turn` and `min_shift` are multiplied by 1.5 on foot and by 1.25
on two wheels. With v₀ the speed in the history's last second, v₁ the speed at the future's end, and
s = `standing_speed`:

- `stationary`: v₀ < s and v₁ < s.
- `start_moving`: v₀ < s ≤ v₁.
- `slowing_or_stop`: v₀ ≥ s and v₁ < max(s, `slowing_share` × v₀).
- `keep_moving`: otherwise. A stop and a start within the future give the previous two labels.
- `straight_trend`, `left_turn`, `right_turn`: the maneuver of the matching connections if they
  agree (a U-turn is `left_turn`), and otherwise by a heading change of `min_turn`.
- `left_shift`, `right_shift`: the track ends `min_shift` off its history's line, and continues
  parallel to it.

A speed within 15% of s is ambiguous.
"""

import numpy as np

from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..records.behavior import FUTURE, HISTORY, RATE, Behavior, Trend
from ..site.geometry import (
    angle_difference,
    box_size,
    foot_fraction,
    foot_point,
    heading_degrees,
    vector_norm,
)
from ..site.topology import Movement, Site, distance_to

# Thresholds relative to a car's: a person sways, and is small relative to a step.
_THRESHOLD_FACTORS = {"PED": 1.5, "BC": 1.25, "SCO": 1.25, "MC": 1.25, "HDV": 1.0, "AV": 1.0}
# A speed within this factor of standing is ambiguous.
_AMBIGUITY_FACTOR = 1.15
# In sizes: the distance over which a track's first or last heading is measured.
_HEADING_DISTANCE = 1.5
# In samples: one second, over which the speed before and after a change is averaged.
_SECOND = RATE
_ON_ROUTE = 0.9
# Smoothing leaves this fraction of the speed during a stop of one second.
_BRIEF_STOP_FRACTION = 0.25
_TRENDS: dict[str, Trend] = {
    "left_turn": "left_turn",
    "right_turn": "right_turn",
    "u_turn": "left_turn",
}


class TrackMotion:
    """One track's smoothed motion. `ticks` has the sample index of each valid box."""

    def __init__(self, ticks: NDArray, box: NDArray, kind: str, settings: TrafficSettings) -> None:
        feet = foot_point(box, foot_fraction(kind))
        smooth = smooth_tracks(ticks / RATE, feet, [0, len(ticks)], tau=settings.tau * 0.75)
        self.foot, self.size, self.velocity = smooth.position, box_size(box), smooth.velocity
        self.speed = vector_norm(self.velocity) / self.size
        self._settings, self._factor = settings, _THRESHOLD_FACTORS[kind]

    def _heading_from(self, feet: NDArray, size: float) -> float | None:
        far = np.flatnonzero(vector_norm(feet - feet[0]) >= _HEADING_DISTANCE * size)
        return float(heading_degrees(feet[far[0]] - feet[0])) if len(far) else None

    def _turn(self, rows: slice) -> float | None:
        foot, size = self.foot[rows], self.size[rows]
        first, back = self._heading_from(foot, size[0]), self._heading_from(foot[::-1], size[-1])
        return None if first is None or back is None else float(angle_difference(first, back + 180))

    def _follows(self, movement: Movement) -> bool:
        distance = distance_to(movement.corridor, self.foot) / self.size
        gain = np.diff(movement.arc_length(self.foot[[0, -1]]))[0]
        is_on = np.mean(distance <= self._settings.corridor_margin) >= _ON_ROUTE
        return bool(is_on and gain > -self._settings.standing_radius * self.size[0])

    def trend(self, site: Site | None) -> Trend:
        """The route-scale label of the whole track, so an actor that waits to turn has it already.
        The topology decides if all fitting movements agree, since perspective distorts angles."""
        movements = filter(self._follows, site.movements.values() if site else ())
        trends = {_TRENDS.get(movement.maneuver, "straight_trend") for movement in movements}
        if len(trends) == 1:
            return trends.pop()
        turn = self._turn(slice(None))
        if turn is None or abs(turn) < self._settings.min_turn * self._factor:
            return "straight_trend"
        return "left_turn" if turn > 0 else "right_turn"

    def longitudinal(self, now: int) -> tuple[list[Behavior], bool]:
        """The longitudinal labels after the sample `now`, and whether they are ambiguous."""
        limit = self._settings.standing_speed * self._factor
        past = self.speed[now - _SECOND : now].mean()
        ahead = self.speed[now + 1 : now + 1 + FUTURE]
        late = ahead[-_SECOND // 2 :].mean()
        is_ambiguous = any(
            limit / _AMBIGUITY_FACTOR < speed < limit * _AMBIGUITY_FACTOR for speed in (past, late)
        )
        states: list[Behavior] = ["keep_moving"]
        if past < limit:
            states = ["start_moving" if late >= limit else "stationary"]
            if late < limit and ahead.max() > 2 * limit:
                states = ["start_moving", "slowing_or_stop"]
        elif late < max(limit, self._settings.slowing_share * past):
            states = ["slowing_or_stop"]
        elif ahead.min() < max(limit, _BRIEF_STOP_FRACTION * past):
            states = ["slowing_or_stop", "start_moving"]
        return states, is_ambiguous

    def lateral(self, now: int) -> list[Behavior]:
        """The lateral label: the actor leaves its line, and is on a parallel one 2 s later."""
        start = now - HISTORY + 1
        along = self.foot[now - _SECOND // 2] - self.foot[start]
        turn = self._turn(slice(start, now + FUTURE + 2 * _SECOND))
        if (
            vector_norm(along) < self.size[now]
            or turn is None
            or abs(turn) > self._settings.min_turn / 2
        ):
            return []
        step = self.foot[now + FUTURE] - self.foot[now]
        lateral = (along[1] * step[0] - along[0] * step[1]) / vector_norm(along) / self.size[now]
        if abs(lateral) < self._settings.min_shift * self._factor:
            return []
        return ["left_shift" if lateral > 0 else "right_shift"]
