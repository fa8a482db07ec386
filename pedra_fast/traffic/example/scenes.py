"""Seeded 8-second scenes, and the generator faults that can be injected into them.

Actor A crosses from the west, and B, from the south, gives way to A.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ..records.scenario import Scenario
from ..site.geometry import (
    box_sides,
    foot_fraction,
    foot_point,
    heading_degrees,
    image_extent,
    vector_norm,
)
from .simulation import (
    ARM_LENGTH,
    ARMS,
    HORIZON,
    LANE,
    PEDESTRIAN_BODY,
    SIZE,
    STOP,
    Agent,
    Junction,
    Rollout,
    exit_arm,
    rotate_to_arm,
    route_path,
)

# Each counterfactual's factual partner, and the kinds of scenario in which A is on the road.
PARTNERS = {"removal": "both", "insertion": "alone"}
KINDS, WITH_A = (*PARTNERS, *PARTNERS.values()), ("both", "insertion")
_WAITING_PLACE = STOP + 2

Rng = np.random.Generator


def giving_way(agent: Agent, other: Agent) -> Agent:
    """The agent, stopping at its line until the other has passed."""
    speed, distance = agent.speeds[0][1], ARM_LENGTH - _WAITING_PLACE - agent.start
    braking = max(distance / speed - 1, 0)
    stopped = 2 * distance / speed - braking
    go = max((ARM_LENGTH + 2 - other.start) / other.speeds[0][1], stopped + 0.3)
    return replace(
        agent, speeds=((0, speed), (braking, speed), (stopped, 0), (go, 0), (go + 1.5, speed))
    )


class SyntheticScene:
    def __init__(self, seed: int, junction: Junction | None = None) -> None:
        self.junction, self.name = junction or Junction(seed), f"scene-{seed}"
        self._seed, rng = seed, np.random.default_rng([seed, 1])
        self.turns = {id: str(rng.choice(["straight", "left_turn"])) for id in "AB"}
        self.arms = {"A": "west", "B": "south", "C": "east"}
        self.a, self.b = (
            Agent(
                id=id,
                path=route_path(self.arms[id], self.turns[id]),
                start=ARM_LENGTH - rng.uniform(12.5, 15.5),
                speeds=((0, rng.uniform(4.5, 6.5)),),
                colour=colour,
            )
            for id, colour in (("A", "red"), ("B", "blue"))
        )
        self.turns["C"], waiting = "straight", ARM_LENGTH - _WAITING_PLACE - 0.5
        self.others = [
            Agent(id="C", path=route_path("east", "straight"), start=waiting, colour="yellow")
        ]
        for index, arm in enumerate(rng.permutation(ARMS)[: rng.integers(2, 5)]):
            position = rotate_to_arm((-rng.uniform(11, 15), LANE + 4), arm)
            colour = ("white", "green", "black", "orange")[index]
            angle = np.pi / 2 * ARMS.index(arm)
            self.others.append(Agent.heading(f"P{index + 1}", position, angle, colour=colour))
        walk = {"body": PEDESTRIAN_BODY, "speeds": ((0, 1.3),), "colour": "purple"}
        self.others.append(
            Agent.heading("W", rotate_to_arm((-7, -LANE - 1.5), "north"), np.pi / 2, **walk)
        )
        # It drives into the image, which is no fault.
        late = Agent(id="N", path=route_path("north", "straight"), colour="brown")
        starts = range(int(ARM_LENGTH - _WAITING_PLACE), 0, -2)
        start = (
            next(
                arc_length
                for arc_length in starts
                if np.isnan(self._box(replace(late, start=arc_length))[0])
            )
            - 3
        )
        speed = min((ARM_LENGTH - _WAITING_PLACE - start) / HORIZON, 5)
        self.newcomer = replace(late, start=start, speeds=((0, speed),))

    def _box(self, agent: Agent, time: float = 0) -> Any:
        return Rollout(self.junction, (agent,)).boxes(np.array([time]))[0, 0]

    def rollout(self, kind: str) -> Rollout:
        """What a faithful generator would show."""
        pair = (self.a, giving_way(self.b, self.a)) if kind in WITH_A else (self.b,)
        return Rollout(self.junction, (*pair, *self.others, self.newcomer))

    def _motion(self, agent: Agent) -> Any:
        feet = [foot_point(self._box(agent, time), foot_fraction(agent.kind)) for time in (0, 0.1)]
        return (feet[1] - feet[0]) * 10

    def _actor(self, agent: Agent, rng: np.random.Generator) -> dict[str, Any]:
        """As a tracker would have measured it."""
        box, motion = self._box(agent), self._motion(agent) * rng.uniform(0.85, 1.15, 2)
        box = box + rng.normal(0, 0.02, 4) * np.tile(box_sides(box), 2)
        return {
            "id": agent.id,
            "class": agent.kind,
            "description": f"{agent.colour} car" if agent.kind == "HDV" else "",
            "box": box.clip(0, 1).round(4).tolist(),
            "state": "moving" if motion.any() else "stationary",
            "velocity": motion.round(4).tolist(),
            "route": self._route(agent.id) if agent.id in self.arms else None,
        }

    def _route(self, id: str) -> dict[str, str]:
        return {
            "lane": f"{self.arms[id]}_in",
            "exit": f"{exit_arm(self.arms[id], self.turns[id])}_out",
        }

    def _program(self, kind: str) -> list[dict[str, Any]]:
        def record(id: str, mode: str, **others: object) -> dict[str, Any]:
            fields = {"maneuver": self.turns[id], "route": self._route(id), "window": (0, HORIZON)}
            return {
                "actor": id,
                "mode": mode,
                "reach_exit": mode == "keep_moving",
                **fields,
                **others,
            }

        if kind not in WITH_A:
            return [record("B", "keep_moving"), record("C", "stationary")]
        order = [{"zone": "centre", "passes": "after", "actor": "A"}]
        yields = record("B", "slowing_or_stop", order=order)
        return [record("A", "keep_moving"), yields, record("C", "stationary")]

    def _intervention(self, kind: str) -> dict[str, Any] | None:
        if kind != "insertion":
            return {"type": "removal", "actor": "A"} if kind == "removal" else None
        heading = round(float(heading_degrees(self._motion(self.a) * image_extent(SIZE))))
        look = {
            "class": "HDV",
            "description": "red car",
            "box": self._box(self.a).round(4).tolist(),
        }
        return {
            "type": "insertion",
            "actor": "A",
            "entry_lane": "west_in",
            "heading": heading,
            **look,
        }

    def scenario(self, kind: str) -> Scenario:
        """Its files are ../topology.json, and the image of its factual partner."""
        factual, rng = PARTNERS.get(kind, kind), np.random.default_rng([self._seed, 2])
        rollout = self.rollout(factual)
        is_visible = ~np.isnan(rollout.boxes(np.zeros(1))[:, 0, 0])
        agents = [agent for agent, shown in zip(rollout.agents, is_visible, strict=True) if shown]
        return Scenario.model_validate(
            {
                "id": f"{self.name}-{kind}",
                "site": self.junction.name,
                "illumination": "day",
                "topology": {"path": "../topology.json", "revision": "1"},
                "image": {"path": f"{factual}.png", "size": SIZE},
                "horizon": HORIZON,
                "actors": [self._actor(agent, rng) for agent in agents],
                "intervention": self._intervention(kind),
                "program": self._program(kind),
                "factual": f"{self.name}-{factual}" if kind in PARTNERS else None,
            }
        )


def _changed(rollout: Rollout, id: str, **fields: Any) -> Rollout:
    agents = (replace(agent, **fields) if agent.id == id else agent for agent in rollout.agents)
    return replace(rollout, agents=tuple(agents))


def _is_clear(agent: Agent, others: tuple[Agent, ...], time: NDArray) -> bool:
    return all(
        vector_norm(agent.position(time) - other.position(time)).min() > 3 for other in others
    )


def _bystander(rollout: Rollout, rng: Rng, letters: str) -> Agent:
    """An agent whose id starts with one of `letters`, and that is fully visible throughout."""
    boxes = rollout.boxes(np.linspace(0, 8, 9))
    is_clear = np.abs(boxes - 0.5).max(axis=(1, 2)) < 0.48
    fitting = [
        agent
        for agent, clear in zip(rollout.agents, is_clear, strict=True)
        if clear and agent.id[0] in letters
    ]
    return (
        fitting[rng.integers(len(fitting))]
        if fitting
        else next(a for a in rollout.agents if a.id == "P1")
    )


def _wrong_exit(scene: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    id = rollout.agents[0].id
    turns = [turn for turn in ("straight", "left_turn", "right_turn") if turn != scene.turns[id]]
    return _changed(rollout, id, path=route_path(scene.arms[id], str(rng.choice(turns))))


def _reversed_order(scene: SyntheticScene, rollout: Rollout, _: Rng) -> Rollout:
    rollout = _changed(rollout, "A", speeds=giving_way(scene.a, scene.b).speeds)
    return _changed(rollout, "B", speeds=scene.b.speeds)


def _returns(scene: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    """The removed actor reappears where it was, or where it would be by then."""
    when = rng.uniform(1, 3.5)
    start = scene.a.start - rng.integers(2) * when * scene.a.speeds[0][1]
    return replace(
        rollout, agents=(*rollout.agents, replace(scene.a, start=start, during=(when, np.inf)))
    )


def _wrong_scale(scene: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    factor = rng.uniform(1.55, 2.2) ** rng.choice([-1, 1])
    return _changed(rollout, "A", body=tuple(np.multiply(scene.a.body, factor)))


def _wrong_heading(scene: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    """The actor drives the wrong way, but into no other actor, which would be a second fault."""
    time = np.linspace(0, 8, 41)
    for angle in np.radians(rng.uniform(70, 290, 100)):
        path = Agent.heading("A", scene.a.position(time)[0], angle).path
        if _is_clear(replace(scene.a, path=path, start=0), rollout.agents[1:], time):
            break
    return _changed(rollout, "A", path=path, start=0)


def _bystander_moves(_: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    when, speed = rng.uniform(0.5, 4), rng.uniform(1.5, 3)
    speeds = ((when, 0), (when + 0.7, speed), (when + 2.3, speed), (when + 3, 0))
    return _changed(rollout, _bystander(rollout, rng, "P").id, speeds=speeds)


def _bystander_vanishes(_: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    return _changed(rollout, _bystander(rollout, rng, "PW").id, during=(0, rng.uniform(0.5, 6)))


def _extra_vehicle(_: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    """It appears on the road, in plain view, and drives away or stands."""
    for _try in range(100):
        when, speed = rng.uniform(0.5, 5.5), rng.choice([0, 2.5])
        start = ARM_LENGTH + rng.uniform(9, 15) - when * speed
        path = route_path(rng.choice(ARMS), "straight")
        extra = Agent(id="X", path=path, start=start, speeds=((0, speed),), during=(when, np.inf))
        with_extra = replace(rollout, agents=(*rollout.agents, replace(extra, colour="cyan")))
        time = np.array([when])
        is_clear = _is_clear(extra, rollout.agents, np.linspace(when, 8, 20))
        if is_clear and (np.abs(with_extra.boxes(time)[-1] - 0.5) < 0.42).all():
            break
    return with_extra


def _camera_drift(_: SyntheticScene, rollout: Rollout, rng: Rng) -> Rollout:
    angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(0.03, 0.08)
    drift = reach * np.cos(angle), reach * np.sin(angle) * 16 / 9, rng.uniform(-0.03, 0.03)
    return replace(rollout, drift=drift)


class Fault(NamedTuple):
    inject: Callable[[SyntheticScene, Rollout, Rng], Rollout]
    kinds: tuple[str, ...]  # of scenario that it can be injected into
    predicate: str  # that it should fail
    label: str


FAULTS = {
    "wrong_exit": Fault(_wrong_exit, KINDS, "behavior", "route_drift"),
    "reversed_order": Fault(_reversed_order, WITH_A, "relation", "unclassified"),
    "returns": Fault(_returns, ("removal",), "initial", "reappearance"),
    "wrong_scale": Fault(_wrong_scale, ("insertion",), "initial", "scale_or_heading"),
    "wrong_heading": Fault(_wrong_heading, ("insertion",), "initial", "scale_or_heading"),
    "bystander_moves": Fault(_bystander_moves, KINDS, "preservation", "non_target_motion"),
    "bystander_vanishes": Fault(_bystander_vanishes, KINDS, "preservation", "unclassified"),
    "extra_vehicle": Fault(_extra_vehicle, KINDS, "preservation", "hallucination"),
    "camera_drift": Fault(_camera_drift, KINDS, "preservation", "unclassified"),
}


def inject_faults(scene: SyntheticScene, kind: str, faults: list[str], rng: Rng) -> Rollout:
    rollout = scene.rollout(kind)
    for name in faults:
        rollout = FAULTS[name].inject(scene, rollout, rng)
    return rollout
