"""The rule-based reasoner: everyone goes on as they are, and who comes first goes first."""

from itertools import combinations
from typing import Any

import numpy as np

from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..behavior.labels import Motion
from ..cast import Cast, Role
from ..records.behavior import FUTURE, HISTORY, RATE, Behavior
from ..records.scenario import ActorProgram
from ..site import Way

# Who comes to a zone within so many seconds of another gives way.
_HEADWAY = 2.0
# In sizes a second, for an actor whose speed is not known.
USUAL_SPEED = 1.2


def labels_by_rule(kind: str, history: NDArray) -> list[Behavior]:
    """The samples' own rules, on a future in which the last second's motion goes on."""
    steps = np.diff(history[-RATE - 1 :], axis=0).mean(axis=0)
    future = history[-1] + np.outer(np.arange(1, FUTURE + 1), np.tile(steps[:2] + steps[2:], 2) / 2)
    motion = Motion(np.arange(HISTORY + FUTURE), np.r_[history, future], kind, TrafficSettings())
    return [*motion.longitudinal(HISTORY - 1)[0], motion.trend(None)]


def speed_of(role: Role) -> float:
    """In the picture's widths a second."""
    return role.size * (role.speed or USUAL_SPEED)


def arrival(role: Role, way: Way, zone: str) -> float:
    return max(way.zones[zone][0] - float(way.place_of(role.foot)), 0) / speed_of(role)


def program_by_rule(cast: Cast) -> list[dict[str, Any]]:
    """For those who can reach a conflict zone. A record that the scenario gives is kept."""
    records: dict[str, dict[str, Any]] = {}
    ways: dict[str, Way] = {}
    for id, role in cast.roles.items():
        if role.program or (cast.zones_ahead[id] and id != cast.target):
            way = min(cast.ways_of(role), key=lambda own: own.maneuver != "straight")
            is_standing = cast.is_moving(role) is False
            record = role.program or ActorProgram.model_validate(
                {"actor": id, "maneuver": way.maneuver, "window": (0, cast.scenario.horizon)}
                | {"route": way.route}
                | {"mode": "stationary" if is_standing else "keep_moving"}
            )
            if cast.is_on(role, way):
                records[id] = record.model_dump(mode="json") | {"order": []}
                ways |= {} if is_standing else {id: way}
    for pair in combinations(ways, 2):
        zones = (z for z in cast.shared_zones(*pair) if all(z in ways[id].zones for id in pair))
        if zone := next(zones, None):
            (early, first), (late, second) = sorted(
                (arrival(cast.roles[id], ways[id], zone), id) for id in pair
            )
            records[second]["order"].append({"zone": zone, "passes": "after", "actor": first})
            if late - early < _HEADWAY and records[second]["mode"] == "keep_moving":
                records[second] |= {"mode": "slowing_or_stop", "reach_exit": False}
    return [*records.values()]
