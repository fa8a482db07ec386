"""S_pres: actors without a program, the camera and the background go on as they were."""

from collections.abc import Iterator

import numpy as np

from ..cast import Role
from ..plane import first_spell
from ..records.scenario import PEDESTRIAN
from .behavior import Fault
from .evidence import Evidence, Span, rounded
from .motion import freezing, reversing, scene_freezing
from .movers import Movers
from .presence import absence_of
from .roads import driving_against_traffic, leaving_the_road
from .stops import needless_stops


def _leaves(movers: Movers, role: Role, room: float, evidence: Evidence) -> Span | None:
    settings, place = movers.cast.settings, movers.places[role.id]
    shift = movers.shift(place, movers.box[place, movers.first[place]])
    has_left = (shift > settings.standing_radius + room) & movers.is_seen[place]
    span = first_spell(has_left, movers.time, settings.persistent / 2)
    if span and evidence.pixels:
        # In a queue, a track may slide over to a neighbour.
        frame = int(movers.time.searchsorted(span[1]))
        if evidence.pixels.still_shows(role.box, frame):
            return None
    return span


def _motion_faults(
    movers: Movers, role: Role, stop: Span | None, evidence: Evidence
) -> Iterator[Fault]:
    cast, place = movers.cast, movers.places[role.id]
    room = cast.queue_room(role)
    if room is not None and (span := _leaves(movers, role, room, evidence)):
        moved = np.nanmax(movers.shift(place, role.box))
        told = "should wait in its queue" if room else "should stand"
        yield "bystander_moves", span, f"{role.id} {told}, and moves by {moved:.1f} sizes"
    elif room == 0:
        return
    elif span := freezing(movers, role, place):
        yield "bystander_stops", span, f"{role.id} never moves, though it is under way"
    elif stop:
        yield "bystander_stops", stop, f"{role.id} stops with nothing in its way"
    elif movers.trajectory(place).travel < cast.settings.standing_radius:
        return
    elif span := leaving_the_road(movers, role, place):
        yield "bystander_off_road", span, f"{role.id} leaves the road"
    elif span := driving_against_traffic(movers, role, place):
        yield "bystander_reverses", span, f"{role.id} goes against the direction of its lane"
    elif (role.kind != PEDESTRIAN or role.state == "moving") and (
        span := reversing(movers, role, place)
    ):
        yield "bystander_reverses", span, f"{role.id} turns back"


def _check_actors(movers: Movers, evidence: Evidence) -> None:
    cast, judged = movers.cast, []
    displacement = evidence.diagnostics["displacement"] = {}
    for role in cast.uncontrolled:
        absence, place = absence_of(movers, role, evidence), movers.places.get(role.id)
        if absence and not absence.excuse:
            evidence.add("preservation", "vanishes", role.id, absence.span, absence.told(role.id))
        moved = None if place is None else np.nanmax(movers.shift(place, role.box))
        displacement[role.id] = rounded(moved)
        if place is not None and role.size >= cast.settings.min_size:
            judged.append(role)
    stops = needless_stops(movers, judged)
    for role in judged:
        for cause, span, message in _motion_faults(movers, role, stops.get(role.id), evidence):
            evidence.add("preservation", cause, role.id, span, message)


def _check_scene(movers: Movers, evidence: Evidence) -> None:
    settings, time, drift = movers.cast.settings, movers.time, movers.drift
    most, source = (None, None) if drift is None else (drift.max(), movers.camera_from)
    evidence.diagnostics["camera"] = {"drift": rounded(most), "from": source}
    if drift is not None and (span := first_spell(drift > settings.max_drift, time, 0.3)):
        message = f"the camera moves by {most:.1%} of the picture's width"
        evidence.add("preservation", "camera_drift", None, span, message)
    if span := scene_freezing(movers):
        evidence.add("preservation", "scene_freezes", None, span, "all traffic stops dead at once")
    evidence.diagnostics["background"] = None
    if not (pixels := evidence.pixels):
        return
    for cut in pixels.cuts[:1]:
        evidence.add("preservation", "cut", None, (cut, cut), f"there is a cut at {cut:.1f} s")
    first, last = pixels.background_change(movers.shown)
    evidence.diagnostics["background"] = {"at_start": rounded(first), "at_end": rounded(last)}
    for share, when in ((first, 0.0), (last, float(time[-1]))):
        if share is not None and share > settings.max_background_change and not pixels.cuts:
            message = f"{share:.0%} of the background has changed at {when:.1f} s"
            evidence.add("preservation", "background_changed", None, (when, when), message)
            break


def check_preservation(movers: Movers, evidence: Evidence) -> None:
    _check_actors(movers, evidence)
    _check_scene(movers, evidence)
