"""What a video's background says about its camera, before the people give it a scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ..kernels.arrays import NDArray

# "unseen": there is too little background to tell. "unsteady": no camera explains its motion.
Motion: TypeAlias = Literal["static", "rotating", "travelling", "unseen", "unsteady"]


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """A run of frames whose cameras are known relative to each other.

    Directions are in the axes of one typical view, as if its focal length were `focal`. Under k
    times that, the same cameras fit with every z multiplied by k. Lengths are in an unknown unit.
    """

    first: int  # an index into the analysed frames
    motion: Motion
    to_rays: NDArray  # [S, 3, 3], from (x, y, 1) in box coordinates
    centres: NDArray  # [S, 3]
    focal: float  # pixels
    focal_spread: float | None  # of its logarithm, where the camera's motion shows it
    lines: NDArray  # [L, 2, 3]: the rays to both ends of each straight edge
    # [P, 8], for a travelling camera: where each corner was first seen from, its ray, the
    # reciprocal of its distance along that ray, and the spread of that reciprocal.
    points: NDArray
    misfit: float  # how far the typical corner strays from its camera in a second, in 640ths

    def __post_init__(self) -> None:
        # As they come from a file, so that a stored clip gives the same sums to the last bit.
        for name in ("to_rays", "centres", "lines", "points"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float64))
        object.__setattr__(self, "misfit", float(self.misfit))

    @property
    def end(self) -> int:
        return self.first + len(self.to_rays)


@dataclass(frozen=True, kw_only=True)
class Scene:
    cuts: NDArray  # the indices of the analysed frames that follow a cut
    solve: Callable[[], tuple[Stretch, ...]]  # put off, since a GPU would wait for it

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        """Within a shot, each starts with the last frame of the one before."""
        return self.solve()
