"""What generators do wrong, planted in a scene."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ..plane import length_of
from .agents import Agent, Take
from .junction import ARMS, REACH, path_of
from .scenes import KINDS, WITH_A, Scene, giving_way

Rng = np.random.Generator


def _changed(take: Take, id: str, **fields: Any) -> Take:
    agents = (replace(own, **fields) if own.id == id else own for own in take.agents)
    return replace(take, agents=tuple(agents))


def _is_clear(agent: Agent, others: tuple[Agent, ...], time: NDArray) -> bool:
    return all(length_of(agent.at(time) - own.at(time)).min() > 3 for own in others)


def _bystander(take: Take, rng: Rng, letters: str) -> Agent:
    """One that is in plain view all the time."""
    boxes = take.boxes(np.linspace(0, 8, 9))
    is_clear = np.abs(boxes - 0.5).max(axis=(1, 2)) < 0.48
    fitting = [
        own
        for own, clear in zip(take.agents, is_clear, strict=True)
        if clear and own.id[0] in letters
    ]
    return (
        fitting[rng.integers(len(fitting))]
        if fitting
        else next(a for a in take.agents if a.id == "P1")
    )


def _wrong_exit(scene: Scene, take: Take, rng: Rng) -> Take:
    id = take.agents[0].id
    turns = [own for own in ("straight", "left_turn", "right_turn") if own != scene.turns[id]]
    return _changed(take, id, path=path_of(scene.arms[id], str(rng.choice(turns))))


def _reversed_order(scene: Scene, take: Take, _: Rng) -> Take:
    take = _changed(take, "A", speeds=giving_way(scene.a, scene.b).speeds)
    return _changed(take, "B", speeds=scene.b.speeds)


def _returns(scene: Scene, take: Take, rng: Rng) -> Take:
    """Where it was, or where it would be by then."""
    when = rng.uniform(1, 3.5)
    start = scene.a.start - rng.integers(2) * when * scene.a.speeds[0][1]
    return replace(
        take, agents=(*take.agents, replace(scene.a, start=start, during=(when, np.inf)))
    )


def _wrong_scale(scene: Scene, take: Take, rng: Rng) -> Take:
    factor = rng.uniform(1.55, 2.2) ** rng.choice([-1, 1])
    return _changed(take, "A", body=tuple(np.multiply(scene.a.body, factor)))


def _wrong_heading(scene: Scene, take: Take, rng: Rng) -> Take:
    """It goes the way that it faces, where that hits nobody, which would be a second fault."""
    time = np.linspace(0, 8, 41)
    for angle in np.radians(rng.uniform(70, 290, 100)):
        path = Agent.heading("A", scene.a.at(time)[0], angle).path
        if _is_clear(replace(scene.a, path=path, start=0), take.agents[1:], time):
            break
    return _changed(take, "A", path=path, start=0)


def _bystander_moves(_: Scene, take: Take, rng: Rng) -> Take:
    when, speed = rng.uniform(0.5, 4), rng.uniform(1.5, 3)
    speeds = ((when, 0), (when + 0.7, speed), (when + 2.3, speed), (when + 3, 0))
    return _changed(take, _bystander(take, rng, "P").id, speeds=speeds)


def _bystander_vanishes(_: Scene, take: Take, rng: Rng) -> Take:
    return _changed(take, _bystander(take, rng, "PW").id, during=(0, rng.uniform(0.5, 6)))


def _extra_vehicle(_: Scene, take: Take, rng: Rng) -> Take:
    """It appears on the road, in plain view, and drives away or stands."""
    for _try in range(100):
        when, speed = rng.uniform(0.5, 5.5), rng.choice([0, 2.5])
        start, path = (
            REACH + rng.uniform(9, 15) - when * speed,
            path_of(rng.choice(ARMS), "straight"),
        )
        extra = Agent(id="X", path=path, start=start, speeds=((0, speed),), during=(when, np.inf))
        planted, time = (
            replace(take, agents=(*take.agents, replace(extra, colour="cyan"))),
            np.array([when]),
        )
        is_clear = _is_clear(extra, take.agents, np.linspace(when, 8, 20))
        if is_clear and (np.abs(planted.boxes(time)[-1] - 0.5) < 0.42).all():
            break
    return planted


def _camera_drift(_: Scene, take: Take, rng: Rng) -> Take:
    angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(0.03, 0.08)
    drift = reach * np.cos(angle), reach * np.sin(angle) * 16 / 9, rng.uniform(-0.03, 0.03)
    return replace(take, drift=drift)


class Fault(NamedTuple):
    plant: Callable[[Scene, Take, Rng], Take]
    kinds: tuple[str, ...]  # of scenario that it can be planted in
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


def planted(scene: Scene, kind: str, faults: list[str], rng: Rng) -> Take:
    take = scene.take(kind)
    for name in faults:
        take = FAULTS[name].plant(scene, take, rng)
    return take
