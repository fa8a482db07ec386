"""Writes plain H.264 that any browser plays."""

from collections.abc import Iterable
from typing import BinaryIO

from ..errors import needs_extra
from ..kernels.arrays import NDArray

with needs_extra("video"):
    import av


def write_video(
    file: BinaryIO, frames: Iterable[NDArray], fps: int, size: tuple[int, int] | None = None
) -> None:
    """Frames are RGB, and are scaled to `size`, or else to their own, in even numbers."""
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("h264", rate=fps, options={"preset": "veryfast"})
        for number, image in enumerate(frames):
            if not number:
                codec = stream.codec_context
                codec.width, codec.height = (side + side % 2 for side in size or image.shape[1::-1])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
