"""S_beh: a controlled actor keeps to its corridor, reaches its exit, and moves as it was told."""

from collections.abc import Iterator

import numpy as np
import shapely

from ...kernels.arrays import NDArray
from ..cast import Role
from ..plane import first_spell, length_of
from ..site import Way, distance_to
from .evidence import Evidence, Span, rounded
from .motion import freezing, reversing
from .movers import Movers
from .presence import absence_of

ROUTE_CAUSES = {"wrong_exit", "route_drift", "wrong_way", "exit_not_reached", "frozen"}
MODE_CAUSES = {"moves", "stops", "does_not_slow", "does_not_start", "starts_early"}

# In seconds off the corridor, and in sizes back along it.
STRAYING, REVERSING = 0.5, 1.5
# Share of a way's length from which on an actor is through.
THROUGH = 0.98

Fault = tuple[str, Span, str]


class Drive:
    """One actor on its way. Arrays are [R], for the frames until it is through."""

    def __init__(self, movers: Movers, place: int, way: Way) -> None:
        here = np.flatnonzero(movers.is_present[place])
        foot, size = movers.foot[place, here], movers.size[place, here]
        along, off = way.place_of(foot), distance_to(way.corridor, foot) / size
        along -= (along == 0) * length_of(foot - way.points[0])
        margin = movers.cast.settings.corridor_margin
        through = np.flatnonzero((along >= THROUGH * way.length) & (off <= margin))
        own = slice(through[0] + 1 if len(through) else None)
        self.way, self.time, self.foot = way, movers.time[here][own], foot[own]
        self.size, self.along, self.is_on = size[own], along[own], off[own] <= margin
        self.has_arrived = self.is_on & (distance_to(way.exit, self.foot) <= margin * self.size)
        if way.key[0] == way.key[1]:
            self.has_arrived &= self.along >= way.length - self.size

    def time_at(self, place: float) -> float | None:
        """When it is first at or beyond a place, within the corridor."""
        beyond = self.is_on & (self.along >= place)
        return float(self.time[beyond.argmax()]) if beyond.any() else None

    def other_exit(self, movers: Movers) -> str | None:
        site, strayed = movers.cast.site, self.foot[~self.is_on]
        exits = dict.fromkeys(key[1] for key in site.ways if key[1] != self.way.key[1])
        inside = {own: shapely.contains_xy(site.lanes[own], *strayed.T) for own in exits}
        last = {own: np.flatnonzero(mask)[-1] for own, mask in inside.items() if mask.any()}
        return max(last, key=lambda own: last[own], default=None)

    @property
    def progress(self) -> float:
        """In sizes, before it first leaves the corridor."""
        kept = np.logical_and.accumulate(self.is_on)
        return float((self.along[kept].max(initial=self.along[0]) - self.along[0]) / self.size[0])


def _route_faults(movers: Movers, role: Role, drive: Drive, other: str | None) -> Iterator[Fault]:
    assert role.program
    place = movers.places[role.id]
    exit, slack = drive.way.key[1], movers.cast.settings.time_slack
    back = np.maximum.accumulate(drive.along) - drive.along > REVERSING * drive.size
    if span := first_spell(~drive.is_on, drive.time, STRAYING):
        if other:
            yield "wrong_exit", span, f"{role.id} takes {other}, not {exit}"
        else:
            yield "route_drift", span, f"{role.id} leaves the corridor of {drive.way}"
    elif span := first_spell(back, drive.time, STRAYING) or reversing(movers, role, place):
        yield "wrong_way", span, f"{role.id} goes backwards along {drive.way}"
    elif span := freezing(movers, role, place):
        yield "frozen", span, f"{role.id} never moves, though it is under way"
    elif role.program.reach_exit:
        end = role.program.window[1]
        if not drive.has_arrived[drive.time <= end + slack].any():
            yield "exit_not_reached", (end, end), f"{role.id} is not in {exit} by {end:g} s"


def _peak_before(speed: NDArray, start: float) -> NDArray:
    return np.asarray(np.maximum.accumulate(np.maximum(speed, start)))


def _mode_faults(movers: Movers, role: Role, place: int) -> Iterator[Fault]:
    program = role.program
    assert program
    settings, time, (start, end) = movers.cast.settings, movers.time, program.window
    is_clear, slack = movers.is_present[place] & movers.is_whole[place], settings.time_slack
    within = is_clear & (time >= start - 1e-6) & (time <= end + 1e-6)
    if not within.any():
        return
    speed, first = movers.speed[place], int(within.argmax())
    is_standing = speed < settings.standing_speed
    origin = movers.first[place] if program.mode == "start_moving" else first
    has_left = movers.shift(place, movers.box[place, origin]) > settings.standing_radius
    if program.mode == "stationary":
        if span := first_spell(within & has_left, time, STRAYING):
            yield "moves", span, f"{role.id} moves, though it should stand"
    elif program.mode == "keep_moving":
        if span := first_spell(within & is_standing, time, settings.persistent):
            yield "stops", span, f"{role.id} stands, though it should keep moving"
    elif program.mode == "slowing_or_stop":
        peak = _peak_before(np.where(is_clear, speed, 0), role.speed or 0)
        is_slow = is_standing | (speed < settings.slowing_share * peak)
        if not (is_slow & is_clear & (time >= start - slack) & (time <= end + slack)).any():
            yield "does_not_slow", (start, end), f"{role.id} does not slow down"
    elif not (has_left & (time <= end + slack)).any():
        yield "does_not_start", (start, end), f"{role.id} does not start by {end:g} s"
    elif (left := float(time[has_left.argmax()])) < start - slack and not movers.cast.is_moving(
        role
    ):
        yield "starts_early", (left, start), f"{role.id} starts before {start:g} s"


def _check_actor(movers: Movers, role: Role, evidence: Evidence) -> Drive | None:
    assert role.program
    cast, place = movers.cast, movers.places.get(role.id)
    drive = None if place is None else Drive(movers, place, cast.way_of(role.program.route))
    absence = absence_of(movers, role, evidence)
    if drive and drive.has_arrived.any() and absence and absence.excuse:
        absence = None
    if absence:
        # The loss of an inserted actor is the intervention's, and leaves this open.
        is_sure = not absence.excuse and role.id != cast.target
        told = absence.told(role.id)
        evidence.add("behavior", "target_lost", role.id, absence.span, told, is_sure=is_sure)
    if place is None or drive is None:
        return None
    other = drive.other_exit(movers) if not drive.is_on.all() else None
    is_cut_short = absence is not None and absence.span[0] < role.program.window[1]
    faults = [*_route_faults(movers, role, drive, other), *_mode_faults(movers, role, place)]
    for cause, span, message in faults:
        if not (is_cut_short and cause in ("exit_not_reached", "does_not_slow", "does_not_start")):
            evidence.add("behavior", cause, role.id, span, message)
    if "wrong_heading" in evidence.causes(role.id) and drive.progress < REVERSING:
        evidence.put_down_to("wrong_heading", role.id, ROUTE_CAUSES | MODE_CAUSES)
    anchors = drive.way.anchors(float(drive.along[0]))
    evidence.diagnostics["routes"][role.id] = {
        "corridor_occupancy": rounded(drive.is_on.mean()),
        "anchors": [{"name": name, "time": rounded(drive.time_at(at))} for name, at in anchors],
        "exit": drive.way.key[1] if drive.has_arrived.any() else other,
        "exit_matches": bool(drive.has_arrived.any()),
    }
    return drive


def check_behavior(movers: Movers, evidence: Evidence) -> dict[str, Drive]:
    evidence.diagnostics["routes"] = {}
    drives = {
        id: _check_actor(movers, movers.cast.roles[id], evidence) for id in movers.cast.programs
    }
    return {id: drive for id, drive in drives.items() if drive}
