"""A MOT file that belongs to a video, which gives it its size, its frames and their times."""

from pathlib import Path
from typing import Any

import numpy as np

from ..data import Detections, Frames, Notice, Tracks, Trajectories
from ..errors import InputError
from ..kernels.arrays import Host
from .formats import read_rows
from .options import ReadOptions
from .sequence import read_sequence_info
from .video import Video

_FEW_FRAMES = 0.5


def _in_pixels_of(
    size: tuple[int, int], path: Path, options: ReadOptions
) -> tuple[Detections | Tracks, list[Notice]]:
    own, box_size = read_sequence_info(path), options.box_size
    foreign = InputError(
        f"is not of a {size[0]}x{size[1]} video; give this video's own tracks, or pass the frame "
        "of its boxes as --box-size (FairMOT's demo writes in 1920x1080)",
        code="boxes_outside_image",
    )
    if own.frames is not None and own.size == size:
        box_size = None  # `pedra track` wrote it, whatever wrote the others
    elif own.size not in (None, size) and box_size is None:
        raise foreign
    # The rate is never used, as the times are the video's.
    reading = ReadOptions(fps=1, size=size, box_size=box_size, format=options.format)
    try:
        rows, notices = read_rows(path, reading)
    except InputError as error:
        if error.code == "boxes_outside_image":
            raise foreign from None
        raise
    if isinstance(rows, Trajectories):
        raise InputError("holds no boxes; give --tracks a MOT file")
    return rows, [notice for notice in notices if notice.code != "fps_overridden"]


def _looked_at(own: Host, analysed: Host, *, listed: bool) -> Host:
    """Which analysed frames the tracker saw. A frame that it skipped is not an empty one."""
    if listed or len(own) < 3:
        return np.isin(analysed, own) if listed else np.ones(len(analysed), bool)
    steps = np.diff(own)
    if np.mean(steps == 1) > 0.9:
        return np.ones(len(analysed), bool)
    # Within its usual steps a missing frame was skipped; in a longer gap, nobody was there.
    usual, after = np.quantile(steps, 0.9, method="lower"), own.searchsorted(analysed)
    skipped = np.r_[False, steps <= usual, False][after]
    return np.asarray(np.isin(analysed, own) | ~skipped)


def read_paired(
    path: Path, video: Video, size: tuple[int, int], options: ReadOptions
) -> tuple[Detections | Tracks, list[Notice]]:
    """The rows of the video's analysed frames."""
    rows, notices = _in_pixels_of(size, path, options)
    shift = int(rows.frames.number[:1].tolist() == [0])
    own, analysed = rows.frames.number + shift, video.frames
    if len(own) and not 1 <= own[0] <= own[-1] <= video.count:
        raise InputError(
            f"has frames {own[0] - shift} to {own[-1] - shift}, but the video has {video.count}; "
            "give this video's own tracks",
            code="other_video",
        )
    if shift:
        message = f"{path} has a frame 0, so that is taken as the video's first"
        notices.append(Notice("frames_from_0", message))
    seen = _looked_at(own, analysed.number, listed=read_sequence_info(path).frames is not None)
    if seen.mean() < _FEW_FRAMES:
        message = (
            f"{path} has only {seen.mean():.0%} of the frames that are analysed; "
            "set video.analysis_rate to its own"
        )
        if seen.sum() < 2:
            raise InputError(message.removeprefix(f"{path} "), code="other_video")
        notices.append(Notice("other_frames", message))

    frames = Frames(number=analysed.number[seen], time=analysed.time[seen])
    keep = np.isin(rows.frame + shift, frames.number)
    names = [name for name in ("id", "box", "score", "label", "flags") if hasattr(rows, name)]
    columns: dict[str, Any] = {name: getattr(rows, name)[keep] for name in names}
    columns |= {"frame": rows.frame[keep] + shift, "classes": rows.classes}
    return type(rows)(frames=frames, size=size, **columns), notices
