"""The check of physical plausibility, which every clip passes last.

It tells a misread input from a bad generator. A video's scale is checked against its people's
heights, so people who sprint or freeze in a video are a result. A table has no such check.
"""

import numpy as np

from ..data import Notice, Trajectories
from ..data.columns import group_of_rows
from ..errors import InputError
from ..metrics import Totals
from ..settings import MetricSettings

# In m/s. Nobody could be followed in a video at this speed, so its rate is wrong.
_MAX_VIDEO_SPEED = 30
# In metres: the diagonal that a crowd needs, over the root of its size. A jam has 0.6.
_MIN_EXTENT = 0.2
# People who keep a course below this speed, within so many metres, are in another unit.
_CREEPING, _SMALL_SCENE, _STRAIGHT = 0.05, 2.0, 0.5
_POINT_EXTENT = 0.01  # the same for one person, who may have frozen
# So many people, this far apart, do not crawl for this many metres.
_FEW, _JAMMED, _LONG_WALK = 5, 0.7, 2.0
# With fewer tracks than this, it is no surprise if all of them stand still.
_SOMEONE_WALKS_AMONG = 10


def _median_speed(people: Trajectories) -> float:
    """Of the tracks' median steps, which a few jumps do not move."""
    track, time = group_of_rows(people.offsets), people.time
    within = np.flatnonzero(np.diff(track) == 0)
    speed = np.hypot(*(people.xy[within + 1] - people.xy[within]).T) / np.diff(time)[within]
    counts = np.bincount(track[within])
    middles = (counts.cumsum() - (counts + 1) // 2)[counts > 0]
    return float(np.median(speed[np.lexsort((speed, track[within]))][middles]))


def _refuse_tiny(people: Trajectories, speed: float) -> None:
    extent, crowd = np.hypot(*np.ptp(people.xy, axis=0)), np.bincount(people._frame_index).max()
    first, last, time = people.offsets[:-1], people.offsets[1:] - 1, people.time
    net = np.hypot(*(people.xy[last] - people.xy[first]).T).sum() / (time[last] - time[first]).sum()
    is_small = extent < (_SMALL_SCENE if len(first) > 1 else _POINT_EXTENT)
    creeps = is_small and speed < _CREEPING and net > _STRAIGHT * speed > 1e-12
    is_normalised = len(first) >= 3 and np.abs(people.xy).max() <= 1 and net > _STRAIGHT * speed > 0
    if not (creeps or is_normalised) and not (crowd >= 3 and extent < _MIN_EXTENT * np.sqrt(crowd)):
        return
    fix = "check --unit, which takes the length of one unit, such as 1000m"
    if extent < _POINT_EXTENT and (np.abs(people.xy) <= (360, 90)).all():
        fix = "if x and y are longitude and latitude pass --unit deg, and else " + fix
    raise InputError(
        f"all its people stay within {extent:.2g} m, so the unit is likely wrong; {fix}",
        code="implausible_motion",
    )


def require_plausible(
    people: Trajectories, totals: Totals, method: str, settings: MetricSettings, *, is_video: bool
) -> None:
    speed, spacing = totals["velocity"].mean or 0, totals["nearest_neighbor"].mean
    limit = max(settings.max_speed, _MAX_VIDEO_SPEED * is_video)
    if speed > limit and (typical := _median_speed(people)) > limit:
        fix = "check --fps, which counts frame numbers, not rows"
        if method == "given":
            likely = "mm" if typical > 400 else "cm" if typical > 30 else None
            fix = (
                f"if it is in {likely} pass --unit {likely}; else check"
                if likely
                else "check --unit,"
            )
            fix += " --fps and the columns' order (--format)"
        raise InputError(
            f"its people move at {typical:.3g} m/s, so it is likely misread; {fix}, or raise "
            "metrics.max_speed",
            code="implausible_motion",
        )
    is_slow = speed < settings.slowest_walk / 2
    if method == "given" and (is_slow or (spacing is not None and spacing < _MIN_EXTENT)):
        _refuse_tiny(people, speed)
    has_room = totals["velocity"].size >= _FEW and (spacing is None or spacing > _JAMMED)
    if is_slow and has_room and not is_video and (totals["distance"].mean or 0) > _LONG_WALK:
        raise InputError(
            f"its people cross the scene at {speed:.2g} m/s, so its rate is likely wrong; check "
            "--fps, which counts frame numbers, not rows, or lower metrics.slowest_walk",
            code="implausible_motion",
        )


def unusual_speed(totals: Totals, method: str, settings: MetricSettings) -> list[Notice]:
    """For a table. Runners and queues are real, so this cannot refuse."""
    speed = totals["walking_speed"].mean
    if speed is None and totals["velocity"].size >= _SOMEONE_WALKS_AMONG:
        speed = totals["velocity"].mean
    if speed is None or settings.slowest_walk <= speed <= settings.fastest_walk:
        return []
    message = (
        f"people walk at {speed:.3g} m/s, where {settings.slowest_walk:g} to "
        f"{settings.fastest_walk:g} is usual; check the frame rate (--fps)"
    )
    return [Notice("implausible_speed", message + " and the unit (--unit)" * (method == "given"))]
