"""One video with all that was measured in it, for `pedra overlay`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Camera, Tracks, Trajectories
from ..errors import UsageError, required_clip
from ..io.discovery import is_footage
from ..io.video import Video
from ..kernels.arrays import NDArray
from .clip import ClipSpec
from .config import ScoreConfig
from .measure import ClipRecord
from .planned import PlannedReader
from .progress import Progress
from .reading import Stages
from .single import one_clip

_SMOOTH_SHARE = 0.9


@dataclass(frozen=True)
class Inspection:
    source: Path
    video: Video
    tracks: Tracks
    trajectories: Trajectories | None
    events: list[dict[str, Any]]
    problems: list[str]
    camera: Camera | None  # for each of the tracks' frames, or one for all
    geometry: dict[str, Any]


def _drawn(video: Video, measured: NDArray) -> Video:
    """Saved tracks may be on other frames. Those are drawn, unless the video would stutter."""
    is_smooth = len(measured) >= _SMOOTH_SHARE * len(video)
    return video.at(measured) if is_smooth and not np.isin(measured, video.numbers).all() else video


def inspect_video(path: Path, out: Path, plan: ScoreConfig, progress: Progress) -> Inspection:
    source = one_clip(path, out)
    if not is_footage(source):
        raise UsageError(f"{source}: is no video; give the video, and this file as --tracks")
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"{out}: --out must end in .mp4")
    [subject] = plan.companions.paired_with([ClipSpec.of(source)])
    reader = PlannedReader(plan, progress, to_draw=True)
    with required_clip(source):
        video, reading = reader.open_video(source), reader.read_subject(subject, Stages())
        people = reader.confirmed(reading.people(plan.settings), subject, reading, {})

    clip = ClipRecord(id=source.name, source=None)
    with clip.keeping_errors():
        clip.prepare(reading, plan.camera, plan.settings, Stages(tracks=people))
    problems = [notice.message for notice in clip.notices] + [str(clip.error)] * bool(clip.error)
    return Inspection(
        source=source,
        video=_drawn(video, people.frames.number),
        tracks=reading.rows if isinstance(reading.rows, Tracks) else people,
        trajectories=clip.trajectories,
        events=clip.events.to_dicts() if clip.events else [],
        problems=problems,
        camera=clip.camera,
        geometry=clip.geometry,
    )
