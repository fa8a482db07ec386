"""The baseline generator: it slides cut-outs along the program's routes, and all others straight
on. It uses only the groups of conditions that its variant has."""

from collections.abc import Container, Iterator

import numpy as np

from ...kernels.arrays import NDArray
from ..cast import Cast, Role
from .cutouts import Cutout, without
from .rules import arrival, speed_of

FPS = 10
# In seconds: between two who pass a zone, and the length of a pause with no one to wait for.
_HEADWAY, _PAUSE = 1.5, 1.2


def _travel(cast: Cast, role: Role, time: NDArray, pace: float) -> NDArray:
    """How far along its route it has come. One who gives way stops short of the zone."""
    program = role.program
    assert program and role.route
    way, speed = cast.way_of(role.route), speed_of(role) * pace
    start = program.window[0] if program.mode == "start_moving" else 0
    orders = [own for own in cast.orders if own.second == role.id and own.zone in way.zones]
    stop = min((arrival(role, way, own.zone) - 0.5 for own in orders), default=program.window[0])
    go = stop + _PAUSE * (program.mode == "slowing_or_stop")
    for order in orders:
        if (other := cast.roles[order.first]).route:
            go = max(go, arrival(other, cast.way_of(other.route), order.zone) + _HEADWAY)
    moving = np.maximum(time - start, 0) - np.clip(
        time - max(stop, start), 0, max(go - max(stop, start), 0)
    )
    return np.asarray(speed * moving * (program.mode != "stationary"))


def _shifts(cast: Cast, role: Role, time: NDArray, groups: Container[str], pace: float) -> NDArray:
    if "program" not in groups or not role.program or not role.route:
        velocity = role.velocity if cast.is_moving(role) else None
        return np.outer(time, np.zeros(2) if velocity is None else velocity)
    way = cast.way_of(role.route)
    places = way.place_of(role.foot) + _travel(cast, role, time, pace)
    onward = np.diff(way.points[-2:], axis=0) / np.hypot(*np.diff(way.points[-2:], axis=0)[0])
    points = way.at(places) + np.maximum(places - way.length, 0)[:, None] * onward
    return np.asarray(points - points[0])


def _growth(cast: Cast, role: Role) -> float:
    """Of its size, for each step down the picture, as others of its class show it."""
    alike = [own for own in cast.roles.values() if own.kind == role.kind]
    down = [own.foot[1] for own in alike]
    if len(alike) < 3 or np.ptp(down) < 0.05:
        return 0
    return max(float(np.polyfit(down, [own.size for own in alike], 1)[0]), 0) / role.size


def frames_of(cast: Cast, first: NDArray, groups: Container[str], seed: int) -> Iterator[NDArray]:
    time, rng = np.arange(round(cast.scenario.horizon * FPS) + 1) / FPS, np.random.default_rng(seed)
    absent = cast.target if ("anchor" in groups) == bool(cast.removal) else None
    paths = {}
    for role in (own for own in cast.roles.values() if own.id != absent):
        if (shifts := _shifts(cast, role, time, groups, rng.uniform(0.95, 1.1))).any():
            foot = np.tile(role.foot, 2)
            scale = (1 + _growth(cast, role) * shifts[:, 1:]).clip(0.3, 3)
            paths[role.id] = foot + np.tile(shifts, 2) + scale * (role.box - foot)
    empty = without(first, [own[0] for own in paths.values()])
    cutouts = {id: Cutout.of(first, empty, own[0]) for id, own in paths.items()}
    for frame in range(len(time)):
        image = empty.copy()
        for id in sorted(paths, key=lambda own: paths[own][frame, 3]):
            cutouts[id].paste(image, paths[id][frame])
        yield image
