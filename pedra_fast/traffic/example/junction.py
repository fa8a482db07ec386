"""A crossroads in metres, with right-hand traffic, and a camera above it."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import shapely

from ...kernels.arrays import NDArray
from ..records.topology import Topology

SIZE, LANE, STOP, REACH = (1280, 720), 3.5, 6.0, 150.0
ARMS = ("west", "south", "east", "north")
_TURNS = {"right_turn": 1, "straight": 2, "left_turn": 3}
_PICTURE = shapely.box(0, 0, 1, 1)


def turned(points: Any, arm: str) -> NDArray:
    """What is given for the west arm, on another."""
    spun = np.asarray(points, float) @ (1, 1j) * 1j ** ARMS.index(arm)
    return np.stack([spun.real, spun.imag], axis=-1)


def exit_of(arm: str, maneuver: str) -> str:
    return ARMS[(ARMS.index(arm) + _TURNS[maneuver]) % 4]


def path_of(arm: str, maneuver: str) -> NDArray:
    """From far away to far away."""
    start, side = (-REACH, -LANE / 2), {"left_turn": 1, "right_turn": -1}.get(maneuver)
    if side is None:
        return turned([start, (REACH, -LANE / 2)], arm)
    radius, angle = STOP + side * LANE / 2, np.linspace(0, np.pi / 2, 12)
    bend = np.c_[radius * np.sin(angle) - STOP, side * (STOP - radius * np.cos(angle))]
    return turned([start, *bend, (bend[-1, 0], side * REACH)], arm)


def strip(arm: str, near: float, far: float, right: float, left: float) -> NDArray:
    return turned([(-far, right), (-near, right), (-near, left), (-far, left)], arm)


class Junction:
    def __init__(self, seed: int) -> None:
        rng, self.name = np.random.default_rng([seed, 0]), f"junction-{seed}"
        bearing, away = np.radians(rng.uniform(15, 75) + 90 * rng.integers(4)), rng.uniform(36, 44)
        self.eye = np.array([away * np.cos(bearing), away * np.sin(bearing), rng.uniform(19, 30)])
        ahead = -self.eye / np.linalg.norm(self.eye)
        right = np.cross(ahead, (0, 0, 1)) / np.hypot(*ahead[:2])
        self._axes, self._focal = (
            np.array([right, np.cross(ahead, right), ahead]),
            rng.uniform(0.9, 1.05),
        )

    def seen(self, points: NDArray) -> NDArray:
        """From metres, with or without a height, to shares of the picture."""
        whole = np.concatenate(
            [points, np.zeros_like(points[..., : 3 - points.shape[-1]])], axis=-1
        )
        local = (whole - self.eye) @ self._axes.T
        flat = self._focal * local[..., :2] / local[..., 2:].clip(1)
        return np.asarray(flat * (1, SIZE[0] / SIZE[1]) + 0.5)

    def in_view(self, shape: Any) -> Any:
        """What is behind the camera is cut off first."""
        ahead = -self.eye[:2] / np.hypot(*self.eye[:2])
        front = shapely.Point(self.eye[:2] + ahead * 505).buffer(500)
        return shapely.transform(shape.intersection(front), self.seen).intersection(_PICTURE)

    def _drawn(self, shape: Any) -> Any:
        return shapely.get_coordinates(shape).round(4).clip(0, 1).tolist()

    def _region(self, id: str, corners: NDArray, within: Any = _PICTURE) -> dict[str, Any]:
        shape = self.in_view(shapely.Polygon(corners)).intersection(within).convex_hull
        return {"id": id, "polygon": self._drawn(shape)[:-1]}

    @cached_property
    def topology(self) -> Topology:
        sides = {"in": (-LANE, 0), "out": (0, LANE)}
        border = _PICTURE.difference(shapely.box(0.04, 0.07, 0.96, 0.93))
        connections = [
            {"lane": f"{arm}_in", "exit": f"{exit_of(arm, turn)}_out", "maneuver": turn}
            | {"path": self._drawn(self.in_view(shapely.LineString(path_of(arm, turn))))}
            for arm, turn in product(ARMS, _TURNS)
        ]
        lines = {arm: self.seen(strip(arm, STOP, STOP, -LANE, 0)[1:3]).round(4) for arm in ARMS}
        return Topology.model_validate(
            {
                "site": self.name,
                "size": SIZE,
                "credit": "Made up by pedra_fast.",
                "lanes": [
                    self._region(f"{arm}_{way}", strip(arm, STOP, REACH, *sides[way]))
                    for arm, way in product(ARMS, sides)
                ],
                "connections": connections,
                "conflict_zones": [self._region("centre", strip("west", -LANE, LANE, -LANE, LANE))],
                "stop_lines": [{"id": arm, "line": own.tolist()} for arm, own in lines.items()],
                "crosswalks": [
                    self._region(a, strip(a, LANE + 0.5, STOP - 0.5, -LANE, LANE)) for a in ARMS
                ],
                "entry_regions": [
                    self._region(a, strip(a, STOP, REACH, -LANE, 0), border) for a in ARMS
                ],
            }
        )
