"""Puts foot points on the ground through a given homography."""

from dataclasses import replace

import numpy as np

from ..data import Camera, Notice, Scene, Tracks
from ..errors import InputError
from ..kernels.arrays import Host
from ..settings import GeometrySettings
from .feet import hidden_feet
from .placement import Placement, placement_of

_MEND = "check --homography-axes, and that the homography gives metres"


def _project(tracks: Tracks, camera: Camera) -> tuple[Host, Host, Host]:
    """Each foot's position, its homogeneous weight, and the metres that one pixel spans there."""
    h = camera.homography
    if len(h) not in (1, len(tracks.frames)):
        raise InputError(
            f"the camera has {len(h)} homographies for {len(tracks.frames)} analysed frames; "
            "give one, or one for each"
        )
    h = h[tracks._frame_index] if len(h) > 1 else h
    foot = tracks.foot
    mapped = h[:, :, 0] * foot[:, :1] + h[:, :, 1] * foot[:, 1:] + h[:, :, 2]
    with np.errstate(all="ignore"):
        xy = mapped[:, :2] / mapped[:, 2:]
        slopes = h[:, :2, :2] - xy[:, :, None] * h[:, 2:, :2]
        step = np.linalg.norm(slopes, axis=1).max(axis=1) / np.abs(mapped[:, 2])
    return xy, mapped[:, 2], step


def _following(camera: Camera, scene: Scene) -> tuple[Camera, list[Notice]]:
    """One homography is that of the first frame. It can follow a camera that turns or zooms."""
    first, *others = scene.stretches
    if others or first.motion in ("travelling", "unsteady"):
        message = (
            "the view changes in a way that one homography cannot follow; if the camera does "
            "travel or cut, that is counted as walking, so leave out --homography"
        )
        return camera, [Notice("homography_outdated", message)]
    if first.motion != "rotating":
        return camera, []
    to_first = np.linalg.inv(first.to_rays[0]) @ first.to_rays
    return Camera(homography=camera.homography @ to_first), []


def place_by_homography(
    tracks: Tracks, camera: Camera, settings: GeometrySettings, scene: Scene | None = None
) -> Placement:
    notices: list[Notice] = []
    if scene and len(camera.homography) == 1:
        camera, notices = _following(camera, scene)
    xy, weight, step = _project(tracks, camera)
    # A homography may have either sign, but most feet are on the ground.
    near = (np.sign(np.median(weight)) * weight > 0) & (step <= settings.max_ground_step)
    left_out = {"feet_hidden": hidden_feet(tracks, settings), "too_far": ~near}
    placement = placement_of(tracks, xy, left_out, settings, _MEND)
    return replace(placement, camera=camera, notices=placement.notices + notices)
