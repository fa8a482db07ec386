"""Decodes a clip's video: now, ahead of its turn, or again for a few frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Frames
from ..errors import InputError
from ..io.discovery import frame_files
from ..io.prefetch import Prefetcher
from ..io.video import Frame, Video, frames_at_rate
from ..io.video.reader import decode_error
from ..io.video.tensors import InMemoryVideo, TensorClip
from ..kernels import get_num_threads
from ..kernels.arrays import NDArray
from .clip import ClipSpec
from .models import Models

_MAX_PREFETCHED_VIDEOS = 8
_PREFETCHED_BYTES_PER_VIDEO = 128 << 20
_CLOSEUP_RATE = 2.5


def file_stamp(clip: ClipSpec) -> tuple[object, ...]:
    """The name, size and time of its file, or of each of its frames."""
    files = frame_files(clip.path) if clip.path.is_dir() else [clip.path]
    return tuple((file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files)


@dataclass(frozen=True)
class VideoSource:
    """A clip's pixels, and the networks that are to see them."""

    clip: ClipSpec
    models: Models
    stamp: tuple[object, ...] | None = None  # for a video that is opened again in a later call

    def open(self) -> Video | InMemoryVideo:
        if isinstance(self.clip.data, TensorClip):
            gpu, settings = self.models.hardware.gpu, self.models.config.settings
            return self.clip.data.read(settings.video.analysis_rate, gpu.device.id if gpu else None)
        return self.open_file()

    def open_file(self) -> Video:
        clip, config = self.clip, self.models.config
        if self.stamp and self.stamp != file_stamp(clip):
            raise InputError("has changed since `detect`; detect it again", code="unreadable")
        rate = config.settings.video.analysis_rate
        return Video(clip.path, fps=clip.fps or config.options.fps, rate=rate)


def _video_then_frames(source: VideoSource) -> Iterator[Any]:
    yield (video := source.open_file())
    yield from video


def _bytes_of(item: Video | Frame) -> int:
    return item.image.nbytes if isinstance(item, Frame) else 0


class VideoPrefetcher:
    """Decodes the coming videos on threads, so that a GPU does not wait for one."""

    def __init__(self, sources: Iterable[VideoSource] = ()) -> None:
        self._coming = deque(sources)
        self._running: deque[tuple[ClipSpec, Prefetcher[Any]]] = deque()

    def open(self, source: VideoSource) -> tuple[Video | InMemoryVideo, Iterable[Frame]]:
        """The video and its analysed frames. Videos that came before it are dropped."""
        depth = min(max(get_num_threads() // 2, 2), _MAX_PREFETCHED_VIDEOS)
        while source.clip.is_footage and (self._coming or self._running):
            while self._coming and len(self._running) < depth:
                coming = self._coming.popleft()
                decoder = Prefetcher(
                    _video_then_frames(coming), _PREFETCHED_BYTES_PER_VIDEO, _bytes_of
                )
                self._running.append((coming.clip, decoder))
            clip, decoder = self._running[0]
            if clip is source.clip:
                return next(decoder), decoder
            self._running.popleft()[1].close()
        video = source.open()
        return video, video

    def close(self) -> None:
        for _, decoder in self._running:
            decoder.close()


def closeup_frames(frames: Frames) -> NDArray:
    """Indices of the frames in which events are confirmed. They lie half-way between the default
    keyframes, so the detector has not seen them."""
    time = frames.time - frames.time[0] + 0.5 / _CLOSEUP_RATE
    return np.flatnonzero(frames_at_rate(time, _CLOSEUP_RATE))


class FrameBuffer:
    """Gives the frames with these `numbers`, which are asked for in nearly rising order. Beside
    those that were `kept`, it buffers the last `seconds`, and decodes anew for an earlier frame."""

    def __init__(
        self, source: VideoSource, numbers: NDArray, seconds: float, kept: dict[int, Frame]
    ) -> None:
        self._source, self._seconds, self._kept = source, seconds, kept
        self._numbers = np.setdiff1d(numbers, [*kept])
        self._video: Video | InMemoryVideo | None = None
        self._stream: Iterator[Frame] = iter(())
        self._buffer: dict[int, Frame] = {}

    def __call__(self, number: int) -> Frame:
        if number in self._kept:
            return self._kept[number]
        if not self._buffer or number < min(self._buffer):
            self._video = self._source.open() if self._video is None else self._video
            self._stream, self._buffer = iter(self._video.at(self._numbers)), {}
        while number not in self._buffer:
            if (frame := next(self._stream, None)) is None:
                raise decode_error(f"frame {number} does not decode a second time")
            oldest = frame.time - self._seconds
            self._buffer = {n: held for n, held in self._buffer.items() if held.time >= oldest}
            self._buffer[frame.number] = frame
        return self._buffer[number]
