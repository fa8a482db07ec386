"""Made-up road users, and their boxes as a camera and a tracker would give them."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from ...data import Frames, Tracks
from ...kernels.arrays import NDArray
from ..plane import covered_share, length_of, sides_of
from .junction import REACH, SIZE, Junction

HORIZON = 8.0
CAR, WALKER = (4.4, 1.8, 1.5), (0.6, 0.6, 1.75)
_FALSE = np.array([0, 0, 0.05, 0.06])
_CLOCK = np.linspace(0, HORIZON, 161)
_CORNERS = np.array([*product((-0.5, 0.5), (-0.5, 0.5), (0, 1))])


@dataclass(frozen=True, kw_only=True)
class Agent:
    id: str
    path: NDArray
    start: float = 0  # metres along it
    speeds: tuple[tuple[float, float], ...] = ((0, 0),)  # at times
    body: tuple[float, float, float] = CAR
    colour: str = "grey"
    during: tuple[float, float] = (0, np.inf)

    @classmethod
    def heading(cls, id: str, place: NDArray, angle: float, **others: object) -> Self:
        path = place + np.outer([0, REACH], [np.cos(angle), np.sin(angle)])
        return replace(cls(id=id, path=path), **others)  # type: ignore[arg-type]

    @property
    def kind(self) -> str:
        return "PED" if self.body == WALKER else "HDV"

    def at(self, time: NDArray, ahead: float = 0) -> NDArray:
        speed = np.interp(_CLOCK, *np.transpose(self.speeds))
        way = np.interp(time, _CLOCK, (speed.cumsum() - speed / 2 - speed[0] / 2) * _CLOCK[1])
        lengths = np.r_[0, length_of(np.diff(self.path, axis=0)).cumsum()]
        return np.stack(
            [np.interp(self.start + way + ahead, lengths, own) for own in self.path.T], -1
        )

    def corners(self, time: NDArray) -> NDArray:
        """[F, 8, 3], and NaN while it is not there."""
        along = (self.at(time, 0.5) - self.at(time, -0.5)) @ (1, 1j)
        local = _CORNERS * self.body
        flat = (self.at(time) @ (1, 1j))[:, None] + np.outer(
            along / np.abs(along), local[:, :2] @ (1, 1j)
        )
        corners = np.stack(
            [flat.real, flat.imag, np.broadcast_to(local[:, 2], flat.shape)], axis=-1
        )
        corners[(time < self.during[0]) | (time > self.during[1])] = np.nan
        return corners


@dataclass(frozen=True)
class Take:
    """All that one output shows."""

    junction: Junction
    agents: tuple[Agent, ...]
    drift: tuple[float, float, float] = (0, 0, 0)  # by the end: across, down and in zoom

    def drifted(self, shares: NDArray, time: NDArray) -> NDArray:
        """`shares` is [F, N, 2]."""
        part = np.reshape(time, (-1, 1, 1)) / HORIZON
        return np.asarray((shares - 0.5) * (1 + part * self.drift[2]) + 0.5 + part * self.drift[:2])

    def boxes(self, time: NDArray) -> NDArray:
        """[agents, F, 4], in shares of the picture. NaN for one who is hidden or out of view."""
        seen = np.array(
            [self.drifted(self.junction.seen(a.corners(time)), time) for a in self.agents]
        )
        whole = np.concatenate([seen.min(axis=2), seen.max(axis=2)], axis=-1)
        is_shown = covered_share(whole, np.array([0, 0, 1, 1])) > 0.35
        is_nearer = whole[None, :, :, 3] > whole[:, None, :, 3]
        is_shown &= ~(is_nearer & (covered_share(whole[:, None], whole[None]) > 0.6)).any(axis=1)
        return np.where(is_shown[..., None], whole.clip(0, 1), np.nan)

    def tracks(self, rng: np.random.Generator, fps: float = 10, noise: float = 0.04) -> Tracks:
        """Each side of a box wavers by `noise` of it. A twentieth of the boxes are missed, a
        quarter of the tracks break, and there are two short false ones."""
        time = np.arange(round(HORIZON * fps)) / fps
        boxes = self.boxes(time)
        false = np.full((2, len(time), 4), np.nan)
        for own, first in zip(false, rng.integers(len(time), size=2), strict=True):
            own[first : first + round(fps / 2)] = np.tile(rng.uniform(0.1, 0.8, 2), 2) + _FALSE
        boxes = np.concatenate([boxes, false])
        slow = np.repeat(rng.normal(size=(len(boxes), len(time) // 5 + 1, 4)), 5, axis=1)
        wobble = (slow[:, : len(time)] + rng.normal(size=boxes.shape)) / np.sqrt(2)
        boxes = (boxes + noise * wobble * np.tile(sides_of(boxes), 2)).clip(0, 1)
        ids = np.repeat(np.arange(1, len(boxes) + 1)[:, None], len(time), axis=1)
        is_kept = (sides_of(boxes) > 0.002).all(axis=-1) & (rng.random(ids.shape) > 0.05)
        for broken in np.flatnonzero(rng.random(len(boxes)) < 0.25):
            lost = rng.uniform(0.5, HORIZON - 1)
            ids[broken, time > lost] += 100
            is_kept[broken] &= (time < lost) | (time > lost + rng.uniform(0.1, 0.6))
        pixels, (track, frame) = (boxes[is_kept] * np.tile(SIZE, 2)).round(1), np.nonzero(is_kept)
        is_walker = np.array([own.kind == "PED" for own in self.agents] + [False] * 2)
        return Tracks(
            frame=frame + 1,
            id=ids[is_kept],
            box=np.c_[pixels[:, :2], sides_of(pixels)].round(1),
            frames=Frames(number=np.arange(len(time)) + 1, time=time),
            size=SIZE,
            label=is_walker[track] * 1,
            classes=("car", "person"),
        )
