"""A topology as geometry: lanes, conflict zones, and the corridor of each legal movement."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from ...kernels.arrays import NDArray
from ..records.base import Problem, duplicate_problems, unknown_name_problems
from ..records.scenario import Route
from ..records.topology import Connection, Topology
from .geometry import angle_difference, heading_degrees, image_extent, vector_norm

Shape = Any  # Shapely's
_CORRIDOR_SEGMENTS = 32
# The most that perspective widens a corridor. A wider lane is a square, or a whole road.
_MAX_WIDENING = 2.5
# In degrees: a movement that bends less has no anchor at its curve.
_MIN_BEND = 15
# In image widths: how far outside its lanes a centre line may end.
_LANE_TOLERANCE = 0.01


def prepared(shape: Shape) -> Shape:
    shapely.prepare(shape)
    return shape


def distance_to(shape: Shape, points: NDArray) -> NDArray:
    """[N]: each point's distance to a shape. 0 inside it, and infinite if the shape is empty."""
    points = np.reshape(points, (-1, 2))
    distance = np.full(len(points), np.inf if shape.is_empty else 0.0)
    outside = ~shapely.contains_xy(shape, points[:, 0], points[:, 1])
    if outside.any() and not shape.is_empty:
        distance[outside] = shapely.distance(shape, shapely.points(points[outside]))
    return distance


def _half_width(lane: Shape) -> float:
    return float(shapely.maximum_inscribed_circle(lane).length)


class Movement:
    """A legal connection from an approach lane to an exit lane. Positions on it are arc lengths
    along its centre line."""

    def __init__(self, connection: Connection, site: "Site") -> None:
        self.key, self.maneuver = (connection.lane, connection.exit), connection.maneuver
        self.route = Route(lane=connection.lane, exit=connection.exit)
        self.lane, self.exit = (site.lanes[name] for name in self.key)
        self.points = site.from_normalized(connection.path)
        self.line = shapely.LineString(self.points)
        self.length = float(self.line.length)
        self._given_corridor = connection.corridor and shapely.Polygon(
            site.from_normalized(connection.corridor)
        )
        self._zones = site.zones

    def __str__(self) -> str:
        return str(self.route)

    @cached_property
    def corridor(self) -> Shape:
        """Both lanes, joined by the drawn corridor or else by the centre line at their width."""
        parts = [self._given_corridor]
        if not self._given_corridor:
            ends = np.array([_half_width(self.lane), _half_width(self.exit)])
            first, last = ends.clip(max=_MAX_WIDENING * ends.min())
            radii = np.linspace(first, last, _CORRIDOR_SEGMENTS + 1)
            centres = shapely.points(
                self.point_at(np.linspace(0, self.length, _CORRIDOR_SEGMENTS + 1))
            )
            discs = shapely.buffer(centres, radii, quad_segs=4)
            parts = [shapely.union(*pair).convex_hull for pair in pairwise(discs)]
        return prepared(shapely.union_all([self.lane, self.exit, *parts]).simplify(1e-4))

    @cached_property
    def zones(self) -> dict[str, tuple[float, float]]:
        """The arc lengths at which it enters and leaves each conflict zone, in order."""
        spans = {}
        for name, zone in self._zones.items():
            if len(inside := shapely.get_coordinates(self.line.intersection(zone))):
                arc_lengths = self.arc_length(inside)
                spans[name] = float(arc_lengths.min()), float(arc_lengths.max())
        return dict(sorted(spans.items(), key=lambda item: item[1]))

    def arc_length(self, points: NDArray) -> NDArray:
        return np.asarray(shapely.line_locate_point(self.line, shapely.points(points)))

    def point_at(self, arc_lengths: Any) -> NDArray:
        return np.asarray(
            shapely.get_coordinates(shapely.line_interpolate_point(self.line, arc_lengths))
        )

    def heading_at(self, start: float, distance: float) -> float:
        """The heading of the next `distance` of the centre line, or of its last near the end."""
        first = max(min(start, self.length - distance), 0)
        return float(heading_degrees(np.diff(self.point_at([first, first + distance]), axis=0)[0]))

    def anchors(self, start: float, *, is_dense: bool = False) -> list[tuple[str, float]]:
        """The names and arc lengths of its waypoints from `start` on. `is_dense` adds one more."""
        middles = [(f"conflict zone {name}", sum(span) / 2) for name, span in self.zones.items()]
        ahead = [anchor for anchor in [*middles, *self._bend] if start < anchor[1] < self._arrival]
        anchors = [("entry", start), *sorted(ahead, key=lambda anchor: anchor[1])]
        anchors.append(("exit", max(self._arrival, start)))
        if is_dense:
            widest = int(np.diff([arc_length for _, arc_length in anchors]).argmax())
            middle = (anchors[widest][1] + anchors[widest + 1][1]) / 2
            anchors.insert(widest + 1, ("waypoint", middle))
        return anchors

    @cached_property
    def _arrival(self) -> float:
        """The arc length half a lane's width into the exit lane."""
        inside = shapely.get_coordinates(self.line.intersection(self.exit))
        first = float(self.arc_length(inside).min()) if len(inside) else self.length
        if self.key[0] == self.key[1]:
            return self.length
        return min(first + _half_width(self.exit), self.length)

    @cached_property
    def _bend(self) -> list[tuple[str, float]]:
        """The anchor where the centre line is furthest from its chord, if it bends enough."""
        if abs(total_turn(self.points)) < _MIN_BEND:
            return []
        chord = shapely.LineString(self.points[[0, -1]])
        furthest = self.points[shapely.distance(chord, shapely.points(self.points)).argmax()]
        return [("curve", float(self.arc_length(furthest)))]


def total_turn(points: NDArray) -> float:
    """The sum of a polyline's heading changes, in degrees. Left is positive."""
    steps = np.diff(points, axis=0)
    headings = heading_degrees(steps[vector_norm(steps) > 0])
    return float(angle_difference(headings[:-1], headings[1:]).sum())


class Site:
    """A topology in plane coordinates. Its connections must name lanes that exist."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.extent = topology, image_extent(topology.size)
        self.lanes, self.zones = (
            {
                region.id: prepared(shapely.Polygon(self.from_normalized(region.polygon)))
                for region in regions
            }
            for regions in (topology.lanes, topology.conflict_zones)
        )
        self.movements = {
            (connection.lane, connection.exit): Movement(connection, self)
            for connection in topology.connections
        }
        self.entries, self.occluders, crosswalks = (
            prepared(
                shapely.union_all(
                    [shapely.Polygon(self.from_normalized(r.polygon)) for r in regions]
                )
            )
            for regions in (topology.entry_regions, topology.occluders, topology.crosswalks)
        )
        lines = [
            shapely.LineString(self.from_normalized(stop.line)) for stop in topology.stop_lines
        ]
        self.waiting_areas = shapely.union_all([crosswalks, *lines])

    def from_normalized(self, normalized: Any) -> NDArray:
        """A record's points or boxes, in plane coordinates."""
        array = np.asarray(normalized, float)
        return np.asarray(array * np.tile(self.extent, array.shape[-1] // 2))

    def to_normalized(self, points: NDArray, digits: int = 4) -> Any:
        """Points or boxes as a record holds them: normalized, rounded, and in lists."""
        return (points / np.tile(self.extent, points.shape[-1] // 2)).round(digits).tolist()


def topology_problems(topology: Topology) -> list[Problem]:
    """Duplicate ids, unknown lanes, and centre lines that do not join their two lanes."""
    problems: list[Problem] = []
    parts = ("lanes", "conflict_zones", "stop_lines", "crosswalks", "entry_regions", "occluders")
    for part in parts:
        problems += duplicate_problems(
            part, (region.id for region in getattr(topology, part)), ".id"
        )
    problems += duplicate_problems(
        "connections", (f"{c.lane} -> {c.exit}" for c in topology.connections)
    )
    lanes = [lane.id for lane in topology.lanes]
    for index, connection in enumerate(topology.connections):
        for key in ("lane", "exit"):
            problems += unknown_name_problems(
                f"connections[{index}].{key}", "lane", getattr(connection, key), lanes
            )
    if problems:
        return problems
    for index, movement in enumerate(Site(topology).movements.values()):
        ends = movement.points[[0, -1]]
        distance = distance_to(movement.lane, ends), distance_to(movement.exit, ends)
        if max(distance[0][0], distance[1][1]) > _LANE_TOLERANCE:
            is_reversed = max(distance[0][1], distance[1][0]) <= _LANE_TOLERANCE
            hint = "it is drawn backwards, so reverse it" if is_reversed else "move its ends"
            message = f"must begin in {movement.key[0]} and end in {movement.key[1]}; {hint}"
            problems.append(Problem(f"connections[{index}].path", message))
    return problems
