"""The files of stored records, and copies of them that tell nothing of where they came from."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..errors import InputError, needs_extra
from ..io.encoding import write_video
from ..io.video import Video
from ..kernels.arrays import NDArray
from .records.base import File
from .records.files import checksum_of

with needs_extra("video"):
    import av

    from ..io.video.pyav import open_container

_FPS = 24
_CONTAINERS = {".mp4": "mp4", ".gif": "gif", ".mkv": "matroska"}


def intact(file: File | None, folder: Path) -> Path:
    if file is None or not (path := folder / file.path).is_file():
        raise InputError(f"{file.path if file else 'its file'} is missing, or is no single file")
    if file.sha256 not in (None, checksum_of(path)):
        raise InputError(f"{file.path} has changed since it was verified")
    return path


def write_uniform(path: Path, file: BinaryIO, size: tuple[int, int], seconds: float) -> None:
    """A model shows in a video's size, rate, length, sound and tags, so all get the same."""
    video = Video(path, fps=None, rate=2 * _FPS)
    ticks = np.arange(round(seconds * _FPS)) / _FPS + 1e-4
    shown = np.bincount(video.frames.time.searchsorted(ticks).clip(1) - 1)

    def frames() -> Iterator[NDArray]:
        for count, picture in zip(shown, video, strict=False):
            yield from [picture.image] * count

    write_video(file, frames(), _FPS, size)


def bare_copy(path: Path) -> tuple[bytes, str]:
    """The same pictures to the bit, without sound or tags, and the suffix that fits them."""
    for suffix, container in _CONTAINERS.items():
        with suppress(av.FFmpegError, ValueError, IndexError), open_container(path) as source:
            with av.open(file := io.BytesIO(), "w", container, {"fflags": "+bitexact"}) as copy:
                stream = copy.add_stream_from_template(given := source.streams.video[0])
                for packet in source.demux(given):
                    if packet.size:
                        packet.stream = stream
                        copy.mux(packet)
            return file.getvalue(), suffix
    raise InputError(f"its video fits none of {', '.join(_CONTAINERS)}; copy it yourself")
