"""Writes a video with its boxes, trails and events, beside the bird's-eye view."""

from fractions import Fraction
from functools import partial
from mmap import mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..errors import needs_extra
from ..io.atomic import replacing
from ..io.checksum import blank_checksum, fill_checksum
from ..io.overwrite import is_unedited, require_replaceable
from ..pipeline import Progress
from ..pipeline.inspection import Inspection
from ..pipeline.single import blaming, writing
from .floor import Floor

with needs_extra("video"):
    import av

    from .panels import CameraPanel, GroundPanel

# Small clips are enlarged, so that the labels can be read.
_LEAST_HEIGHT, _MOST_HEIGHT = 540, 1080
_TICK = Fraction(1, 90_000)


def check_destination(out: Path, force: bool) -> None:
    with writing(out):
        require_replaceable(out, partial(is_unedited, kind="overlay"), "--out", force)


def write_overlay(out: Path, seen: Inspection, progress: Progress, *, force: bool = False) -> None:
    with writing(out), replacing(out) as file:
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
    with av.open(file, "w", "mp4") as container:
        container.metadata["comment"] = blank_checksum("overlay")
        stream = container.add_stream("h264", options={"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height = camera.size[0] + side, side
        stream.time_base = codec.time_base = _TICK
        pictures, stamp = iter(seen.video), -1
        for done in range(1, len(seen.video) + 1):
            with blaming(seen.source):
                if (picture := next(pictures, None)) is None:
                    break
            image = np.hstack([camera.draw(picture), ground.draw(picture)])
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            stamp = max(round(picture.time / _TICK), stamp + 1)
            frame.pts, frame.time_base = stamp, _TICK
            container.mux(stream.encode(frame))
            progress.frames(done, len(seen.video))
        container.mux(stream.encode())
