"""Puts foot points on the ground."""

import numpy as np

from ..data import Camera, Notice, RowFlag, Tracks, Trajectories
from ..data.columns import group_of_rows, run_offsets
from ..errors import InputError, UnmeasurableError
from ..kernels.arrays import Host
from ..settings import GeometrySettings
from .feet import hidden_feet, touches_edges
from .people import Sightings, fit_pose
from .placement import Placement

# Boxes of one person within this many seconds share their errors, so they count as one.
_PERIOD = 0.5
_MOST_SIGHTINGS, _FEWEST_SIGHTINGS, _STRETCH = 5000, 3, 20
_FEW_TRACKS = 5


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
    tracks: Tracks, hidden: Host, camera: Camera, settings: GeometrySettings, *, fitted: bool
) -> tuple[Trajectories, list[Notice]]:
    xy, weight, step = _project(tracks, camera)
    # A given homography may have either sign, but most feet are on the ground.
    side = 1 if fitted or np.median(weight) > 0 else -1
    too_far = ~hidden & ~((side * weight > 0) & (step <= settings.max_ground_step))
    placed = ~hidden & ~too_far

    causes = (
        f"{hidden.mean():.0%} of the boxes do not show the feet, and {too_far.mean():.0%} "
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
    hidden = hidden_feet(tracks, settings)
    trajectories, notices = _place(tracks, hidden, camera, settings, fitted=False)
    return Placement(trajectories, camera, {}, notices)


def _sightings(tracks: Tracks, rows: Host, size: tuple[int, int]) -> Sightings:
    """Each track's mean box in each short period. Jitter would otherwise read as motion in depth,
    and the fit would shorten the focal length to make it smaller."""
    track, time = group_of_rows(tracks.offsets)[rows], tracks.time[rows] - tracks.frames.time[0]
    runs = np.union1d(run_offsets(time // _PERIOD), run_offsets(track))
    columns = np.column_stack([tracks.foot[rows] - np.divide(size, 2), tracks.box[rows, 3], time])
    means, track = np.add.reduceat(columns, runs[:-1]) / np.diff(runs)[:, None], track[runs[:-1]]
    # A long recording is thinned by whole stretches, which keeps its strides.
    keep = np.arange(len(track)) // _STRETCH % (len(track) // _MOST_SIGHTINGS + 1) == 0
    stretch = np.cumsum(np.diff(np.flatnonzero(keep), prepend=0) > 1)
    return Sightings(means[keep, :2], means[keep, 2], means[keep, 3], track[keep] + stretch)


def place_by_people(tracks: Tracks, settings: GeometrySettings) -> Placement:
    if tracks.size is None:
        raise InputError(
            "fitting a camera to boxes needs the image's size; pass --size WxH, or --homography",
            code="missing_size",
        )
    hidden = hidden_feet(tracks, settings)
    detected = tracks.flags & RowFlag.FILLED == 0
    whole = np.flatnonzero(detected & ~hidden & ~touches_edges(tracks, settings).any(axis=1))
    seen = _sightings(tracks, whole, tracks.size) if len(whole) else None
    if seen is None or len(seen.track) < _FEWEST_SIGHTINGS:
        raise UnmeasurableError(
            "nobody is in view from head to foot for long enough to fit a camera; "
            "use a wider view, or pass --homography",
            code="no_whole_people",
        )
    pose, people = fit_pose(seen, tracks.size, settings), np.unique(seen.track)
    camera = pose.camera(tracks.size)
    trajectories, notices = _place(tracks, hidden, camera, settings, fitted=True)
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
