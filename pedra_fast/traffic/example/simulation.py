"""A synthetic intersection in metres, with right-hand traffic, a pinhole camera, moving agents, and
the noisy boxes that a tracker would report."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import shapely

from ...data import Frames, Tracks
from ...kernels.arrays import NDArray
from ..records.topology import Topology
from ..site.geometry import box_sides, covered_fraction, vector_norm

SIZE, LANE, STOP, ARM_LENGTH = (1280, 720), 3.5, 6.0, 150.0
ARMS = ("west", "south", "east", "north")
_TURNS = {"right_turn": 1, "straight": 2, "left_turn": 3}
_IMAGE = shapely.box(0, 0, 1, 1)

HORIZON = 8.0
CAR_BODY, PEDESTRIAN_BODY = (4.4, 1.8, 1.5), (0.6, 0.6, 1.75)
_FALSE_BOX = np.array([0, 0, 0.05, 0.06])
_TIMES = np.linspace(0, HORIZON, 161)
_CORNERS = np.array([*product((-0.5, 0.5), (-0.5, 0.5), (0, 1))])


def rotate_to_arm(points: Any, arm: str) -> NDArray:
    """Rotates points that are given for the west arm onto another arm."""
    rotated = np.asarray(points, float) @ (1, 1j) * 1j ** ARMS.index(arm)
    return np.stack([rotated.real, rotated.imag], axis=-1)


def exit_arm(arm: str, maneuver: str) -> str:
    return ARMS[(ARMS.index(arm) + _TURNS[maneuver]) % 4]


def route_path(arm: str, maneuver: str) -> NDArray:
    """A maneuver's centre line, from the far end of its arm to the far end of its exit."""
    start, side = (-ARM_LENGTH, -LANE / 2), {"left_turn": 1, "right_turn": -1}.get(maneuver)
    if side is None:
        return rotate_to_arm([start, (ARM_LENGTH, -LANE / 2)], arm)
    radius, angle = STOP + side * LANE / 2, np.linspace(0, np.pi / 2, 12)
    bend = np.c_[radius * np.sin(angle) - STOP, side * (STOP - radius * np.cos(angle))]
    return rotate_to_arm([start, *bend, (bend[-1, 0], side * ARM_LENGTH)], arm)


def strip(arm: str, near: float, far: float, right: float, left: float) -> NDArray:
    """A rectangle along an arm, from `near` to `far` metres from the centre."""
    return rotate_to_arm([(-far, right), (-near, right), (-near, left), (-far, left)], arm)


class Junction:
    def __init__(self, seed: int) -> None:
        rng, self.name = np.random.default_rng([seed, 0]), f"junction-{seed}"
        bearing, away = np.radians(rng.uniform(15, 75) + 90 * rng.integers(4)), rng.uniform(36, 44)
        self.camera = np.array(
            [away * np.cos(bearing), away * np.sin(bearing), rng.uniform(19, 30)]
        )
        ahead = -self.camera / np.linalg.norm(self.camera)
        right = np.cross(ahead, (0, 0, 1)) / np.hypot(*ahead[:2])
        self._axes = np.array([right, np.cross(ahead, right), ahead])
        self._focal = rng.uniform(0.9, 1.05)

    def project(self, points: NDArray) -> NDArray:
        """From metres, with or without a height, to normalized image coordinates."""
        whole = np.concatenate(
            [points, np.zeros_like(points[..., : 3 - points.shape[-1]])], axis=-1
        )
        local = (whole - self.camera) @ self._axes.T
        flat = self._focal * local[..., :2] / local[..., 2:].clip(1)
        return np.asarray(flat * (1, SIZE[0] / SIZE[1]) + 0.5)

    def project_shape(self, shape: Any) -> Any:
        """Projects a ground shape, clipped to what is in front of the camera and in the image."""
        ahead = -self.camera[:2] / np.hypot(*self.camera[:2])
        front = shapely.Point(self.camera[:2] + ahead * 505).buffer(500)
        return shapely.transform(shape.intersection(front), self.project).intersection(_IMAGE)

    def _coordinates(self, shape: Any) -> Any:
        return shapely.get_coordinates(shape).round(4).clip(0, 1).tolist()

    def _region(self, id: str, corners: NDArray, within: Any = _IMAGE) -> dict[str, Any]:
        shape = self.project_shape(shapely.Polygon(corners)).intersection(within).convex_hull
        return {"id": id, "polygon": self._coordinates(shape)[:-1]}

    @cached_property
    def topology(self) -> Topology:
        sides = {"in": (-LANE, 0), "out": (0, LANE)}
        border = _IMAGE.difference(shapely.box(0.04, 0.07, 0.96, 0.93))
        connections = [
            {"lane": f"{arm}_in", "exit": f"{exit_arm(arm, turn)}_out", "maneuver": turn}
            | {
                "path": self._coordinates(
                    self.project_shape(shapely.LineString(route_path(arm, turn)))
                )
            }
            for arm, turn in product(ARMS, _TURNS)
        ]
        lines = {arm: self.project(strip(arm, STOP, STOP, -LANE, 0)[1:3]).round(4) for arm in ARMS}
        return Topology.model_validate(
            {
                "site": self.name,
                "size": SIZE,
                "credit": "Made up by pedra_fast.",
                "lanes": [
                    self._region(
                        f"{arm}_{direction}", strip(arm, STOP, ARM_LENGTH, *sides[direction])
                    )
                    for arm, direction in product(ARMS, sides)
                ],
                "connections": connections,
                "conflict_zones": [self._region("centre", strip("west", -LANE, LANE, -LANE, LANE))],
                "stop_lines": [{"id": arm, "line": line.tolist()} for arm, line in lines.items()],
                "crosswalks": [
                    self._region(a, strip(a, LANE + 0.5, STOP - 0.5, -LANE, LANE)) for a in ARMS
                ],
                "entry_regions": [
                    self._region(a, strip(a, STOP, ARM_LENGTH, -LANE, 0), border) for a in ARMS
                ],
            }
        )


@dataclass(frozen=True, kw_only=True)
class Agent:
    id: str
    path: NDArray
    start: float = 0  # metres along it
    speeds: tuple[tuple[float, float], ...] = ((0, 0),)  # (time, speed) knots
    body: tuple[float, float, float] = CAR_BODY
    colour: str = "grey"
    during: tuple[float, float] = (0, np.inf)

    @classmethod
    def heading(cls, id: str, position: NDArray, angle: float, **others: object) -> Self:
        path = position + np.outer([0, ARM_LENGTH], [np.cos(angle), np.sin(angle)])
        return replace(cls(id=id, path=path), **others)  # type: ignore[arg-type]

    @property
    def kind(self) -> str:
        return "PED" if self.body == PEDESTRIAN_BODY else "HDV"

    def position(self, time: NDArray, ahead: float = 0) -> NDArray:
        speed = np.interp(_TIMES, *np.transpose(self.speeds))
        distance = np.interp(time, _TIMES, (speed.cumsum() - speed / 2 - speed[0] / 2) * _TIMES[1])
        lengths = np.r_[0, vector_norm(np.diff(self.path, axis=0)).cumsum()]
        return np.stack(
            [np.interp(self.start + distance + ahead, lengths, axis) for axis in self.path.T], -1
        )

    def corners(self, time: NDArray) -> NDArray:
        """[F, 8, 3]: the corners of its cuboid, and NaN while it is absent."""
        along = (self.position(time, 0.5) - self.position(time, -0.5)) @ (1, 1j)
        local = _CORNERS * self.body
        flat = (self.position(time) @ (1, 1j))[:, None] + np.outer(
            along / np.abs(along), local[:, :2] @ (1, 1j)
        )
        corners = np.stack(
            [flat.real, flat.imag, np.broadcast_to(local[:, 2], flat.shape)], axis=-1
        )
        corners[(time < self.during[0]) | (time > self.during[1])] = np.nan
        return corners


@dataclass(frozen=True)
class Rollout:
    """All that one output shows."""

    junction: Junction
    agents: tuple[Agent, ...]
    drift: tuple[float, float, float] = (0, 0, 0)  # by the end: x, y and zoom

    def apply_drift(self, normalized: NDArray, time: NDArray) -> NDArray:
        """`normalized` is [F, N, 2]."""
        part = np.reshape(time, (-1, 1, 1)) / HORIZON
        return np.asarray(
            (normalized - 0.5) * (1 + part * self.drift[2]) + 0.5 + part * self.drift[:2]
        )

    def boxes(self, time: NDArray) -> NDArray:
        """[agents, F, 4], normalized. NaN for an agent that is occluded or out of view."""
        projected = np.array(
            [self.apply_drift(self.junction.project(a.corners(time)), time) for a in self.agents]
        )
        whole = np.concatenate([projected.min(axis=2), projected.max(axis=2)], axis=-1)
        is_visible = covered_fraction(whole, np.array([0, 0, 1, 1])) > 0.35
        is_nearer = whole[None, :, :, 3] > whole[:, None, :, 3]
        is_visible &= ~(is_nearer & (covered_fraction(whole[:, None], whole[None]) > 0.6)).any(
            axis=1
        )
        return np.where(is_visible[..., None], whole.clip(0, 1), np.nan)

    def tracks(self, rng: np.random.Generator, fps: float = 10, noise: float = 0.04) -> Tracks:
        """Noisy tracks: box jitter with a standard deviation of `noise` times the box's side, 5%
        missed detections, a quarter of the tracks broken, and two short false positives."""
        time = np.arange(round(HORIZON * fps)) / fps
        boxes = self.boxes(time)
        false = np.full((2, len(time), 4), np.nan)
        for false_track, first in zip(false, rng.integers(len(time), size=2), strict=True):
            false_track[first : first + round(fps / 2)] = (
                np.tile(rng.uniform(0.1, 0.8, 2), 2) + _FALSE_BOX
            )
        boxes = np.concatenate([boxes, false])
        correlated = np.repeat(rng.normal(size=(len(boxes), len(time) // 5 + 1, 4)), 5, axis=1)
        jitter = (correlated[:, : len(time)] + rng.normal(size=boxes.shape)) / np.sqrt(2)
        boxes = (boxes + noise * jitter * np.tile(box_sides(boxes), 2)).clip(0, 1)
        ids = np.repeat(np.arange(1, len(boxes) + 1)[:, None], len(time), axis=1)
        is_kept = (box_sides(boxes) > 0.002).all(axis=-1) & (rng.random(ids.shape) > 0.05)
        for broken in np.flatnonzero(rng.random(len(boxes)) < 0.25):
            lost = rng.uniform(0.5, HORIZON - 1)
            ids[broken, time > lost] += 100
            is_kept[broken] &= (time < lost) | (time > lost + rng.uniform(0.1, 0.6))
        pixels, (track, frame) = (boxes[is_kept] * np.tile(SIZE, 2)).round(1), np.nonzero(is_kept)
        is_walker = np.array([agent.kind == "PED" for agent in self.agents] + [False] * 2)
        return Tracks(
            frame=frame + 1,
            id=ids[is_kept],
            box=np.c_[pixels[:, :2], box_sides(pixels)].round(1),
            frames=Frames(number=np.arange(len(time)) + 1, time=time),
            size=SIZE,
            label=is_walker[track] * 1,
            classes=("car", "person"),
        )
