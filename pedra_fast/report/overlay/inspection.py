"""One video with all that was measured in it: now, or by an earlier run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data import Camera, Tracks, Trajectories
from ...errors import InputError, UsageError, required_clip
from ...geometry import GroundProjection
from ...io.discovery import is_footage
from ...io.video import Video
from ...kernels.arrays import NDArray
from ...pipeline import Progress
from ...pipeline.clip import ClipSpec, Rows
from ...pipeline.config import ScoreConfig
from ...pipeline.context import StageCache
from ...pipeline.detect import detect
from ...pipeline.inputs import check_output_file, single_clip
from ...pipeline.measure import ClipRecord
from ...pipeline.models import Models
from ...pipeline.score import run_stages
from ...pipeline.track import track

# Saved tracks on fewer of the analysed frames than this would make the overlay stutter.
_MIN_FRAME_FRACTION = 0.9


@dataclass(frozen=True)
class Inspection:
    source: Path
    video: Video
    tracks: Tracks
    trajectories: Trajectories | None
    camera: Camera | None  # for each of the tracks' frames, or one for all
    events: list[dict[str, Any]]
    problems: list[str]
    geometry: dict[str, Any]


def inspect_video(path: Path, out: Path, config: ScoreConfig, progress: Progress) -> Inspection:
    check_output_file(out, source := single_clip(path))
    if not is_footage(source):
        raise UsageError(f"{source}: is no video; give the video, and this file as --tracks")
    [clip] = config.sidecars.paired_with([ClipSpec.of(source)._replace(camera=config.camera)])
    models, cache, record = Models(config, progress), StageCache(), ClipRecord(clip)
    with required_clip(source):
        # Tracks are drawn even where the clip is too short to be scored.
        boxes, context = cache.run("detections", detect, clip, models, to_draw=True)
        assert context.video and not isinstance(boxes, Trajectories)
        people = cache.run("tracks", track, boxes, context, config.settings)
        with record.catching_errors():
            run_stages(record, models, cache)
        if isinstance(record.error, InputError):
            raise record.error
        video = context.video.open_file()
    events, error = record.measurements.events, record.error
    return Inspection(
        source,
        _frames_to_draw(video, people.frames.number),
        _tracks_to_draw(boxes, people),
        *_metres(cache.get("geometry")),
        events.to_dicts() if events else [],
        [notice.message for notice in record.notices] + [str(error)] * bool(error),
        record.geometry,
    )


def inspect_run(folder: Path, clip: str | None, out: Path) -> Inspection:
    """Needs the video, but no network."""
    from ...runs.fingerprint import content_of, input_digest
    from ...runs.reader import RunReader
    from ...runs.store.codec import decode_projection, decode_tracks

    run = RunReader(folder)
    ids = run.column("clip").tolist()
    if clip is None and len(ids) > 1:
        raise UsageError(f"{folder}: holds {len(ids):,} clips; name one, as in --clip {ids[0]}")
    if clip not in (None, *ids):
        raise UsageError(f"{folder}: holds no clip {clip}; its ids are like {ids[0]}")
    row = 0 if clip is None else ids.index(clip)
    score, detections, tracks = run.clip(row), run.detections(row), run.rows("tracks", row)
    if detections is None or tracks is None:
        cause = run.column("reason")[row] or "is no video, or is unfinished"
        raise UsageError(f"{folder}: has nothing to draw of {ids[row]}, which {cause}")
    if (source := run.source(row)) is None:
        raise UsageError(
            f"{folder}: the video of {ids[row]} is no longer where it was; "
            "score it into the run from its new place"
        )
    check_output_file(out, source)
    if not (checkable := run.checkable_videos([row]).get(row)):
        raise UsageError(
            f"{source}: its file in --tracks is gone, so whether the video has changed cannot be "
            "checked; put that file back"
        )
    if input_digest(content_of(checkable[0])) != checkable[1]:
        raise UsageError(f"{source}: has changed since it was scored; score it again")
    boxes, frames = detections[0], detections[0].frames
    # The rate that was used, whether it came from the file, the call or a manifest.
    fps = float(np.ptp(frames.number) / frames.duration) if len(frames) > 1 else None
    with required_clip(source):
        video = Video(source, fps=fps, rate=run.analysis_rate(row))
    geometry = run.rows("geometry", row)
    return Inspection(
        source,
        _frames_to_draw(video, frames.number),
        _tracks_to_draw(boxes, decode_tracks(tracks, boxes)),
        *_metres(geometry and decode_projection(geometry, run.rows("trajectories", row))),
        score.events,
        [
            *filter(
                None, [*(notice.message for notice in score.warnings), run.column("reason")[row]]
            )
        ],
        score.geometry,
    )


def _frames_to_draw(video: Video, measured: NDArray) -> Video:
    is_smooth = len(measured) >= _MIN_FRAME_FRACTION * len(video)
    return video.at(measured) if is_smooth and not np.isin(measured, video.numbers).all() else video


def _tracks_to_draw(boxes: Rows, people: Tracks) -> Tracks:
    """Saved tracks are drawn with all their classes."""
    return boxes if isinstance(boxes, Tracks) else people


def _metres(projection: object) -> tuple[Trajectories | None, Camera | None]:
    if isinstance(projection, GroundProjection):
        return projection.trajectories, projection.camera
    return None, None
