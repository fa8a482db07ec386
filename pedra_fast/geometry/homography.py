"""Puts foot points on the ground through a given homography."""

from dataclasses import replace

import numpy as np

from ..data import Camera, CameraMotion, Tracks
from ..errors import InputError, UnmeasurableError
from ..io.homography import to_xy_axes
from ..kernels.arrays import NDArray
from ..settings import GeometrySettings
from .feet import hidden_feet
from .people import place_by_people
from .placement import Placement, placement_of

_FIX = "check --homography-axes, and that the homography gives metres"
# In metres, for the median box's height at the scale of the ground beneath it. From above, a box is
# hardly a stature, so the first range only rules out. The second tells which reading is right.
_POSSIBLE_STATURE, _USUAL_STATURE = (0.25, 5.0), (1.0, 2.6)
# Under a camera whose pitch has a smaller sine, a box is this near to a person's stature.
_OBLIQUE, _OBLIQUE_STATURE = 0.8, (0.9, 3.1)
# Another reading is right if the boxes then agree this many times better on a stature.
_CLEARLY = 2.5
_READINGS = {
    "for (row, column); pass --homography-axes rc, or leave that out": "rc",
    "transposed; pass --homography-axes transposed": "transposed",
}


def _project(tracks: Tracks, camera: Camera) -> tuple[NDArray, NDArray, NDArray]:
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


def _statures(tracks: Tracks, h: NDArray) -> tuple[float, float, bool]:
    """The median of the boxes' heights in metres, the median deviation of their logarithms, and
    whether the ground is seen obliquely."""
    rows = slice(None, None, len(tracks) // 200 + 1)
    h, box = h[tracks._frame_index[rows]] if len(h) > 1 else h, tracks.box[rows]
    foot = box[:, :2] + box[:, 2:] * (0.5, 1)
    mapped = h[:, :, 0] * foot[:, :1] + h[:, :, 1] * foot[:, 1:] + h[:, :, 2]
    with np.errstate(all="ignore"):
        xy = mapped[:, :2, None] / mapped[:, 2:, None]
        jacobian = (h[:, :2, :2] - xy * h[:, 2:, :2]) / mapped[:, 2:, None]
        # Across the picture the ground is not foreshortened. Down it, it is by the pitch's sine.
        across, down = np.linalg.norm(jacobian, axis=1).T
        sine = np.median(across / down)
        is_oblique = bool(sine < _OBLIQUE and h[0, 2, :2].any())
        stature = across * box[:, 3] / (np.sqrt(1 - sine**2) if is_oblique else 1)
        logs = np.nan_to_num(np.log(stature)).clip(-99, 99)
    typical = np.median(logs)
    return float(np.exp(typical)), float(np.median(np.abs(logs - typical))), is_oblique


def _require_human_scale(tracks: Tracks, camera: Camera) -> None:
    stature, scatter, is_oblique = _statures(tracks, camera.homography)
    low, high = _OBLIQUE_STATURE if is_oblique else _POSSIBLE_STATURE
    is_possible = low <= stature <= high
    if _USUAL_STATURE[0] <= stature <= _USUAL_STATURE[1] and scatter < 0.1:
        return
    cause = "in another unit than metres, or for another size of picture; rescale it"
    for name, axes in _READINGS.items():
        other, other_scatter, _ = _statures(tracks, to_xy_axes(camera.homography, axes))
        fits_better = not is_possible or scatter > max(_CLEARLY * other_scatter, 0.1)
        if _USUAL_STATURE[0] <= other <= _USUAL_STATURE[1] and fits_better:
            cause, is_possible = name, False
            break
    if not is_possible:
        raise InputError(
            f"by the homography, people are {stature:.2g} m tall, give or take "
            f"{np.expm1(scatter):.0%}, so it is likely {cause}",
            code="implausible_motion",
        )


def _following(
    tracks: Tracks, camera: Camera, scene: CameraMotion, settings: GeometrySettings
) -> tuple[Camera, int]:
    """One homography is that of the first frame. This gives each frame's, and the number of frames
    up to a cut or a lost background, after which it is not known."""
    first = scene.segments[0]
    end, travels = 0, False
    for stretch in scene.segments:
        if stretch.motion == "unsteady" or stretch.first >= max(end, 1):
            break
        end, travels = stretch.end, travels or stretch.motion == "travelling"
    if travels:
        # The ground plane takes each frame's pixels to the first one's, whatever its own scale.
        try:
            found = place_by_people(
                tracks._where(tracks._frame_index < end), settings, scene
            ).camera
        except (UnmeasurableError, InputError) as error:
            raise UnmeasurableError(
                f"the camera travels, and the homography cannot follow it ({error}); "
                "set geometry.still_camera if it does stand still",
                code="uncertain_geometry",
            ) from None
        assert found
        to_first = np.linalg.inv(found.homography[0]) @ found.homography
    elif first.motion == "rotating":
        to_first = np.linalg.inv(first.to_rays[0]) @ first.to_rays
        to_first = to_first[np.arange(len(tracks.frames)).clip(max=len(to_first) - 1)]
    else:
        return camera, end
    return Camera(homography=camera.homography @ to_first), end


def place_by_homography(
    tracks: Tracks, camera: Camera, settings: GeometrySettings, scene: CameraMotion | None = None
) -> Placement:
    end, fix = len(tracks.frames), _FIX
    if scene and len(camera.homography) == 1:
        camera, end = _following(tracks, camera, scene, settings)
    if (is_unknown := tracks._frame_index >= end).any():
        fix = "a homography holds only up to a cut or a lost background, so leave it out"
    xy, weight, step = _project(tracks, camera)
    if not is_unknown.all():
        _require_human_scale(tracks._where(~is_unknown), camera)
    # A homography may have either sign, but most feet are on the ground.
    near = (np.sign(np.median(weight)) * weight > 0) & (step <= settings.max_ground_step)
    left_out = {
        "feet_hidden": hidden_feet(tracks, settings),
        "too_far": ~near & ~is_unknown,
        "no_camera": is_unknown,
    }
    return replace(placement_of(tracks, xy, left_out, settings, fix), camera=camera)
