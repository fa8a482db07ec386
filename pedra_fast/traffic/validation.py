"""The checks of the paper's table 7 and appendix B, and those that a topology needs."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from .cast import Cast, Role
from .plane import turn_between
from .records.base import Problem, suggestion
from .records.scenario import MOVING_MODES, ActorProgram, Insertion, Removal, Route, Scenario
from .records.topology import Topology
from .site import Site, distance_to

# As shares of the picture's width, and of its shape.
_LANE_SLACK, _SHAPE_SLACK = 0.01, 0.02


def _twice(field: str, names: Iterable[str], key: str = "") -> Iterator[Problem]:
    firsts: dict[str, int] = {}
    for place, name in enumerate(names):
        if (first := firsts.setdefault(name, place)) != place:
            yield Problem(f"{field}[{place}]{key}", f"{name} is also {field}[{first}]; keep one")


def _unknown(field: str, what: str, name: str, known: Iterable[str]) -> Iterator[Problem]:
    if name not in (known := list(known)):
        yield Problem(field, f"there is no {what} {name!r}; {suggestion(name, known)}")


def topology_problems(topology: Topology) -> list[Problem]:
    problems: list[Problem] = []
    parts = ("lanes", "conflict_zones", "stop_lines", "crosswalks", "entry_regions", "occluders")
    for part in parts:
        problems += _twice(part, (own.id for own in getattr(topology, part)), ".id")
    problems += _twice("connections", (f"{c.lane} -> {c.exit}" for c in topology.connections))
    lanes = [lane.id for lane in topology.lanes]
    for place, own in enumerate(topology.connections):
        for key in ("lane", "exit"):
            problems += _unknown(f"connections[{place}].{key}", "lane", getattr(own, key), lanes)
    if problems:
        return problems
    for place, way in enumerate(Site(topology).ways.values()):
        ends = way.points[[0, -1]]
        off = distance_to(way.lane, ends), distance_to(way.exit, ends)
        if max(off[0][0], off[1][1]) > _LANE_SLACK:
            is_reversed = max(off[0][1], off[1][0]) <= _LANE_SLACK
            mend = "it is drawn backwards, so reverse it" if is_reversed else "move its ends"
            message = f"must begin in {way.key[0]} and end in {way.key[1]}; {mend}"
            problems.append(Problem(f"connections[{place}].path", message))
    return problems


def _route_names(field: str, route: Route, site: Site) -> Iterator[Problem]:
    unknown = [
        *_unknown(f"{field}.lane", "lane", route.lane, site.lanes),
        *_unknown(f"{field}.exit", "lane", route.exit, site.lanes),
    ]
    yield from unknown
    if not unknown and (route.lane, route.exit) not in site.ways:
        exits = ", ".join(exit for lane, exit in site.ways if lane == route.lane)
        legal = f"{route.lane} leads to {exits or 'no exit'}"
        yield Problem(field, f"{route} is no legal connection; {legal}")


def _program_names(scenario: Scenario, site: Site, actors: list[str]) -> Iterator[Problem]:
    change = scenario.intervention
    removed = change.actor if isinstance(change, Removal) else None

    def present(field: str, name: str) -> Iterator[Problem]:
        if name == removed:
            yield Problem(
                field, f"{name} is removed, so it cannot stay in the program; take it out"
            )
        yield from _unknown(field, "actor", name, actors)

    yield from _twice("program", (own.actor for own in scenario.program), ".actor")
    for place, own in enumerate(scenario.program):
        yield from present(f"program[{place}].actor", own.actor)
        yield from _route_names(f"program[{place}].route", own.route, site)
        for step, order in enumerate(own.order):
            field = f"program[{place}].order[{step}]"
            yield from present(f"{field}.actor", order.actor)
            yield from _unknown(f"{field}.zone", "conflict zone", order.zone, site.zones)
            if order.actor == own.actor:
                yield Problem(f"{field}.actor", f"is {own.actor} itself; name the other actor")


def name_problems(scenario: Scenario, site: Site) -> Iterator[Problem]:
    """Until these are mended, nothing can be measured."""
    topology, change = site.topology, scenario.intervention
    if scenario.site != topology.site:
        yield Problem(
            "site", f"is {scenario.site}, but the topology is of {topology.site}; mend one"
        )
    if scenario.topology.revision != topology.revision:
        message = f"is {scenario.topology.revision}, but the topology's is {topology.revision}"
        yield Problem(
            "topology.revision", f"{message}; check the scenario, and bring it up to date"
        )
    shapes = [np.divide(*size) for size in (scenario.image.size, topology.size)]
    if abs(shapes[0] / shapes[1] - 1) > _SHAPE_SLACK:
        drawn = "{}x{}".format(*topology.size)
        yield Problem("image.size", f"is not of the shape of the topology's {drawn}; draw on it")
    actors = [own.id for own in scenario.actors]
    yield from _twice("actors", actors, ".id")
    for place, own in enumerate(scenario.actors):
        if own.route:
            yield from _route_names(f"actors[{place}].route", own.route, site)
    if isinstance(change, Removal):
        yield from _unknown("intervention.actor", "actor", change.actor, actors)
    if isinstance(change, Insertion):
        if change.actor in actors:
            yield Problem("intervention.actor", f"{change.actor} is observed already; use a new id")
        actors.append(change.actor)
        yield from _unknown("intervention.entry_lane", "lane", change.entry_lane, site.lanes)
    yield from _program_names(scenario, site, actors)
    controlled = {own.actor for own in scenario.program}
    for part in ("interacting", "preserve"):
        for place, name in enumerate(getattr(scenario, part)):
            yield from _unknown(field := f"{part}[{place}]", "actor", name, actors)
            if change and name == change.actor:
                yield Problem(field, f"{name} is the target; take it out of this list")
            elif part == "preserve" and name in {*controlled, *scenario.interacting}:
                yield Problem(field, f"{name} is controlled or interacting; take it out of one")
    if scenario.factual and (not change or scenario.factual == scenario.id):
        yield Problem("factual", "only an intervention has a partner, and that is another scenario")


def _timing(cast: Cast, role: Role, record: ActorProgram) -> Iterator[tuple[str, str]]:
    (start, end), horizon, is_moving = record.window, cast.scenario.horizon, cast.is_moving(role)
    if end > horizon:
        yield "window", f"ends at {end:g} s, after the horizon of {horizon:g} s; shorten it"
    goes_first = [order for order in cast.orders if order.first == record.actor]
    if record.mode == "stationary" and record.reach_exit:
        yield "mode", "a stationary actor cannot reach its exit; set reach_exit to false"
    elif record.mode == "stationary" and goes_first:
        yield "mode", f"a stationary actor cannot pass before {goes_first[0].second}; change one"
    elif is_moving and not start and record.mode in ("stationary", "start_moving"):
        yield "mode", f"{role.id} is moving at 0 s; use slowing_or_stop, or a later window"
    elif is_moving is False and not start and record.mode in MOVING_MODES:
        yield "mode", f"{role.id} is standing at 0 s; use start_moving, or a later window"


def _record(cast: Cast, role: Role, own: ActorProgram) -> Iterator[tuple[str, str]]:
    way = cast.way_of(own.route)
    if own.maneuver != way.maneuver:
        yield "maneuver", f"is {own.maneuver}, but {way} is {way.maneuver}; change one"
    if not cast.is_on(role, way):
        yield "route", f"{role.id} is not on {way} at 0 s; choose the lane that it is in"
    yield from _timing(cast, role, own)
    for step, order in enumerate(own.order):
        other = cast.roles[order.actor]
        for each in (role, other):
            if not any(order.zone in way.zones for way in cast.ways_of(each)):
                yield f"order[{step}].zone", f"the route of {each.id} does not cross {order.zone}"
        first, second = (own, other.program) if order.passes == "before" else (other.program, own)
        if first and second and second.reach_exit and first.window[0] >= second.window[1]:
            cause = f"{first.actor} begins only when {second.actor} must have left"
            yield f"order[{step}]", f"{cause}, so it cannot go first; change the windows"


def _cycles(cast: Cast) -> Iterator[Problem]:
    for zone in dict.fromkeys(order.zone for order in cast.orders):
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for order in cast.orders:
            if order.zone == zone:
                sorter.add(order.second, order.first)
        try:
            sorter.prepare()
        except CycleError as error:
            ring = error.args[1]
            field = next(
                f"program[{place}].order[{step}]"
                for place, own in enumerate(cast.scenario.program)
                for step, order in enumerate(own.order)
                if order.zone == zone and {own.actor, order.actor} == {*ring[:2]}
            )
            told = " before ".join(ring)
            yield Problem(field, f"the order in {zone} is a cycle ({told}); reverse or remove one")


def _insertion(cast: Cast, new: Insertion) -> Iterator[tuple[str, str]]:
    role, settings = cast.roles[new.actor], cast.settings
    off = distance_to(cast.site.lanes[new.entry_lane], role.foot)[0]
    if off > settings.corridor_margin * role.size:
        yield "box", f"does not stand in {new.entry_lane}; move it, or change entry_lane"
    if not new.scale_range[0] <= 1 <= new.scale_range[1]:
        yield "scale_range", "leaves out 1, which is the size of `box`; give factors around 1"
    if role.program is None:
        yield "actor", f"{new.actor} has no record in `program`; add one"
    elif role.program.route.lane != new.entry_lane:
        yield "entry_lane", f"its route begins in {role.program.route.lane}; change one"
    else:
        way = cast.way_of(role.program.route)
        along = way.heading_at(float(way.place_of(role.foot)), role.size)
        if abs(turn_between(along, new.heading)) > settings.max_heading_error:
            runs = f"{new.entry_lane} runs at {along:.0f}° there"
            yield "heading", f"is {new.heading:g}°, but {runs} (0 is right, 90 is up)"


def program_problems(cast: Cast) -> Iterator[Problem]:
    for place, own in enumerate(cast.scenario.program):
        for key, message in _record(cast, cast.roles[own.actor], own):
            yield Problem(f"program[{place}].{key}", message)
    yield from _cycles(cast)
    if cast.insertion:
        for key, message in _insertion(cast, cast.insertion):
            yield Problem(f"intervention.{key}", message)
    if cast.removal and (cast.removal.persistence or 0) > cast.scenario.horizon:
        yield Problem("intervention.persistence", "is beyond the horizon; leave it out")


def doubts(cast: Cast) -> Iterator[Problem]:
    """What is allowed, but may be a slip."""
    meet = f"may meet {cast.target} in a conflict zone"
    if held := [id for id in cast.neighbours if id in cast.scenario.preserve]:
        yield Problem("preserve", f"these {meet}, yet may not respond: {', '.join(held)}")
    if free := [id for id in cast.neighbours if id not in {*held, *cast.programs}]:
        fix = "give them records, or list them in `preserve`"
        cause = f"these {meet}, but are only held to their `state`"
        yield Problem("program", f"{cause}: {', '.join(free)}; {fix}")
    for place, own in enumerate(cast.scenario.program):
        if cast.roles[own.actor].size < cast.settings.min_size:
            yield Problem(f"program[{place}].actor", f"{own.actor} is too small to follow surely")
