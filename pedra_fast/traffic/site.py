"""A topology as shapes that can be measured against."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from ..kernels.arrays import NDArray
from .plane import extent_of, heading_of, length_of, turn_between
from .records.scenario import Route
from .records.topology import Connection, Topology

Shape = Any  # Shapely's
_STEPS = 32
# Perspective may widen a corridor so much. A lane that is wider still is a square, or a whole road.
_WIDENING = 2.5
# A way that bends by less, in degrees, gets no anchor there.
_NOTABLE_BEND = 15


def prepared(shape: Shape) -> Shape:
    shapely.prepare(shape)
    return shape


def distance_to(shape: Shape, points: NDArray) -> NDArray:
    """0 inside it, and infinite if it is empty."""
    points = np.reshape(points, (-1, 2))
    distance = np.full(len(points), np.inf if shape.is_empty else 0.0)
    outside = ~shapely.contains_xy(shape, points[:, 0], points[:, 1])
    if outside.any() and not shape.is_empty:
        distance[outside] = shapely.distance(shape, shapely.points(points[outside]))
    return distance


def _half_width(lane: Shape) -> float:
    return float(shapely.maximum_inscribed_circle(lane).length)


class Way:
    """A legal connection. Places on it are lengths along its centre line."""

    def __init__(self, connection: Connection, site: "Site") -> None:
        self.key, self.maneuver = (connection.lane, connection.exit), connection.maneuver
        self.route = Route(lane=connection.lane, exit=connection.exit)
        self.lane, self.exit = (site.lanes[name] for name in self.key)
        self.points = site.placed(connection.path)
        self.line = shapely.LineString(self.points)
        self.length = float(self.line.length)
        self._drawn = connection.corridor and shapely.Polygon(site.placed(connection.corridor))
        self._zones = site.zones

    def __str__(self) -> str:
        return str(self.route)

    @cached_property
    def corridor(self) -> Shape:
        parts = [self._drawn]
        if not self._drawn:
            ends = np.array([_half_width(self.lane), _half_width(self.exit)])
            first, last = ends.clip(max=_WIDENING * ends.min())
            radii = np.linspace(first, last, _STEPS + 1)
            centres = shapely.points(self.at(np.linspace(0, self.length, _STEPS + 1)))
            discs = shapely.buffer(centres, radii, quad_segs=4)
            parts = [shapely.union(*pair).convex_hull for pair in pairwise(discs)]
        return prepared(shapely.union_all([self.lane, self.exit, *parts]).simplify(1e-4))

    @cached_property
    def zones(self) -> dict[str, tuple[float, float]]:
        """Where it enters and leaves each conflict zone that it crosses, in order."""
        spans = {}
        for name, zone in self._zones.items():
            if len(inside := shapely.get_coordinates(self.line.intersection(zone))):
                places = self.place_of(inside)
                spans[name] = float(places.min()), float(places.max())
        return dict(sorted(spans.items(), key=lambda item: item[1]))

    def place_of(self, points: NDArray) -> NDArray:
        return np.asarray(shapely.line_locate_point(self.line, shapely.points(points)))

    def at(self, places: Any) -> NDArray:
        return np.asarray(
            shapely.get_coordinates(shapely.line_interpolate_point(self.line, places))
        )

    def heading_at(self, place: float, reach: float) -> float:
        """Of the next `reach` of it, or of its last."""
        first = max(min(place, self.length - reach), 0)
        return float(heading_of(np.diff(self.at([first, first + reach]), axis=0)[0]))

    def anchors(self, start: float, *, is_dense: bool = False) -> list[tuple[str, float]]:
        """The names and places of the few points that mark it, from `start` on."""
        middles = [(f"conflict zone {name}", sum(span) / 2) for name, span in self.zones.items()]
        ahead = [own for own in [*middles, *self._bend] if start < own[1] < self._arrival]
        anchors = [("entry", start), *sorted(ahead, key=lambda own: own[1])]
        anchors.append(("exit", max(self._arrival, start)))
        if is_dense:
            widest = int(np.diff([place for _, place in anchors]).argmax())
            middle = (anchors[widest][1] + anchors[widest + 1][1]) / 2
            anchors.insert(widest + 1, ("waypoint", middle))
        return anchors

    @cached_property
    def _arrival(self) -> float:
        """A little way into the exit lane."""
        inside = shapely.get_coordinates(self.line.intersection(self.exit))
        first = float(self.place_of(inside).min()) if len(inside) else self.length
        if self.key[0] == self.key[1]:
            return self.length
        return min(first + _half_width(self.exit), self.length)

    @cached_property
    def _bend(self) -> list[tuple[str, float]]:
        """Where it is furthest from the straight line between its ends."""
        if abs(total_turn(self.points)) < _NOTABLE_BEND:
            return []
        chord = shapely.LineString(self.points[[0, -1]])
        furthest = self.points[shapely.distance(chord, shapely.points(self.points)).argmax()]
        return [("curve", float(self.place_of(furthest)))]


def total_turn(points: NDArray) -> float:
    steps = np.diff(points, axis=0)
    headings = heading_of(steps[length_of(steps) > 0])
    return float(turn_between(headings[:-1], headings[1:]).sum())


class Site:
    """Its connections must name lanes that it has."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.extent = topology, extent_of(topology.size)
        self.lanes, self.zones = (
            {own.id: prepared(shapely.Polygon(self.placed(own.polygon))) for own in regions}
            for regions in (topology.lanes, topology.conflict_zones)
        )
        self.ways = {(own.lane, own.exit): Way(own, self) for own in topology.connections}
        self.entries, self.occluders, crosswalks = (
            prepared(shapely.union_all([shapely.Polygon(self.placed(r.polygon)) for r in regions]))
            for regions in (topology.entry_regions, topology.occluders, topology.crosswalks)
        )
        lines = [shapely.LineString(self.placed(own.line)) for own in topology.stop_lines]
        self.places_to_wait = shapely.union_all([crosswalks, *lines])

    def placed(self, shares: Any) -> NDArray:
        """Points or boxes of a record."""
        array = np.asarray(shares, float)
        return np.asarray(array * np.tile(self.extent, array.shape[-1] // 2))

    def shares(self, placed: NDArray, digits: int = 4) -> Any:
        """As a record holds them."""
        return (placed / np.tile(self.extent, placed.shape[-1] // 2)).round(digits).tolist()
