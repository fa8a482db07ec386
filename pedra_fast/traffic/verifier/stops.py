"""Moving actors without a program that come to a stop, and whether they have a reason to."""

from typing import NamedTuple

import numpy as np
import shapely

from ...kernels.arrays import NDArray
from ..cast import Role
from ..plane import first_spell, length_of
from ..records.scenario import PEDESTRIAN
from .evidence import Span
from .motion import initial_velocity
from .movers import Movers

# In sizes: the stretch before an actor in which something is in its way.
_AHEAD, _HALF_WIDTH = 3.0, 0.75
# Of its speed along that stretch, for another actor to count as driving off.
_DRIVING_OFF = 0.7
# In seconds. Two stops so close together, in a scene where nothing moves, are a frozen picture.
_AT_ONCE = 0.5


class _Stop(NamedTuple):
    role: Role
    span: Span
    frames: slice
    foot: NDArray
    size: float
    direction: NDArray  # NaN if it is not known


def _stop_of(movers: Movers, role: Role, place: int) -> _Stop | None:
    settings, time = movers.cast.settings, movers.time
    is_standing = (movers.speed[place] < settings.standing_speed) & movers.is_whole[place]
    is_standing &= movers.is_seen[place] & (movers.size[place] >= settings.min_size)
    if not (span := first_spell(is_standing, time, settings.persistent)):
        return None
    first, last = time.searchsorted(span).tolist()
    velocity = initial_velocity(movers.cast, role)
    directions = movers.trajectory(place).directions(settings.standing_radius, velocity)
    foot, size = movers.foot[place, first], float(movers.size[place, first])
    return _Stop(
        role, span, slice(first, last + 1), foot, size, directions[first - movers.first[place]]
    )


def _obstacles(movers: Movers, stop: _Stop) -> set[int]:
    """The chains that stand in its way, or cross it."""
    if np.isnan(stop.direction).any():
        return set()
    offset = (movers.foot[:, stop.frames] - stop.foot) / stop.size
    along, across = offset @ stop.direction, offset @ (stop.direction[::-1] * (1, -1))
    velocity = movers.velocity[:, stop.frames]
    is_driving_off = velocity @ stop.direction > _DRIVING_OFF * length_of(velocity)
    is_driving_off &= movers.speed[:, stop.frames] >= movers.cast.settings.standing_speed
    is_in_the_way = (along > 0) & (along < _AHEAD) & (np.abs(across) < _HALF_WIDTH)
    places = np.flatnonzero((is_in_the_way & ~is_driving_off).any(axis=1))
    return {*places.tolist()} - {movers.places[stop.role.id]}


def _has_place_to_wait(movers: Movers, stop: _Stop, is_moving: NDArray) -> bool:
    """A stop line or a crosswalk ahead; or a conflict zone that another actor crosses meanwhile."""
    site = movers.cast.site
    if np.isnan(stop.direction).any():
        return False
    reach = np.array([_HALF_WIDTH, _AHEAD]) * stop.size
    ahead = shapely.LineString(stop.foot + np.outer(reach, stop.direction))
    if shapely.dwithin(site.places_to_wait, ahead, _HALF_WIDTH * stop.size):
        return True
    traffic = movers.foot[:, stop.frames][is_moving[:, stop.frames]]
    return any(
        zone.intersects(ahead)
        and not shapely.contains_xy(zone, *stop.foot)
        and shapely.contains_xy(zone, *traffic.T).any()
        for zone in site.zones.values()
    )


def _is_frozen_scene(
    movers: Movers, stop: _Stop, stops: dict[int, _Stop], is_moving: NDArray
) -> bool:
    together = sum(abs(other.span[0] - stop.span[0]) <= _AT_ONCE for other in stops.values())
    return together > 1 and np.median(is_moving[:, stop.frames].any(axis=0)) == 0


def needless_stops(movers: Movers, roles: list[Role]) -> dict[str, Span]:
    """An actor that stands without a reason is no reason for another."""
    cast = movers.cast
    places = {movers.places[role.id]: role for role in roles if role.state == "moving"}
    stops = {at: stop for at, role in places.items() if (stop := _stop_of(movers, role, at))}
    is_moving = movers.speed >= cast.settings.standing_speed
    needless, obstacles = set(), {}
    for place, stop in stops.items():
        may_give_way = cast.insertion and stop.role.id in cast.interacting
        if _is_frozen_scene(movers, stop, stops, is_moving):
            needless.add(place)
        elif not (
            stop.role.kind == PEDESTRIAN
            or may_give_way
            or _has_place_to_wait(movers, stop, is_moving)
        ):
            needless.add(place)
            obstacles[place] = _obstacles(movers, stop)
    while excused := {at for at in needless if obstacles.get(at, set()) - needless}:
        needless -= excused
    return {stops[at].role.id: stops[at].span for at in needless}
