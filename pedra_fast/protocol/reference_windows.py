"""Cuts a long recording into what a video of it, as long as a clip, would show."""

from collections.abc import Iterable

import numpy as np

from ..data import Frames, Trajectories
from ..data.columns import TIME_SLACK, run_offsets
from ..data.convert import resample_trajectories
from ..settings import Settings

# A stored clip of 5 s may be a frame or two short of that.
_LEAST_COVER = 0.9


def _without_copies(recording: Trajectories) -> Trajectories:
    """Two people are never on the very same point. A tracker that cannot tell them apart puts both
    at their common centre, which would count as a collision."""
    order = np.lexsort((*recording.xy.T, recording.frame))
    is_same = ~np.diff(np.c_[recording._frame_index, recording.xy][order], axis=0).any(axis=1)
    keep = np.ones(len(order), bool)
    keep[order[1:][is_same]] = keep[order[:-1][is_same]] = False
    return recording._where(keep)


def _cut(clocked: Trajectories, duration: float, rate: float, seconds: float) -> list[Trajectories]:
    """They do not overlap, and keep their empty frames. Those that hold nobody are left out."""
    size, total = max(round(seconds * rate), 2), int(duration * rate + TIME_SLACK) + 1
    order = np.argsort(clocked.frame // size, kind="stable")
    offsets, found = run_offsets(clocked.frame[order] // size), []
    for rows in np.split(order, offsets[1:-1]) if len(order) else ():
        start = clocked.frame[rows[0]] // size * size
        ticks = np.arange(start, min(start + size, total))
        if len(ticks) >= _LEAST_COVER * size:
            frame, id, xy = clocked.frame[rows], clocked.id[rows], clocked.xy[rows]
            frames = Frames(number=ticks, time=ticks / rate)
            found.append(Trajectories(frame=frame, id=id, xy=xy, frames=frames))
    return found


def windows(
    recording: Trajectories, lengths: Iterable[float], settings: Settings
) -> dict[float, list[Trajectories]]:
    """Annotations come at 2 to 30 a second. On a video's clock, their windows span the same time,
    and their jitter counts alike."""
    rate = settings.video.analysis_rate
    clocked = resample_trajectories(_without_copies(recording), rate, settings.metrics.max_gap)
    return {seconds: _cut(clocked, recording.frames.duration, rate, seconds) for seconds in lengths}
