"""Puts foot points on the ground."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Camera, Notice, RowFlag, Tracks, Trajectories
from ..data.columns import group_of_rows, run_offsets
from ..errors import InputError, UnmeasurableError
from ..kernels.arrays import Host
from ..settings import GeometrySettings

# Boxes of one person closer in time than this share their errors, so they count as one.
_INDEPENDENT_SECONDS = 0.5
_MOST_FITTED_BOXES, _FEWEST_FITTED_BOXES = 5000, 3
_FEW_TRACKS = 5


@dataclass(frozen=True)
class Placement:
    trajectories: Trajectories
    camera: Camera
    details: dict[str, Any]  # for the clip's `geometry`
    notices: list[Notice]


def _touches_edges(tracks: Tracks, settings: GeometrySettings) -> Host:
    """[N, 4]: whether each box reaches the left, top, right and bottom of the image."""
    if tracks.size is None:
        return np.zeros((len(tracks), 4), bool)
    margin = settings.edge_margin * min(tracks.size)
    near, far = tracks.box[:, :2], tracks.box[:, :2] + tracks.box[:, 2:]
    return np.hstack([near <= margin, far >= np.subtract(tracks.size, margin)])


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


def _place(
    tracks: Tracks, camera: Camera, settings: GeometrySettings, *, fitted: bool
) -> tuple[Trajectories, list[Notice]]:
    xy, weight, step = _project(tracks, camera)
    # A given homography may have either sign, but most feet are on the ground.
    side = 1 if fitted or np.median(weight) > 0 else -1
    hidden = _touches_edges(tracks, settings)[:, 3] | (tracks.flags & RowFlag.FEET_HIDDEN > 0)
    too_far = ~hidden & ~((side * weight > 0) & (step <= settings.max_ground_step))
    placed = ~hidden & ~too_far

    causes = (
        f"{hidden.mean():.0%} of the boxes have their feet out of frame, and {too_far.mean():.0%} "
        f"are so near the horizon that a pixel is over {settings.max_ground_step:g} m"
    )
    if not placed.any() or placed.mean() < settings.min_placed_share:
        mend = (
            "use a higher camera with whole bodies in view"
            if fitted
            else "check --homography-axes, and that the homography gives metres"
        )
        raise UnmeasurableError(f"{causes}; {mend}", code="no_usable_geometry")
    notices = []
    if placed.mean() < 0.9:
        notices.append(Notice("rows_not_placed", f"{causes}; those are left out of the metres"))
    trajectories = Trajectories(
        frame=tracks.frame[placed], id=tracks.id[placed], xy=xy[placed], frames=tracks.frames
    )
    return trajectories, notices


def place_by_homography(tracks: Tracks, camera: Camera, settings: GeometrySettings) -> Placement:
    trajectories, notices = _place(tracks, camera, settings, fitted=False)
    return Placement(trajectories, camera, {}, notices)


def _boxes_to_fit(tracks: Tracks, settings: GeometrySettings) -> Host:
    """The rows of whole people, thinned in time."""
    cut = _touches_edges(tracks, settings).any(axis=1) | (tracks.flags & RowFlag.FEET_HIDDEN > 0)
    rows = np.flatnonzero(~cut)
    period = ((tracks.time[rows] - tracks.frames.time[0]) // _INDEPENDENT_SECONDS).astype(np.int64)
    starts = np.union1d(run_offsets(period), run_offsets(tracks.id[rows]))
    rows = rows[(starts[:-1] + starts[1:]) // 2]
    return rows[:: len(rows) // _MOST_FITTED_BOXES + 1]


def place_by_people(tracks: Tracks, settings: GeometrySettings) -> Placement:
    from .people import fit_pose  # SciPy's optimiser is slow to import

    if tracks.size is None:
        raise InputError(
            "fitting a camera to boxes needs the image's size; pass --size WxH, or --homography",
            code="missing_size",
        )
    rows = _boxes_to_fit(tracks, settings)
    if len(rows) < _FEWEST_FITTED_BOXES:
        raise UnmeasurableError(
            "nobody is in view from head to foot for long enough to fit a camera; "
            "use a wider view, or pass --homography",
            code="no_whole_people",
        )
    people, track = np.unique(group_of_rows(tracks.offsets)[rows], return_inverse=True)
    pose = fit_pose(tracks.box[rows], track, tracks.size, settings)
    camera = pose.camera(tracks.size)
    trajectories, notices = _place(tracks, camera, settings, fitted=True)
    if len(people) < _FEW_TRACKS:
        message = f"the camera was fitted to only {len(people)} people, so the metres are uncertain"
        notices.append(Notice("few_people", message))
    if pose.height < 2 * settings.person_height:
        message = (
            f"the camera is only {pose.height:.1f} m high, where a small error in a foot point or "
            "the focal length is a large one on the ground"
        )
        notices.append(Notice("low_camera", message))
    details = {
        "focal_length": float(pose.focal),
        "pitch": float(np.degrees(pose.pitch)),
        "roll": float(np.degrees(pose.roll)),
        "camera_height": float(pose.height),
    }
    return Placement(trajectories, camera, details, notices)
