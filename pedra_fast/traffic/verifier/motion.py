"""What holds with a program or without: no actor freezes or reverses, and nor does the scene."""

import numpy as np

from ...kernels.arrays import NDArray
from ..cast import Cast, Role
from ..plane import centre_of, length_of
from ..records.scenario import MOVING_MODES, PEDESTRIAN
from ..trajectory import Trajectory
from .evidence import Span
from .movers import Movers

# In sizes and seconds. For a car, the deceleration is about 7 m/s².
_DECELERATION, _ASSUMED_SPEED = 2.5, 1.0
_REVERSAL_ANGLE = 135
# A route or an observed path excuses a reversal already at this share of the angle and the length.
_NEARLY = 0.85
# A dead stop: over 0.25 sizes in the 0.4 s before it, and under 15% of that in the 0.7 s after.
_BEFORE, _AFTER, _LEAST_SHIFT, _RESIDUAL = 0.4, 0.7, 0.25, 0.15


def initial_velocity(cast: Cast, role: Role) -> NDArray | None:
    """None for a standing actor, whose velocity is noise."""
    return role.velocity if cast.is_moving(role) else None


def freezing(movers: Movers, role: Role, place: int) -> Span | None:
    """It is under way at 0 s, and never covers its braking distance."""
    cast, program, path = movers.cast, role.program, movers.trajectory(place)
    settings = cast.settings
    is_told_to_move = program and not program.window[0] and program.mode in MOVING_MODES
    if not (cast.is_moving(role) or is_told_to_move) or role.size < settings.min_size:
        return None
    least = min((role.speed or _ASSUMED_SPEED) ** 2 / (2 * _DECELERATION), settings.standing_radius)
    if role.observed:
        least = min(least, role.observed.travel / 2)
    is_frozen = np.ptp(path.time) >= settings.persistent and path.travel < least
    return (float(path.time[0]), float(path.time[-1])) if is_frozen else None


def scene_freezing(movers: Movers) -> Span | None:
    """Two actors or more stop dead in one frame, and nothing else moves. Smoothing would make that
    look like braking, so it takes the boxes as they are."""
    lag, lead = (max(round(seconds / movers.step), 1) for seconds in (_BEFORE, _AFTER))
    frames, centre = np.arange(lag, len(movers.time) - lead), centre_of(movers.box)
    is_judged = movers.is_seen & (movers.size >= movers.cast.settings.min_size)

    def shift(by: int) -> NDArray:
        step = length_of(centre[:, frames + by] - centre[:, frames]) / movers.size[:, frames]
        return np.where(is_judged[:, frames] & is_judged[:, frames + by], step, np.nan)

    before, after = shift(-lag), np.maximum(shift(lead // 2), shift(lead))
    stop_dead = ((before > _LEAST_SHIFT) & (after < _RESIDUAL * before)).sum(axis=0)
    frozen = frames[(stop_dead > 1) & ~(after > _LEAST_SHIFT / 2).any(axis=0)]
    return (movers.time[frozen[0]], movers.time[frozen[0] + lead]) if len(frozen) else None


def _may_turn_back(cast: Cast, role: Role, length: float) -> bool:
    """Its route does, as the camera sees it; or it really did."""
    paths = [(role.observed, initial_velocity(cast, role))] if role.observed else []
    for way in cast.ways_of(role) if role.kind != PEDESTRIAN or role.route else ():
        places = np.linspace(0, way.length)
        paths.append((Trajectory(places, way.at(places), np.full(len(places), role.size)), None))
    return any(
        path.reversal(_NEARLY * length, _NEARLY * _REVERSAL_ANGLE, velocity) is not None
        for path, velocity in paths
    )


def reversing(movers: Movers, role: Role, place: int) -> Span | None:
    cast, path = movers.cast, movers.trajectory(place)
    length = cast.settings.standing_radius
    if role.size < cast.settings.min_size or path.travel < length:
        return None
    start = path.reversal(length, _REVERSAL_ANGLE, initial_velocity(cast, role))
    if start is None or _may_turn_back(cast, role, length):
        return None
    return start, float(path.time[-1])
