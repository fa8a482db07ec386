"""Who is in a scenario: the target, those whom it affects, and those who are to be preserved."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from ..kernels.arrays import NDArray
from ..settings import TrafficSettings
from .plane import foot_of, foot_share, heading_of, length_of, size_of, turn_between
from .records.scenario import PEDESTRIAN, Actor, ActorProgram, Insertion, Removal, Route, Scenario
from .site import Site, Way, distance_to
from .trajectory import Trajectory

# In its own sizes a second: what an actor that is slow now may reach.
_USUAL_SPEED, _WALKING_SPEED = 2.0, 1.2
# In sizes: an actor that really stood again within this distance has only moved up in its queue,
# and a generated one may go so much further.
_MOVING_UP, _QUEUE_SLACK = 1.5, 1.0


@dataclass(frozen=True, kw_only=True)
class Role:
    """An actor at time zero."""

    id: str
    kind: str
    description: str
    box: NDArray
    state: str
    velocity: NDArray | None
    route: Route | None
    program: ActorProgram | None
    observed: Trajectory | None = None  # where it really went

    @cached_property
    def foot(self) -> NDArray:
        return foot_of(self.box, foot_share(self.kind))

    @cached_property
    def size(self) -> float:
        return float(size_of(self.box))

    @cached_property
    def speed(self) -> float | None:
        """In its own sizes a second."""
        return None if self.velocity is None else float(length_of(self.velocity)) / self.size


@dataclass(frozen=True)
class Conflict:
    first: str
    second: str
    zone: str


class Cast:
    """A scenario on its site. The scenario's names must be known there."""

    def __init__(
        self, scenario: Scenario, site: Site, settings: TrafficSettings, folder: Path
    ) -> None:
        self.scenario, self.site, self.settings, self.folder = scenario, site, settings, folder
        change = scenario.intervention
        self.target = change.actor if change else None
        self.removal = change if isinstance(change, Removal) else None
        self.insertion = change if isinstance(change, Insertion) else None
        self.programs = {own.actor: own for own in scenario.program}
        self.roles = {role.id: role for role in self._roles()}

    def _observed(self, actor: Actor) -> Trajectory | None:
        steps = sorted(actor.track, key=lambda step: step.time)
        if len(steps) < 2:
            return None
        box, time = self.site.placed([s.box for s in steps]), np.array([s.time for s in steps])
        return Trajectory(time, foot_of(box, foot_share(actor.kind)), size_of(box))

    def _roles(self) -> Iterator[Role]:
        for actor in self.scenario.actors:
            program = self.programs.get(actor.id)
            yield Role(
                id=actor.id,
                kind=actor.kind,
                description=actor.description,
                box=self.site.placed(actor.box),
                state=actor.state,
                velocity=None if actor.velocity is None else self.site.placed(actor.velocity),
                route=program.route if program else actor.route,
                program=program,
                observed=self._observed(actor),
            )
        if new := self.insertion:
            program = self.programs.get(new.actor)
            yield Role(
                id=new.actor,
                kind=new.kind,
                description=new.description,
                box=self.site.placed(new.box),
                state="free",
                velocity=None,
                route=program.route if program else None,
                program=program,
            )

    @property
    def image_path(self) -> Path:
        return self.folder / self.scenario.image.path

    @property
    def anchor_path(self) -> Path | None:
        """Of the audited one."""
        change = self.scenario.intervention
        return self.folder / change.anchor if change and change.anchor else None

    def way_of(self, route: Route) -> Way:
        return self.site.ways[route.lane, route.exit]

    def is_moving(self, role: Role) -> bool | None:
        """At time zero. None if the scenario does not say."""
        if role.speed is not None:
            return role.speed >= self.settings.standing_speed
        return {"stationary": False, "moving": True}.get(role.state)

    def is_on(self, role: Role, way: Way) -> bool:
        off = distance_to(way.corridor, role.foot)[0]
        return bool(off <= self.settings.corridor_margin * role.size)

    def _heads_along(self, role: Role, way: Way) -> bool:
        if role.velocity is None or not self.is_moving(role):
            return True
        along = way.heading_at(float(way.place_of(role.foot)), role.size)
        turn = turn_between(along, heading_of(role.velocity))
        return bool(abs(turn) <= self.settings.max_heading_error)

    def ways_of(self, role: Role) -> list[Way]:
        """Its route, or else each that it could be on."""
        if role.route:
            return [self.way_of(role.route)]
        ways = self.site.ways.values()
        return [way for way in ways if self.is_on(role, way) and self._heads_along(role, way)]

    def _zones_ahead(self, role: Role) -> Iterator[str]:
        usual = _WALKING_SPEED if role.kind == PEDESTRIAN else _USUAL_SPEED
        reach = self.scenario.horizon * role.size * max(role.speed or 0, usual)
        for way in self.ways_of(role):
            here = float(way.place_of(role.foot))
            yield from (z for z, (a, b) in way.zones.items() if b > here and a < here + reach)

    @cached_property
    def zones_ahead(self) -> dict[str, list[str]]:
        """Those that each actor can reach within the horizon, and has not left."""
        return {id: [*dict.fromkeys(self._zones_ahead(role))] for id, role in self.roles.items()}

    def shared_zones(self, first: str, second: str) -> list[str]:
        return [zone for zone in self.zones_ahead[first] if zone in self.zones_ahead[second]]

    def conflicts(self) -> list[Conflict]:
        """Pairs that come to one zone from different lanes."""
        lanes = {id: {w.key[0] for w in self.ways_of(role)} for id, role in self.roles.items()}
        pairs = (pair for pair in combinations(self.roles, 2) if lanes[pair[0]] != lanes[pair[1]])
        return [Conflict(*pair, zones[0]) for pair in pairs if (zones := self.shared_zones(*pair))]

    @cached_property
    def neighbours(self) -> list[str]:
        """Those whose route meets the target's in a conflict zone, within the horizon."""
        others = (id for id in self.roles if id != self.target)
        return [id for id in others if self.target and self.shared_zones(id, self.target)]

    @cached_property
    def interacting(self) -> list[str]:
        named = dict.fromkeys([*self.scenario.interacting, *self.programs, *self.neighbours])
        return [id for id in named if id != self.target and id not in self.scenario.preserve]

    @cached_property
    def preserve(self) -> list[str]:
        return [id for id in self.roles if id != self.target and id not in self.interacting]

    @cached_property
    def uncontrolled(self) -> list[Role]:
        """The preserve set, and the interacting actors that have no program."""
        return [role for id, role in self.roles.items() if id != self.target and not role.program]

    def _gap_ahead(self, role: Role) -> float:
        """To the place of a removed actor that stood before it in its lane."""
        gone = self.roles[self.removal.actor] if self.removal else None
        if not gone or self.is_moving(gone) or role.id not in self.interacting:
            return 0
        margin = self.settings.corridor_margin * gone.size
        ways = (way for way in self.ways_of(role) if distance_to(way.lane, gone.foot)[0] <= margin)
        gaps = (float(way.place_of(gone.foot) - way.place_of(role.foot)) for way in ways)
        return max([0, *gaps]) / role.size

    def queue_room(self, role: Role) -> float | None:
        """In sizes: how far a waiting actor may move up. None for one that need not wait."""
        if role.state == "stationary":
            return self._gap_ahead(role)
        path, settings = role.observed, self.settings
        if not path or role.state != "free" or role.kind == PEDESTRIAN or path.travel > _MOVING_UP:
            return None
        end = path.since(path.time[-1] - settings.persistent)
        is_whole = path.time[-1] >= self.scenario.horizon - settings.time_slack
        if not is_whole or end.travel > settings.standing_speed * settings.persistent:
            return None
        return path.travel + _QUEUE_SLACK + self._gap_ahead(role)

    @cached_property
    def orders(self) -> list[Conflict]:
        """Each once, with the one who goes first as `first`."""
        found = (
            Conflict(own.actor, order.actor, order.zone)
            if order.passes == "before"
            else Conflict(order.actor, own.actor, order.zone)
            for own in self.scenario.program
            for order in own.order
        )
        return [*dict.fromkeys(found)]
