"""One video with all that was measured in it, for `pedra overlay`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Camera, Notice, Tracks, Trajectories
from ..errors import InputError, UsageError
from ..io.discovery import is_footage
from ..io.options import ReadOptions
from ..io.sequence import read_sequence_info
from ..io.video import Video
from ..settings import Settings
from .clip import Clip
from .reading import Reading
from .single import blaming, one_clip
from .stages import Reader

_FEW_FRAMES = 0.5


@dataclass(frozen=True)
class Inspection:
    source: Path
    video: Video
    tracks: Tracks
    trajectories: Trajectories | None
    events: list[dict[str, Any]]
    problems: list[str]


def _saved(path: Path, video: Video, size: tuple[int, int]) -> Reading:
    from ..io.formats import read_rows  # pandas is slow to import

    with blaming(path):
        own = read_sequence_info(path)
        try:
            options = ReadOptions(fps=None if own.frames else video.fps, size=own.size or size)
            rows, notices = read_rows(path, options)
        except InputError as error:
            if error.code != "boxes_outside_image":
                raise
            rows = None
        if isinstance(rows, Trajectories):
            raise InputError("holds no boxes; give --tracks a MOT file")
        if rows is None or rows.size != size:
            raise InputError(f"is not of a {size[0]}x{size[1]} video; give this video's own tracks")
    drawn = np.isin(video.numbers, rows.frames.number).mean()
    if drawn < _FEW_FRAMES:
        message = (
            f"{path} has only {drawn:.0%} of the frames that are drawn; set video.analysis_rate"
        )
        notices.append(Notice("other_frames", message))
    return Reading(rows, notices)


def inspect_video(
    path: Path,
    out: Path,
    saved: Path | None,
    reader: Reader,
    camera: Camera | None,
    settings: Settings,
) -> Inspection:
    source = one_clip(path, out)
    if not is_footage(source):
        raise UsageError(f"{source}: is no video; give the video, and this file as --tracks")
    if out.suffix.lower() != ".mp4":
        raise UsageError(f"{out}: --out must end in .mp4")
    with blaming(source):
        video = reader.open_video(source)
        height, width = next(iter(video)).image.shape[:2]
        reading = None if saved else reader.read(source)
    reading = reading or _saved(saved or source, video, (width, height))
    with blaming(saved or source):
        people = reading.people(settings)

    clip = Clip(id=source.name, source=None, notices=reading.notices)
    with clip.keeping_errors():
        clip.prepare(Reading(people), camera, settings)
    problems = [notice.message for notice in clip.notices] + [str(clip.error)] * bool(clip.error)
    tracks = reading.rows if isinstance(reading.rows, Tracks) else people
    events = clip.events.to_dicts() if clip.events else []
    return Inspection(source, video, tracks, clip.trajectories, events, problems)
