"""A vehicle without a program keeps to the road, and to the direction of its lane."""

import numpy as np
import shapely

from ...kernels.arrays import NDArray
from ..cast import Cast, Role
from ..plane import first_spell
from ..records.scenario import MOTORISED, PEDESTRIAN
from ..site import Way, distance_to
from ..trajectory import Trajectory
from .behavior import REVERSING, STRAYING, THROUGH
from .evidence import Span
from .movers import Movers

# It was shown no corridor, so it gets this many times `corridor_margin`.
_MARGINS = 2


def _legal_ways(cast: Cast, role: Role) -> list[Way]:
    """With a route, any exit of its lane."""
    ways = cast.site.ways.values()
    return [way for way in ways if not role.route or way.key[0] == role.route.lane]


def _distance_to_observed(observed: Trajectory, path: Trajectory) -> NDArray:
    """The observed path goes on straight, since a generated actor may be faster."""
    last_second = observed.since(observed.time[-1] - 1)
    onward = observed.foot[-1] + 10 * (last_second.foot[-1] - last_second.foot[0])
    line = shapely.LineString([*observed.foot, onward])
    return np.asarray(distance_to(line, path.foot) - path.size / 2)


def leaving_the_road(movers: Movers, role: Role, place: int) -> Span | None:
    """Where it really went counts as road, since few drawings have every driveway."""
    cast, path = movers.cast, movers.trajectory(place)
    is_bound_to_road = role.route or role.observed or role.kind in MOTORISED
    if not is_bound_to_road or (role.kind == PEDESTRIAN and not role.route):
        return None
    margin = _MARGINS * cast.settings.corridor_margin * path.size
    is_on, is_through = np.zeros((2, len(path.time)), bool)
    for way in _legal_ways(cast, role):
        is_in_corridor = distance_to(way.corridor, path.foot) <= margin
        is_on |= is_in_corridor
        is_through |= is_in_corridor & (way.place_of(path.foot) >= THROUGH * way.length)
    if role.observed:
        is_on |= _distance_to_observed(role.observed, path) <= margin
    if not is_on[0]:
        return None
    return first_spell(~(is_on | np.logical_or.accumulate(is_through)), path.time, STRAYING)


def _going_back(way: Way, path: Trajectory) -> Span | None:
    along = way.place_of(path.foot)
    is_back = np.maximum.accumulate(along) - along > REVERSING * path.size
    return first_spell(is_back, path.time, STRAYING)


def driving_against_traffic(movers: Movers, role: Role, place: int) -> Span | None:
    """It goes backwards along every route that it could be on."""
    cast, path = movers.cast, movers.trajectory(place)
    if role.kind not in MOTORISED and not role.route:
        return None
    ways = cast.ways_of(role)
    if role.observed and any(
        np.diff(way.place_of(role.observed.foot[[0, -1]])) < 0 for way in ways
    ):
        return None
    spans = [_going_back(way, path) for way in ways]
    return max(filter(None, spans)) if spans and all(spans) else None
