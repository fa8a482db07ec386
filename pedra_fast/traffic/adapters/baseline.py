"""Baselines that need no key and no weights. They read a request's records, not its prompt.

The reasoner assumes constant velocity, and first come, first served in each conflict zone.
"""

import io
import json
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..behavior.labels import TrackMotion
from ..records.behavior import FUTURE, HISTORY, RATE, Behavior
from ..records.experiment import Model
from ..records.scenario import ActorProgram, Scenario
from ..records.topology import Topology
from ..scenario.actors import SceneActor, TrafficScene
from ..scenario.drawing import decode_png, encode_png
from ..site.topology import Movement, Site
from .interfaces import ModelRequest

# In seconds: an actor that reaches a zone this soon after another gives way.
_HEADWAY = 2.0
# In sizes a second, for an actor whose speed is not known.
DEFAULT_SPEED = 1.2


def labels_by_rule(kind: str, history: NDArray) -> list[Behavior]:
    """Labels a constant-velocity extrapolation of the last second, by the samples' rules."""
    steps = np.diff(history[-RATE - 1 :], axis=0).mean(axis=0)
    future = history[-1] + np.outer(np.arange(1, FUTURE + 1), np.tile(steps[:2] + steps[2:], 2) / 2)
    motion = TrackMotion(
        np.arange(HISTORY + FUTURE), np.r_[history, future], kind, TrafficSettings()
    )
    return [*motion.longitudinal(HISTORY - 1)[0], motion.trend(None)]


def image_speed(actor: SceneActor) -> float:
    """In image widths a second."""
    return actor.size * (actor.speed or DEFAULT_SPEED)


def arrival_time(actor: SceneActor, movement: Movement, zone: str) -> float:
    """In seconds: when the actor reaches a conflict zone at constant speed."""
    return max(movement.zones[zone][0] - float(movement.arc_length(actor.foot)), 0) / image_speed(
        actor
    )


def program_by_rule(scene: TrafficScene) -> list[dict[str, Any]]:
    """A record for each actor that can reach a conflict zone. The scenario's records are kept."""
    records: dict[str, dict[str, Any]] = {}
    movements: dict[str, Movement] = {}
    for id, actor in scene.actors.items():
        if actor.program or (scene.zones_ahead[id] and id != scene.target):
            movement = min(
                scene.movements_of(actor), key=lambda candidate: candidate.maneuver != "straight"
            )
            is_standing = scene.is_moving(actor) is False
            record = actor.program or ActorProgram.model_validate(
                {"actor": id, "maneuver": movement.maneuver, "window": (0, scene.scenario.horizon)}
                | {"route": movement.route}
                | {"mode": "stationary" if is_standing else "keep_moving"}
            )
            if scene.is_on(actor, movement):
                records[id] = record.model_dump(mode="json") | {"order": []}
                movements |= {} if is_standing else {id: movement}
    for pair in combinations(movements, 2):
        zones = (
            z for z in scene.shared_zones(*pair) if all(z in movements[id].zones for id in pair)
        )
        if zone := next(zones, None):
            (early, first), (late, second) = sorted(
                (arrival_time(scene.actors[id], movements[id], zone), id) for id in pair
            )
            records[second]["order"].append({"zone": zone, "passes": "after", "actor": first})
            if late - early < _HEADWAY and records[second]["mode"] == "keep_moving":
                records[second] |= {"mode": "slowing_or_stop", "reach_exit": False}
    return [*records.values()]


def _scene(request: ModelRequest) -> TrafficScene:
    scenario, topology = (request.data[name] for name in ("scenario", "topology"))
    site = Site(Topology.model_validate(topology))
    return TrafficScene(Scenario.model_validate(scenario), site, TrafficSettings(), Path())


class Baseline:
    takes_seed = True

    def __init__(self, _: Model) -> None:
        pass

    def answer(self, request: ModelRequest) -> str:
        if sample := request.data.get("sample"):
            return json.dumps(
                {"labels": labels_by_rule(sample["class"], np.array(sample["history"]))}
            )
        return json.dumps({"program": program_by_rule(_scene(request))})

    def edit(self, request: ModelRequest) -> bytes:
        from .compositing import edit_image

        return encode_png(edit_image(_scene(request), decode_png(request.image)))

    def submit(self, request: ModelRequest) -> bytes:
        from ...io.encoding import write_video
        from .compositing import FPS, generate_frames

        frames = generate_frames(
            _scene(request),
            decode_png(request.image),
            request.data["conditions"]["groups"],
            request.seed,
        )
        write_video(file := io.BytesIO(), frames, FPS, request.size)
        return file.getvalue()
