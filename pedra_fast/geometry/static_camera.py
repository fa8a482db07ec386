"""Assumes a static camera where the background cannot show its motion, and checks that."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..data import CameraMotion, CameraSegment, Tracks, Trajectories
from ..errors import UnmeasurableError
from ..kernels.arrays import NDArray

# People move in lockstep if this fraction of them, and this many, have one velocity to within this
# relative tolerance. Real walkers' speeds differ by a fifth, except within a couple.
_LOCKSTEP_FRACTION, _MIN_PEOPLE, _VELOCITY_TOLERANCE = 0.6, 3, 0.07
_MIN_SPEED = 0.2  # m/s
_MIN_DURATION = 0.4  # s


def static_segment(frame_count: int, size: tuple[int, int]) -> CameraSegment:
    """A camera that does not move, with no line segments or points to calibrate it from."""
    focal = float(max(size))
    to_rays = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, focal]]) / focal
    return CameraSegment(
        first=0,
        motion="unseen",
        to_rays=np.broadcast_to(to_rays, (frame_count, 3, 3)),
        centres=np.zeros((frame_count, 3)),
        focal=focal,
        log_focal_std=None,
        lines=np.zeros((0, 2, 3)),
        points=np.zeros((0, 8)),
        reprojection_error=0,
    )


def assume_static_camera(camera_motion: CameraMotion, size: tuple[int, int]) -> CameraMotion:
    """One static camera for each shot, whatever the background seems to do."""
    shots = pairwise([0, *camera_motion.cuts.tolist(), camera_motion.segments[-1].end])
    static = {
        segment.first: segment for segment in camera_motion.segments if segment.motion == "static"
    }
    segments = tuple(
        static[first]
        if first in static and static[first].end == end
        else replace(static_segment(end - first, size), first=first, motion="static")
        for first, end in shots
    )
    return CameraMotion(cuts=camera_motion.cuts, solve=lambda: segments)


def _mean_velocities(rows: Tracks | Trajectories, position: NDArray) -> NDArray:
    """[T, 2], from the endpoints of each track that lasts long enough."""
    first, last, time = rows.offsets[:-1], rows.offsets[1:] - 1, rows.time
    long_enough = time[last] - time[first] >= _MIN_DURATION
    first, last = first[long_enough], last[long_enough]
    return np.asarray((position[last] - position[first]) / (time[last] - time[first])[:, None])


def _is_lockstep(velocity: NDArray) -> bool:
    median = np.median(velocity, axis=0)
    inliers = np.hypot(*(velocity - median).T) < _VELOCITY_TOLERANCE * np.hypot(*median)
    return bool(inliers.sum() >= max(_LOCKSTEP_FRACTION * len(velocity), _MIN_PEOPLE))


def reject_lockstep(
    tracks: Tracks | None, trajectories: Trajectories, camera_motion: CameraMotion
) -> None:
    """Raises if the people reveal camera motion that a textureless background hides.

    A translating camera gives standing people one velocity on the ground, and a panning camera
    gives them one in the image. `tracks` is None where a reconstruction already accounts for
    panning.
    """
    if any(segment.motion != "unseen" for segment in camera_motion.segments):
        return
    on_ground = _mean_velocities(trajectories, trajectories.xy)
    if len(on_ground) < _MIN_PEOPLE or np.median(np.hypot(*on_ground.T)) < _MIN_SPEED:
        return
    if _is_lockstep(on_ground) or (tracks and _is_lockstep(_mean_velocities(tracks, tracks.foot))):
        raise UnmeasurableError(
            "its people move in lockstep, as if they stood before a moving camera, and the "
            "background is too plain to tell; set geometry.still_camera if the camera stands still",
            code="unseen_camera",
        )
