"""Joins one clip to the depth method."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Notice, Tracks, Trajectories
from ..errors import InputError
from ..geometry import Placement
from ..geometry.depth import Source, place_by_depth
from ..io.tensors import Reel
from ..io.video import Video
from ..settings import Settings
from .depth_file import SavedViews
from .depth_networks import Keyframes, Networks, NetworkSource
from .file_source import FileSource
from .pose_checks import check_motion, check_unit
from .reading import Reading


def with_depth(
    reading: Reading,
    video: Video | Reel | None,
    file: Path | None,
    networks: Networks,
    settings: Settings,
    *,
    names_depth_model: bool,
) -> Reading:
    """No network is loaded until the clip is known to have people."""
    rows, scene = reading.rows, reading.cues.scene
    if isinstance(rows, Trajectories) or not len(rows):
        return reading
    needs_pictures = file is None or names_depth_model
    if needs_pictures and video is None:
        mend = "leave out --depth-model" if file else "pass --reconstruction FILE.npz"
        raise InputError(
            f"the depth networks need its video; give that, with this as --tracks, or {mend}",
            code="missing_video",
        )
    numbers, cuts = rows.frames.number, np.arange(0) if scene is None else scene.cuts
    analysed, total = (video.numbers, video.count) if isinstance(video, Video) else (numbers, None)
    saved = SavedViews.open(file, rows, analysed, total) if file else None
    if saved:
        check_unit(saved, rows, cuts)
        if scene and not settings.geometry.still_camera:
            check_motion(saved, rows, scene)
    pictures = video.at(numbers) if isinstance(video, Video) else video

    def place(tracks: Tracks) -> Placement:
        metric = (
            Keyframes(networks, pictures, tracks.frames) if pictures and needs_pictures else None
        )
        source: Source
        if saved:
            source = FileSource(saved, metric, cuts)
        else:
            assert metric and tracks.size
            source = NetworkSource(networks, metric, len(tracks.frames), tracks.size, cuts)
        placement = place_by_depth(tracks, source, cuts, settings)

        records = metric.records if metric else {}
        ran = {"networks": {name: record.to_dict() for name, record in records.items()}}
        fallbacks = [Notice("runtime_fallback", r.fallback) for r in records.values() if r.fallback]
        return replace(
            placement, details=placement.details | ran, notices=placement.notices + fallbacks
        )

    return replace(reading, place_by_depth=place)
