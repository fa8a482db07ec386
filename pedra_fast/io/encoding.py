"""Writes H.264 in MP4."""

from collections.abc import Iterable
from fractions import Fraction
from typing import BinaryIO

from ..errors import needs_extra
from ..kernels.arrays import NDArray

with needs_extra("onnx"):
    import av

# A whole number of these lies between the frames at every usual rate, and at 7 a second.
_TIME_BASE = Fraction(1, 1_260_000)


def write_timed_video(
    file: BinaryIO,
    frames: Iterable[tuple[float, NDArray]],
    *,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    crf: int = 23,
    full_chroma: bool = False,
    comment: str | None = None,
) -> None:
    """Each frame is a time in seconds and an RGB image, which is scaled to `size` if given.
    Browsers play only 4:2:0, which rounds the size up to even numbers; `full_chroma` is 4:4:4."""
    with av.open(file, "w", "mp4") as container:
        if comment:
            container.metadata["comment"] = comment
        rate = Fraction(fps).limit_denominator(1001) if fps else None
        options = {"crf": str(crf), "preset": "veryfast"}
        stream = container.add_stream("h264", rate=rate, options=options)
        codec, pts = stream.codec_context, -1
        codec.pix_fmt = "yuv444p" if full_chroma else "yuv420p"
        stream.time_base = codec.time_base = _TIME_BASE
        for time, image in frames:
            if pts < 0:
                sides = size or image.shape[1::-1]
                codec.width, codec.height = (n if full_chroma else n + n % 2 for n in sides)
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            pts = max(round(time / _TIME_BASE), pts + 1)
            frame.pts, frame.time_base = pts, _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_video(
    file: BinaryIO, images: Iterable[NDArray], fps: int, size: tuple[int, int] | None = None
) -> None:
    frames = ((number / fps, image) for number, image in enumerate(images))
    write_timed_video(file, frames, fps=fps, size=size)
