"""S_pres: bystanders, the camera and the background stay as they were."""

import numpy as np

from ..cast import Role
from ..plane import first_spell, length_of
from ..records.scenario import PEDESTRIAN
from ..site import distance_to
from .evidence import Evidence, Span, rounded
from .movers import Movers
from .presence import absence_of

# In sizes: within which another actor, a stop line or a crossing is a reason to stop.
_REASON_AHEAD = 2.5


def _leaves(movers: Movers, role: Role, place: int, evidence: Evidence) -> Span | None:
    settings, first = movers.cast.settings, movers.first[place]
    has_left = movers.shift(place, movers.box[place, first]) > settings.standing_radius
    span = first_spell(has_left & movers.is_seen[place], movers.time, settings.persistent / 2)
    if span and evidence.pixels:
        # In a queue, a track may slide over to a neighbour.
        frame = int(movers.time.searchsorted(span[1]))
        if evidence.pixels.still_shows(role.box, frame):
            return None
    return span


def _stops_for_nothing(movers: Movers, place: int) -> Span | None:
    settings, site = movers.cast.settings, movers.cast.site
    is_standing = (movers.speed[place] < settings.standing_speed) & movers.is_whole[place]
    is_standing &= movers.is_seen[place] & (movers.size[place] >= settings.min_size)
    if not (span := first_spell(is_standing, movers.time, 2 * settings.persistent)):
        return None
    frame = int(movers.time.searchsorted(span[0]))
    foot, reach = movers.foot[place, frame], _REASON_AHEAD * movers.size[place, frame]
    near = (length_of(movers.foot[:, frame:] - foot) < reach).any(axis=1).sum() > 1
    return None if near or distance_to(site.places_to_wait, foot)[0] < reach else span


def _check_bystander(movers: Movers, role: Role, evidence: Evidence) -> None:
    absence, place = absence_of(movers, role, evidence), movers.places.get(role.id)
    if absence and not absence.excuse:
        evidence.add("preservation", "vanishes", role.id, absence.span, absence.told(role.id))
    if role.id not in movers.cast.preserve:
        return
    moved = None if place is None else np.nanmax(movers.shift(place, role.box))
    evidence.diagnostics["displacement"][role.id] = rounded(moved)
    if place is None or role.size < movers.cast.settings.min_size:
        return
    if role.state == "stationary" and (span := _leaves(movers, role, place, evidence)):
        message = f"{role.id} should stand, and moves by {moved:.1f} sizes"
        evidence.add("preservation", "bystander_moves", role.id, span, message)
    may_not_stop = role.state == "moving" and role.kind != PEDESTRIAN
    if may_not_stop and (span := _stops_for_nothing(movers, place)):
        message = f"{role.id} stops with nothing in its way"
        evidence.add("preservation", "bystander_stops", role.id, span, message)


def _check_scene(movers: Movers, evidence: Evidence) -> None:
    settings, time, drift = movers.cast.settings, movers.time, movers.drift
    most, source = (None, None) if drift is None else (drift.max(), movers.camera_from)
    evidence.diagnostics["camera"] = {"drift": rounded(most), "from": source}
    if drift is not None and (span := first_spell(drift > settings.max_drift, time, 0.3)):
        message = f"the camera moves by {most:.1%} of the picture's width"
        evidence.add("preservation", "camera_drift", None, span, message)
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
    cast = movers.cast
    evidence.diagnostics["displacement"] = {}
    for id, role in cast.roles.items():
        if id != cast.target and id not in cast.programs:
            _check_bystander(movers, role, evidence)
    _check_scene(movers, evidence)
