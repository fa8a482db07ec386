"""Places a clip's people stretch by stretch, and describes the camera that was found."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...data import CameraMotion, CameraSegment, Notice, Tracks
from ...errors import InputError, UnmeasurableError
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from ..placement import Placement, interval_of, placement_of
from .joining import Part, camera_of, joined
from .locating import MEND, locate
from .pose import HEIGHT, LENS, PITCH, ROLL, focal_length

_FEW_TRACKS = 5
_VAGUE_FOCAL = 0.15
# In metres. A camera that strays less, as a hand-held one does, is said to stay in its place.
_LEAST_TRAVEL = 0.15
# Assumed, for a video whose camera may move unseen.
_UNSEEN_SPREAD = 0.2


def _without_pixels(frames: int, size: tuple[int, int]) -> CameraSegment:
    focal = float(max(size))
    to_rays = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, focal]]) / focal
    return CameraSegment(
        first=0,
        motion="unseen",
        to_rays=np.broadcast_to(to_rays, (frames, 3, 3)),
        centres=np.zeros((frames, 3)),
        focal=focal,
        log_focal_std=None,
        lines=np.zeros((0, 2, 3)),
        points=np.zeros((0, 8)),
        reprojection_error=0,
    )


def held_still(scene: CameraMotion, size: tuple[int, int]) -> CameraMotion:
    """One still camera for each shot, whatever the background seems to do."""
    shots = pairwise([0, *scene.cuts.tolist(), scene.segments[-1].end])
    known = {stretch.first: stretch for stretch in scene.segments if stretch.motion == "static"}
    stretches = tuple(
        known[first]
        if first in known and known[first].end == end
        else replace(_without_pixels(end - first, size), first=first, motion="static")
        for first, end in shots
    )
    return CameraMotion(cuts=scene.cuts, solve=lambda: stretches)


def _zooms(stretch: CameraSegment) -> NDArray:
    """The focal length of its first frame and of its last, over the typical view's."""
    return np.asarray(np.linalg.det(stretch.to_rays[[0, -1]]) ** -0.5 / stretch.focal)


def _parts(
    tracks: Tracks, stretches: Sequence[CameraSegment], settings: GeometrySettings
) -> list[Part]:
    """Those that can be placed. If none can, the one with the most boxes says why."""
    assert tracks.size is not None
    order = np.argsort(tracks._frame_index, kind="stable")
    frames, failures, parts = tracks._frame_index[order], [], list[Part]()
    end, shot_start, focal = 0, 0, None
    for stretch in stretches:
        if stretch.first >= end:
            # A given field of view is that of each shot's first frame.
            shot_start, focal = (
                stretch.first,
                settings.fov and focal_length(tracks.size[0], settings.fov),
            )
        (first_zoom, last_zoom), end = _zooms(stretch), stretch.end
        typical, focal = focal and focal / first_zoom, focal and focal / first_zoom * last_zoom
        if not len(rows := np.sort(order[slice(*frames.searchsorted([stretch.first, end]))])):
            continue
        try:
            part = Part(stretch, rows, locate(tracks._take(rows), stretch, typical, settings))
        except UnmeasurableError as error:
            failures.append((len(rows), error))
            continue
        parts.append(
            part.after(parts[-1]) if parts and parts[-1].stretch.first >= shot_start else part
        )
    if not parts:
        raise max(failures, key=lambda failure: failure[0])[1]
    return parts


def _motion(parts: Sequence[Part]) -> dict[str, Any]:
    places = [part.cameras[1] for part in parts]
    travel = float(sum(np.linalg.norm(place - place[0], axis=1).max() for place in places))
    kinds = {part.stretch.motion for part in parts}
    if kinds & {"travelling", "rotating"}:
        kind = "travelling" if travel >= _LEAST_TRAVEL else "rotating"
    else:
        kind = "static" if "static" in kinds else "unseen"
    return {"camera_motion": kind, "camera_travel": travel}


def _pose(part: Part) -> dict[str, Any]:
    fit = part.located.fit
    pose = fit.pose.values[0].tolist()
    return {
        "focal_length": float(part.stretch.focal * np.exp(pose[LENS])),
        "focal_from": fit.lens.cues,
        "pitch": float(np.degrees(pose[PITCH])),
        "roll": float(np.degrees(pose[ROLL])),
        "camera_height": float(np.exp(pose[HEIGHT])),
    }


def _notices(part: Part, height: float, settings: GeometrySettings) -> list[Notice]:
    notices = []
    if (people := part.located.people) < _FEW_TRACKS:
        message = f"the camera was fitted to only {people} people, so the metres are uncertain"
        notices.append(Notice("few_people", message))
    if height < 2 * settings.person_height:
        message = f"the camera is only {height:.1f} m high, so distances from it are smoothed more"
        if part.located.fit.lens.spread > _VAGUE_FOCAL:
            message += ", and its focal length is uncertain; pass --fov if you know it"
        notices.append(Notice("low_camera", message))
    return notices


def place_by_people(
    tracks: Tracks, settings: GeometrySettings, scene: CameraMotion | None = None
) -> Placement:
    """With no `scene`, the camera is taken to be still."""
    if tracks.size is None:
        raise InputError(
            "fitting a camera to boxes needs the image's size; pass --size WxH, or --homography",
            code="missing_size",
        )
    stretches = scene.segments if scene else [_without_pixels(len(tracks.frames), tracks.size)]
    parts = _parts(tracks, stretches, settings)
    placement = placement_of(tracks, *joined(tracks, parts), settings, MEND)
    sure = [part for part in parts if np.isfinite(part.located.spread)]
    sizes = [len(part.rows) for part in sure]
    spread = np.average([part.located.spread for part in sure], weights=sizes)
    main = sure[np.argmax(sizes)]
    details = _pose(main) | _motion(parts)
    notices = placement.notices + _notices(main, details["camera_height"], settings)
    if scene and details["camera_motion"] == "unseen":
        spread = np.hypot(spread, _UNSEEN_SPREAD)
        message = (
            "the background is too plain to show whether the camera moves; it is taken to be still"
        )
        notices.append(Notice("camera_unseen", message))
    return replace(
        placement,
        camera=camera_of(parts, len(tracks.frames)),
        details={"scale_interval": interval_of(spread)} | details | placement.details,
        notices=notices,
    )
