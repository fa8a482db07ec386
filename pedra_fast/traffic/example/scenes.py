"""Seeded 8-second scenes. A crosses from the west, and B, from the south, gives way to it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..plane import extent_of, foot_of, foot_share, heading_of, sides_of
from ..records.scenario import Scenario
from .agents import HORIZON, WALKER, Agent, Take
from .junction import ARMS, LANE, REACH, SIZE, STOP, Junction, exit_of, path_of, turned

# Each counterfactual's factual partner, and the kinds of scenario in which A is on the road.
PARTNERS = {"removal": "both", "insertion": "alone"}
KINDS, WITH_A = (*PARTNERS, *PARTNERS.values()), ("both", "insertion")
_WAITING_PLACE = STOP + 2


def giving_way(agent: Agent, other: Agent) -> Agent:
    """It stops at its line, and goes on once the other is through."""
    speed, room = agent.speeds[0][1], REACH - _WAITING_PLACE - agent.start
    braking = max(room / speed - 1, 0)
    stopped = 2 * room / speed - braking
    go = max((REACH + 2 - other.start) / other.speeds[0][1], stopped + 0.3)
    return replace(
        agent, speeds=((0, speed), (braking, speed), (stopped, 0), (go, 0), (go + 1.5, speed))
    )


class Scene:
    def __init__(self, seed: int, junction: Junction | None = None) -> None:
        self.junction, self.name = junction or Junction(seed), f"scene-{seed}"
        self._seed, rng = seed, np.random.default_rng([seed, 1])
        self.turns = {id: str(rng.choice(["straight", "left_turn"])) for id in "AB"}
        self.arms = {"A": "west", "B": "south", "C": "east"}
        self.a, self.b = (
            Agent(
                id=id,
                path=path_of(self.arms[id], self.turns[id]),
                start=REACH - rng.uniform(12.5, 15.5),
                speeds=((0, rng.uniform(4.5, 6.5)),),
                colour=colour,
            )
            for id, colour in (("A", "red"), ("B", "blue"))
        )
        self.turns["C"], waiting = "straight", REACH - _WAITING_PLACE - 0.5
        self.others = [
            Agent(id="C", path=path_of("east", "straight"), start=waiting, colour="yellow")
        ]
        for place, arm in enumerate(rng.permutation(ARMS)[: rng.integers(2, 5)]):
            spot = turned((-rng.uniform(11, 15), LANE + 4), arm)
            colour = ("white", "green", "black", "orange")[place]
            angle = np.pi / 2 * ARMS.index(arm)
            self.others.append(Agent.heading(f"P{place + 1}", spot, angle, colour=colour))
        walk = {"body": WALKER, "speeds": ((0, 1.3),), "colour": "purple"}
        self.others.append(
            Agent.heading("W", turned((-7, -LANE - 1.5), "north"), np.pi / 2, **walk)
        )
        # It drives into the picture, which is no fault.
        late = Agent(id="N", path=path_of("north", "straight"), colour="brown")
        starts = range(int(REACH - _WAITING_PLACE), 0, -2)
        start = next(at for at in starts if np.isnan(self._box(replace(late, start=at))[0])) - 3
        speed = min((REACH - _WAITING_PLACE - start) / HORIZON, 5)
        self.newcomer = replace(late, start=start, speeds=((0, speed),))

    def _box(self, agent: Agent, time: float = 0) -> Any:
        return Take(self.junction, (agent,)).boxes(np.array([time]))[0, 0]

    def take(self, kind: str) -> Take:
        """What a faithful generator would show."""
        pair = (self.a, giving_way(self.b, self.a)) if kind in WITH_A else (self.b,)
        return Take(self.junction, (*pair, *self.others, self.newcomer))

    def _motion(self, agent: Agent) -> Any:
        feet = [foot_of(self._box(agent, time), foot_share(agent.kind)) for time in (0, 0.1)]
        return (feet[1] - feet[0]) * 10

    def _actor(self, agent: Agent, rng: np.random.Generator) -> dict[str, Any]:
        """As a tracker would have measured it."""
        box, motion = self._box(agent), self._motion(agent) * rng.uniform(0.85, 1.15, 2)
        box = box + rng.normal(0, 0.02, 4) * np.tile(sides_of(box), 2)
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
            "exit": f"{exit_of(self.arms[id], self.turns[id])}_out",
        }

    def _program(self, kind: str) -> list[dict[str, Any]]:
        def record(id: str, mode: str, **others: object) -> dict[str, Any]:
            way = {"maneuver": self.turns[id], "route": self._route(id), "window": (0, HORIZON)}
            return {"actor": id, "mode": mode, "reach_exit": mode == "keep_moving", **way, **others}

        if kind not in WITH_A:
            return [record("B", "keep_moving"), record("C", "stationary")]
        order = [{"zone": "centre", "passes": "after", "actor": "A"}]
        yields = record("B", "slowing_or_stop", order=order)
        return [record("A", "keep_moving"), yields, record("C", "stationary")]

    def _intervention(self, kind: str) -> dict[str, Any] | None:
        if kind != "insertion":
            return {"type": "removal", "actor": "A"} if kind == "removal" else None
        heading = round(float(heading_of(self._motion(self.a) * extent_of(SIZE))))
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
        """Its files are ../topology.json, and the picture of its factual partner."""
        factual, rng = PARTNERS.get(kind, kind), np.random.default_rng([self._seed, 2])
        take = self.take(factual)
        is_shown = ~np.isnan(take.boxes(np.zeros(1))[:, 0, 0])
        agents = [own for own, shown in zip(take.agents, is_shown, strict=True) if shown]
        return Scenario.model_validate(
            {
                "id": f"{self.name}-{kind}",
                "site": self.junction.name,
                "illumination": "day",
                "topology": {"path": "../topology.json", "revision": "1"},
                "image": {"path": f"{factual}.png", "size": SIZE},
                "horizon": HORIZON,
                "actors": [self._actor(own, rng) for own in agents],
                "intervention": self._intervention(kind),
                "program": self._program(kind),
                "factual": f"{self.name}-{factual}" if kind in PARTNERS else None,
            }
        )
