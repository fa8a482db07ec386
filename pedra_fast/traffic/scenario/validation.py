"""Validates a scenario against its topology (table 7 and appendix B of the paper)."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ..records.base import Problem, duplicate_problems, unknown_name_problems
from ..records.scenario import MOVING_MODES, ActorProgram, Insertion, Removal, Route, Scenario
from ..site.geometry import angle_difference
from ..site.topology import Site, distance_to
from .actors import SceneActor, TrafficScene

_ASPECT_TOLERANCE = 0.02


def _route_name_problems(field: str, route: Route, site: Site) -> Iterator[Problem]:
    unknown = [
        *unknown_name_problems(f"{field}.lane", "lane", route.lane, site.lanes),
        *unknown_name_problems(f"{field}.exit", "lane", route.exit, site.lanes),
    ]
    yield from unknown
    if not unknown and (route.lane, route.exit) not in site.movements:
        exits = ", ".join(exit for lane, exit in site.movements if lane == route.lane)
        legal = f"{route.lane} leads to {exits or 'no exit'}"
        yield Problem(field, f"{route} is no legal connection; {legal}")


def _program_name_problems(scenario: Scenario, site: Site, actors: list[str]) -> Iterator[Problem]:
    intervention = scenario.intervention
    removed = intervention.actor if isinstance(intervention, Removal) else None

    def present(field: str, name: str) -> Iterator[Problem]:
        if name == removed:
            yield Problem(
                field, f"{name} is removed, so it cannot stay in the program; take it out"
            )
        yield from unknown_name_problems(field, "actor", name, actors)

    yield from duplicate_problems(
        "program", (record.actor for record in scenario.program), ".actor"
    )
    for index, record in enumerate(scenario.program):
        yield from present(f"program[{index}].actor", record.actor)
        yield from _route_name_problems(f"program[{index}].route", record.route, site)
        for step, order in enumerate(record.order):
            field = f"program[{index}].order[{step}]"
            yield from present(f"{field}.actor", order.actor)
            yield from unknown_name_problems(
                f"{field}.zone", "conflict zone", order.zone, site.zones
            )
            if order.actor == record.actor:
                yield Problem(f"{field}.actor", f"is {record.actor} itself; name the other actor")


def name_problems(scenario: Scenario, site: Site) -> Iterator[Problem]:
    """Unknown, duplicate and mismatched names. A `TrafficScene` can be built only without any."""
    topology, intervention = site.topology, scenario.intervention
    if scenario.site != topology.site:
        yield Problem(
            "site", f"is {scenario.site}, but the topology is of {topology.site}; fix one"
        )
    if scenario.topology.revision != topology.revision:
        message = f"is {scenario.topology.revision}, but the topology's is {topology.revision}"
        yield Problem(
            "topology.revision", f"{message}; check the scenario, and bring it up to date"
        )
    aspects = [np.divide(*size) for size in (scenario.image.size, topology.size)]
    if abs(aspects[0] / aspects[1] - 1) > _ASPECT_TOLERANCE:
        drawn = "{}x{}".format(*topology.size)
        yield Problem("image.size", f"is not of the shape of the topology's {drawn}; draw on it")
    actors = [actor.id for actor in scenario.actors]
    yield from duplicate_problems("actors", actors, ".id")
    for index, actor in enumerate(scenario.actors):
        if actor.route:
            yield from _route_name_problems(f"actors[{index}].route", actor.route, site)
    if isinstance(intervention, Removal):
        yield from unknown_name_problems("intervention.actor", "actor", intervention.actor, actors)
    if isinstance(intervention, Insertion):
        if intervention.actor in actors:
            yield Problem(
                "intervention.actor", f"{intervention.actor} is observed already; use a new id"
            )
        actors.append(intervention.actor)
        yield from unknown_name_problems(
            "intervention.entry_lane", "lane", intervention.entry_lane, site.lanes
        )
    yield from _program_name_problems(scenario, site, actors)
    controlled = {record.actor for record in scenario.program}
    for part in ("interacting", "preserve"):
        for index, name in enumerate(getattr(scenario, part)):
            yield from unknown_name_problems(field := f"{part}[{index}]", "actor", name, actors)
            if intervention and name == intervention.actor:
                yield Problem(field, f"{name} is the target; take it out of this list")
            elif part == "preserve" and name in {*controlled, *scenario.interacting}:
                yield Problem(field, f"{name} is controlled or interacting; take it out of one")
    if scenario.factual and (not intervention or scenario.factual == scenario.id):
        yield Problem("factual", "only an intervention has a partner, and that is another scenario")


def _timing_problems(
    scene: TrafficScene, actor: SceneActor, record: ActorProgram
) -> Iterator[tuple[str, str]]:
    (start, end), horizon, is_moving = record.window, scene.scenario.horizon, scene.is_moving(actor)
    if end > horizon:
        yield "window", f"ends at {end:g} s, after the horizon of {horizon:g} s; shorten it"
    goes_first = [order for order in scene.orders if order.first == record.actor]
    if record.mode == "stationary" and record.reach_exit:
        yield "mode", "a stationary actor cannot reach its exit; set reach_exit to false"
    elif record.mode == "stationary" and goes_first:
        yield "mode", f"a stationary actor cannot pass before {goes_first[0].second}; change one"
    elif is_moving and not start and record.mode in ("stationary", "start_moving"):
        yield "mode", f"{actor.id} is moving at 0 s; use slowing_or_stop, or a later window"
    elif is_moving is False and not start and record.mode in MOVING_MODES:
        yield "mode", f"{actor.id} is standing at 0 s; use start_moving, or a later window"


def _record_problems(
    scene: TrafficScene, actor: SceneActor, record: ActorProgram
) -> Iterator[tuple[str, str]]:
    movement = scene.movement_of(record.route)
    if record.maneuver != movement.maneuver:
        yield "maneuver", f"is {record.maneuver}, but {movement} is {movement.maneuver}; change one"
    if not scene.is_on(actor, movement):
        yield "route", f"{actor.id} is not on {movement} at 0 s; choose the lane that it is in"
    yield from _timing_problems(scene, actor, record)
    for step, order in enumerate(record.order):
        other = scene.actors[order.actor]
        for party in (actor, other):
            if not any(order.zone in movement.zones for movement in scene.movements_of(party)):
                yield f"order[{step}].zone", f"the route of {party.id} does not cross {order.zone}"
        first, second = (
            (record, other.program) if order.passes == "before" else (other.program, record)
        )
        if first and second and second.reach_exit and first.window[0] >= second.window[1]:
            cause = f"{first.actor} begins only when {second.actor} must have left"
            yield f"order[{step}]", f"{cause}, so it cannot go first; change the windows"


def _cycle_problems(scene: TrafficScene) -> Iterator[Problem]:
    for zone in dict.fromkeys(order.zone for order in scene.orders):
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for order in scene.orders:
            if order.zone == zone:
                sorter.add(order.second, order.first)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1]
            field = next(
                f"program[{index}].order[{step}]"
                for index, record in enumerate(scene.scenario.program)
                for step, order in enumerate(record.order)
                if order.zone == zone and {record.actor, order.actor} == {*cycle[:2]}
            )
            sequence = " before ".join(cycle)
            yield Problem(
                field, f"the order in {zone} is a cycle ({sequence}); reverse or remove one"
            )


def _insertion_problems(scene: TrafficScene, insertion: Insertion) -> Iterator[tuple[str, str]]:
    actor, settings = scene.actors[insertion.actor], scene.settings
    distance = distance_to(scene.site.lanes[insertion.entry_lane], actor.foot)[0]
    if distance > settings.corridor_margin * actor.size:
        yield "box", f"does not stand in {insertion.entry_lane}; move it, or change entry_lane"
    if not insertion.scale_range[0] <= 1 <= insertion.scale_range[1]:
        yield "scale_range", "leaves out 1, which is the size of `box`; give factors around 1"
    if actor.program is None:
        yield "actor", f"{insertion.actor} has no record in `program`; add one"
    elif actor.program.route.lane != insertion.entry_lane:
        yield "entry_lane", f"its route begins in {actor.program.route.lane}; change one"
    else:
        movement = scene.movement_of(actor.program.route)
        along = movement.heading_at(float(movement.arc_length(actor.foot)), actor.size)
        if abs(angle_difference(along, insertion.heading)) > settings.max_heading_error:
            runs = f"{insertion.entry_lane} runs at {along:.0f}° there"
            yield "heading", f"is {insertion.heading:g}°, but {runs} (0 is right, 90 is up)"


def program_problems(scene: TrafficScene) -> Iterator[Problem]:
    """Programs and interventions that contradict the topology, the actors' states or each other."""
    for index, record in enumerate(scene.scenario.program):
        for key, message in _record_problems(scene, scene.actors[record.actor], record):
            yield Problem(f"program[{index}].{key}", message)
    yield from _cycle_problems(scene)
    if scene.insertion:
        for key, message in _insertion_problems(scene, scene.insertion):
            yield Problem(f"intervention.{key}", message)
    if scene.removal and (scene.removal.persistence or 0) > scene.scenario.horizon:
        yield Problem("intervention.persistence", "is beyond the horizon; leave it out")


def scenario_warnings(scene: TrafficScene) -> Iterator[Problem]:
    """What is valid, but probably unintended."""
    meet = f"may meet {scene.target} in a conflict zone"
    if preserved := [id for id in scene.neighbours if id in scene.scenario.preserve]:
        yield Problem("preserve", f"these {meet}, yet may not respond: {', '.join(preserved)}")
    if free := [id for id in scene.neighbours if id not in {*preserved, *scene.programs}]:
        hint = "give them records, or list them in `preserve`"
        cause = f"these {meet}, but are only held to their `state`"
        yield Problem("program", f"{cause}: {', '.join(free)}; {hint}")
    for index, record in enumerate(scene.scenario.program):
        if scene.actors[record.actor].size < scene.settings.min_size:
            yield Problem(
                f"program[{index}].actor", f"{record.actor} is too small to track reliably"
            )
