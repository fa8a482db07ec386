"""What a video's background says about its camera, before the people give it a scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ..kernels.arrays import NDArray

# "unseen": too little background to tell. "unsteady": no camera model explains the optical flow.
MotionType: TypeAlias = Literal["static", "rotating", "travelling", "unseen", "unsteady"]


@dataclass(frozen=True, kw_only=True)
class CameraSegment:
    """Consecutive frames whose cameras are known relative to each other, up to scale.

    Rays are in the axes of one reference view, assuming the focal length `focal`. For k times that
    focal length, the same cameras fit with every z multiplied by k.
    """

    first: int  # an index into the analysed frames
    motion: MotionType
    to_rays: NDArray  # [S, 3, 3], from (x, y, 1) in box coordinates
    centres: NDArray  # [S, 3]
    focal: float  # pixels
    log_focal_std: float | None  # None unless the camera's motion constrains the focal length
    lines: NDArray  # [L, 2, 3]: the rays to both ends of each straight edge
    # [P, 8], for a travelling camera: the camera centre at each keypoint's first observation (3),
    # its ray (3), its inverse depth along that ray, and that value's standard deviation.
    points: NDArray
    reprojection_error: float  # a typical keypoint's drift in a second, in pixels at a size of 640

    def __post_init__(self) -> None:
        # Use the layout that a file gives, so that a stored clip sums to the same bits.
        for name in ("to_rays", "centres", "lines", "points"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float64))
        object.__setattr__(self, "reprojection_error", float(self.reprojection_error))

    @property
    def end(self) -> int:
        return self.first + len(self.to_rays)


@dataclass(frozen=True, kw_only=True)
class CameraMotion:
    """The cuts and camera poses that a video's background reveals, without metric scale."""

    cuts: NDArray  # the indices of the analysed frames that follow a cut
    solve: Callable[[], tuple[CameraSegment, ...]]  # deferred, so that a GPU does not wait for it

    @cached_property
    def segments(self) -> tuple[CameraSegment, ...]:
        """Within a shot, each segment starts with the last frame of the one before."""
        return self.solve()
