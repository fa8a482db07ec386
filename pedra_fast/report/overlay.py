"""Writes a video with its boxes, trails and events, beside the bird's-eye view."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from ..errors import needs_extra
from ..io.atomic import replacing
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


def write_overlay(out: Path, seen: Inspection, progress: Progress) -> None:
    """It holds the analysed frames, at their own times."""
    assert seen.tracks.size is not None
    width, height = seen.tracks.size
    side = int(np.clip(height, _LEAST_HEIGHT, _MOST_HEIGHT)) // 2 * 2
    floor = Floor(seen.camera, seen.trajectories) if seen.camera and seen.trajectories else None
    camera = CameraPanel(seen, floor, (max(round(width * side / height / 2), 1) * 2, side))
    ground = GroundPanel(seen, floor, side)
    progress.frames(0, len(seen.video))
    with writing(out), replacing(out) as file, av.open(file, "w", "mp4") as container:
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
