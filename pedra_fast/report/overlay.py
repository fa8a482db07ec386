"""Writes a video with its boxes, trails and events, beside the bird's-eye view."""

from collections.abc import Iterator
from functools import partial
from mmap import mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..errors import needs_extra, required_clip
from ..io.checksum import blank_checksum, fill_checksum
from ..io.output import is_unedited, output_errors, require_replaceable, staged_file
from ..kernels.arrays import NDArray
from ..pipeline import Progress
from ..pipeline.inspection import Inspection
from .floor import Floor

with needs_extra("video"):
    from ..io.encoding import write_timed_video
    from .panels import CameraPanel, GroundPanel

# Small clips are enlarged, so that the labels can be read.
_LEAST_HEIGHT, _MOST_HEIGHT = 540, 1080


def check_destination(out: Path, force: bool) -> None:
    with output_errors(out):
        require_replaceable(out, partial(is_unedited, kind="overlay"), "--out", force)


def write_overlay(out: Path, seen: Inspection, progress: Progress, *, force: bool = False) -> None:
    with output_errors(out), staged_file(out) as file:
        _encode(file, seen, progress)
        file.flush()
        with mmap(file.fileno(), 0) as content:
            fill_checksum(content, "overlay")
        check_destination(out, force)


def _encode(file: BinaryIO, seen: Inspection, progress: Progress) -> None:
    """It holds the analysed frames, at their own times."""
    assert seen.tracks.size is not None
    width, height = seen.tracks.size
    side = int(np.clip(height, _LEAST_HEIGHT, _MOST_HEIGHT)) // 2 * 2
    floor = Floor(seen.camera, seen.trajectories) if seen.camera and seen.trajectories else None
    camera = CameraPanel(seen, floor, (max(round(width * side / height / 2), 1) * 2, side))
    ground = GroundPanel(seen, floor, side)
    progress.frames(0, len(seen.video))

    def frames() -> Iterator[tuple[float, NDArray]]:
        with required_clip(seen.source):
            for done, frame in enumerate(seen.video, 1):
                yield frame.time, np.hstack([camera.draw(frame), ground.draw(frame)])
                progress.frames(done, len(seen.video))

    write_timed_video(file, frames(), crf=20, comment=blank_checksum("overlay"))
