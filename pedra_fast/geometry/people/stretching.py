"""The `people` method for a picture that was stretched, so that its pixels are not square."""

from dataclasses import replace

import numpy as np

from ...data import Camera, CameraMotion, CameraSegment, Tracks
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from ..placement import Placement
from .placing import place_by_people


def _widened(stretch: CameraSegment, scale: NDArray) -> CameraSegment:
    """Exact for a camera that stands or travels, and to first order for one that turns."""
    return replace(
        stretch,
        to_rays=scale[:, None] * stretch.to_rays / scale,
        centres=stretch.centres * scale,
        lines=stretch.lines * scale,
        points=stretch.points * np.r_[scale, scale, 1, 1],
    )


def place_stretched(
    tracks: Tracks, widening: float, settings: GeometrySettings, scene: CameraMotion
) -> Placement:
    """`widening` is the factor on x that makes the pixels square."""
    assert tracks.size is not None
    size = round(tracks.size[0] * widening), tracks.size[1]
    scale = np.array([size[0] / tracks.size[0], 1, 1])
    square = tracks._rebuilt(box=tracks.box * np.tile(scale[:2], 2), size=size)
    stretches = tuple(_widened(stretch, scale) for stretch in scene.segments)
    placement = place_by_people(
        square, settings, CameraMotion(cuts=scene.cuts, solve=lambda: stretches)
    )
    found = placement.camera
    assert found and found.intrinsics is not None
    camera = Camera(
        homography=found.homography * scale,
        intrinsics=found.intrinsics / scale[:, None],
        extrinsics=found.extrinsics,
    )
    return replace(placement, camera=camera)
