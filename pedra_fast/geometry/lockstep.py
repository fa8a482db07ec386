"""Where the background is too plain to show the camera's motion, the people may betray it."""

import numpy as np

from ..data import CameraMotion, Tracks, Trajectories
from ..errors import UnmeasurableError
from ..kernels.arrays import NDArray

# People are in lockstep if this share of them have one velocity to within this share of it.
# Walkers' speeds differ by a fifth, except within a couple.
_MOST, _TOLERANCE, _FEWEST = 0.6, 0.07, 3
_LEAST_SPEED, _LEAST_SECONDS = 0.2, 0.4  # m/s


def _velocities(rows: Tracks | Trajectories, position: NDArray) -> NDArray:
    first, last, time = rows.offsets[:-1], rows.offsets[1:] - 1, rows.time
    first, last = (ends[time[last] - time[first] >= _LEAST_SECONDS] for ends in (first, last))
    return np.asarray((position[last] - position[first]) / (time[last] - time[first])[:, None])


def _in_lockstep(velocity: NDArray) -> bool:
    common = np.median(velocity, axis=0)
    sharing = np.hypot(*(velocity - common).T) < _TOLERANCE * np.hypot(*common)
    return bool(sharing.sum() >= max(_MOST * len(velocity), _FEWEST))


def refuse_lockstep(tracks: Tracks | None, trajectories: Trajectories, scene: CameraMotion) -> None:
    """A camera that travels gives those who stand one velocity on the ground, and one that pans
    gives them one in the picture. `tracks` is None where a reconstruction has the pan."""
    if any(stretch.motion != "unseen" for stretch in scene.segments):
        return
    on_ground = _velocities(trajectories, trajectories.xy)
    if len(on_ground) < _FEWEST or np.median(np.hypot(*on_ground.T)) < _LEAST_SPEED:
        return
    if _in_lockstep(on_ground) or (tracks and _in_lockstep(_velocities(tracks, tracks.foot))):
        raise UnmeasurableError(
            "its people move in lockstep, as if they stood before a moving camera, and the "
            "background is too plain to tell; set geometry.still_camera if the camera stands still",
            code="unseen_camera",
        )
