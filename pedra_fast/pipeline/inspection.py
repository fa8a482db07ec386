"""One video with all that was measured in it, for `pedra overlay`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data import Camera, Tracks, Trajectories
from ..errors import UsageError
from ..io.discovery import is_footage
from ..io.video import Video
from .clip import Clip
from .plan import Plan
from .progress import Progress
from .single import blaming, one_clip
from .stages import Reader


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


def inspect_video(path: Path, out: Path, plan: Plan, progress: Progress) -> Inspection:
    source = one_clip(path, out)
    if not is_footage(source):
        raise UsageError(f"{source}: is no video; give the video, and this file as --tracks")
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"{out}: --out must end in .mp4")
    companions, _ = plan.companions.paired_with([source])
    reader = Reader.following(replace(plan, companions=companions), progress)
    with blaming(source):
        video, reading = reader.open_video(source), reader.read(source)
        people = reading.people(plan.settings)

    clip = Clip(id=source.name, source=None, notices=reading.notices)
    # The colours belong to the detections, which are tracked by now.
    tracked = replace(reading, rows=people, cues=replace(reading.cues, colours=None))
    with clip.keeping_errors():
        clip.prepare(tracked, plan.camera, plan.settings)
    problems = [notice.message for notice in clip.notices] + [str(clip.error)] * bool(clip.error)
    return Inspection(
        source=source,
        video=video,
        tracks=reading.rows if isinstance(reading.rows, Tracks) else people,
        trajectories=clip.trajectories,
        events=clip.events.to_dicts() if clip.events else [],
        problems=problems,
        camera=clip.camera,
        geometry=clip.geometry,
    )
