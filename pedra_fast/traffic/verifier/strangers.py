"""Tracks that belong to no actor: newcomers, the removed actor, doubles and inventions."""

import numpy as np
import shapely

from ..plane import foot_of, foot_share, length_of, overlap_of, size_of
from ..records.scenario import VEHICLES
from ..site import distance_to
from .evidence import Evidence, rounded
from .movers import Movers

# The overlap at which a track begins on an actor, and the share of its time that a detector's
# second box for an actor spends on it.
_SAME_BOX, _MOSTLY = 0.6, 0.7
_CAUSES = {"returned": "returns", "double": "duplicate", "invented": "extra_actor"}
_RETURN_SCALE = np.log(2)


def _is_removed_one(movers: Movers, place: int) -> bool:
    """It begins where the removed actor was, or where that would have gone by then."""
    cast, first = movers.cast, movers.first[place]
    if not (removal := cast.removal) or movers.time[first] > (removal.persistence or np.inf):
        return False
    role, kind = cast.roles[removal.actor], movers.kinds[place]
    if kind is not None and (kind in VEHICLES) != (role.kind in VEHICLES):
        return False
    foot, size = movers.foot[place, first], movers.size[place, first]
    region = shapely.box(*role.box)
    if removal.region:
        region = shapely.Polygon(cast.site.placed(removal.region))
    if distance_to(region, foot)[0] <= cast.settings.corridor_margin * size:
        return True
    since = movers.time[first] + cast.settings.time_slack
    if removal.track:
        steps = [own.box for own in removal.track if own.time <= since]
        boxes = cast.site.placed(np.reshape(steps, (-1, 4)))
        is_alike = np.abs(np.log(size_of(boxes) / size)) < _RETURN_SCALE
        away = length_of(foot_of(boxes, foot_share(role.kind)) - foot)
        return bool((is_alike & (away < 0.75 * size)).any())
    ways = cast.ways_of(role) if cast.is_moving(role) is not False else []
    # On its way towards the camera, it would have grown and gained speed.
    reach = since * (role.speed or np.inf) * (role.size + size) / 2
    near = (way for way in ways if distance_to(way.line, foot)[0] < size / 2)
    return any(0 < way.place_of(foot) - way.place_of(role.foot) < reach for way in near)


def _was_hidden(movers: Movers, place: int) -> bool:
    """Whether it would have been behind others before its track begins. To be behind one just as
    it appears is no excuse."""
    first, time = int(movers.first[place]), movers.time
    frames = slice(int(time.searchsorted(time[first] - movers.cast.settings.persistent)), first + 1)
    steps = np.outer(time[frames] - time[first], np.tile(movers.velocity[place, first], 2))
    covers = movers.cover(movers.box[place, first] + steps, place, frames)
    # Of two strangers in one place, only the later can hide behind the other.
    covers[place:] &= (movers.first[place:] < first)[:, None]
    return bool(covers.any(axis=0).mean() > _MOSTLY)


def _account(movers: Movers, place: int, evidence: Evidence) -> tuple[str, int | None]:
    """What it is, and the actor that it came out of."""
    settings, first, here = movers.cast.settings, int(movers.first[place]), movers.is_present[place]
    if movers.detected_seconds[place] < settings.persistent:
        return "brief", None
    if np.median(movers.size[place, here]) < settings.min_size:
        return "small", None
    actors = len(movers.places)
    at_first = np.fmax(overlap_of(movers.box[place, first], movers.box[:actors, first]), 0)
    if at_first.max(initial=0) > _SAME_BOX:
        host = int(at_first.argmax())
        overlap = overlap_of(movers.box[place, here], movers.box[host, here])
        is_apart = (overlap < 0.1) & movers.is_seen[host, here]
        return ("double" if is_apart.mean() > 1 - _MOSTLY else "second_box"), host
    if _was_hidden(movers, place):
        return "uncovered", None
    if _is_removed_one(movers, place) and (not first or movers.is_whole[place, first]):
        is_entering = (
            first and distance_to(movers.cast.site.entries, movers.foot[place, first])[0] == 0
        )
        if not is_entering:
            return "returned", None
    if evidence.pixels and evidence.pixels.is_as_observed(movers.shown[place, first], first):
        return "unlisted", None
    return ("entered" if movers.is_open(place, first, to_leave=False) else "invented"), None


def check_strangers(movers: Movers, evidence: Evidence) -> dict[int, str]:
    """Gives those that should not be there, with their findings' causes."""
    intruders, told = {}, []
    for place in range(len(movers.places), len(movers.roles)):
        (account, host), name = _account(movers, place, evidence), movers.name(place)
        start, end = movers.time[[movers.first[place], movers.last[place]]].tolist()
        times = {"start": rounded(start), "end": rounded(end)}
        told.append({"tracks": movers.track_ids[place], "is": account, **times})
        if account not in _CAUSES:
            continue
        intruders[place] = _CAUSES[account]
        if account == "returned":
            target = movers.cast.target
            message = f"{target} is back at {start:.1f} s, as {name}"
            evidence.add("initial", "returns", target, (start, end), message)
        elif host is not None:
            message = f"{movers.name(host)} splits in two at {start:.1f} s"
            evidence.add("preservation", "duplicate", movers.name(host), (start, end), message)
        else:
            message = f"{name} appears at {start:.1f} s, outside the entry regions"
            evidence.add("preservation", "extra_actor", name, (start, end), message)
    evidence.diagnostics["unmatched_tracks"] = told
    return intruders
