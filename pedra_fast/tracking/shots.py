"""No track goes on across a cut."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..data import Detections, Frames, Tracks
from ..data.columns import group_of_rows, run_offsets
from ..kernels.arrays import NDArray
from .cues import Cues


def one_after_another(parts: Sequence[Tracks], **changes: Any) -> Tracks:
    """Each part's ids, which count from 1, go on from those before it."""
    before = np.cumsum([0, *(len(part.offsets) - 1 for part in parts[:-1])])
    ids = np.concatenate([part.id + count for part, count in zip(parts, before, strict=True)])
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("frame", "box", "score", "label", "flags")
    }
    return parts[0]._rebuilt(id=ids, **columns, **changes)


def shot_by_shot(
    detections: Detections, cues: Cues, follow: Callable[[Detections, Cues], Tracks]
) -> Tracks:
    if cues.scene is None or not len(cues.scene.cuts):
        return follow(detections, cues)
    shots, frames = [], detections.frames
    for first, end in pairwise([0, *cues.scene.cuts, len(frames)]):
        rows, span = slice(*detections.offsets[[first, end]]), slice(first, end)
        own = Frames(number=frames.number[span], time=frames.time[span])
        steps = None if cues.to_first_frame is None else cues.to_first_frame[span]
        shot = detections._rebuilt(rows, frames=own)
        shots.append(follow(shot, replace(cues.of_rows(rows), to_first_frame=steps)))
    return one_after_another(shots, frames=frames)


def split_at_cuts(tracks: Tracks, cuts: NDArray) -> Tracks:
    """For another tool's tracks. What follows a cut gets a new id."""
    shot = cuts.searchsorted(tracks._frame_index, "right")
    later = shot > shot[tracks.offsets[:-1]][group_of_rows(tracks.offsets)]
    if not later.any():
        return tracks
    if tracks.id.dtype.kind == "U":
        fresh = np.strings.add(np.strings.add(tracks.id, " in shot "), (shot + 1).astype(str))
    else:
        piece = group_of_rows(np.union1d(tracks.offsets, run_offsets(shot)))
        fresh = tracks.id.max() + 1 + np.unique(piece[later]).searchsorted(piece)
    return tracks._rebuilt(id=np.where(later, fresh, tracks.id))
