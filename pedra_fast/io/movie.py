"""mp4, mov, webm, mkv and avi, through PyAV."""

import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from ..errors import InputError
from ..kernels.arrays import NDArray
from .footage import Footage, check_frame_size, damaged

# A playlist under a video's name must not make FFmpeg open other files or addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,gif,mpegts", "protocol_whitelist": "file"}
# Before version 19, PyAV fails on tags that are not UTF-8. From 19 on, it has no such option.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
# An intact file's header may overstate its length by these seconds and frames together.
_SLACK_SECONDS, _SLACK_FRAMES = 0.05, 3
# What an AVI that was written to a pipe holds in place of its number of frames.
_UNKNOWN_AVI_LENGTH = 1 << 30
# Encoders round an odd width, and make up for it in the pixels' shape.
_NOTABLE_PIXELS = 4


def open_container(path: Path) -> Any:
    return av.open(str(path.absolute()), options=_OPTIONS, **_LENIENT_TAGS)


@contextmanager
def _video_stream(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        with open_container(path) as container:
            stream = container.streams.best("video")
            cover = av.stream.Disposition.attached_pic
            if stream is None or stream.codec_context is None or stream.disposition & cover:
                raise InputError(
                    "has no video stream that can be decoded; export it as H.264",
                    code="unreadable_video",
                )
            yield container, stream
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise damaged(str(error.strerror).lower()) from None


def _promised_seconds(container: Any, stream: Any) -> tuple[float, bool]:
    """The length in the header, and whether it is that of the video stream alone."""
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    if container.format.name == "avi" and ticks >= _UNKNOWN_AVI_LENGTH:
        return 0, True
    if ticks:
        return float(ticks * stream.time_base), True
    whole = (container.duration or 0) / av.time_base
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        # A tool that trims a file may leave the old tag in it.
        return min(3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]), whole), True
    return whole, False


def _scan(container: Any, stream: Any) -> NDArray:
    """The sorted timestamps of the frames. Nothing is decoded, so a bad file fails early."""
    promised, video_alone = _promised_seconds(container, stream)
    stamps, reached, cut = array("q"), 0.0, False
    for packet in container.demux(stream) if video_alone else container.demux():
        # AVI stores no presentation times; its frames are shown at the decoding times.
        stamp = packet.dts if container.format.name == "avi" else packet.pts
        if stamp is None or packet.is_discard:
            continue
        reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index and packet.size:
            stamps.append(stamp)
            cut = packet.is_corrupt
    step = float((max(stamps) - min(stamps)) * stream.time_base) / len(stamps) if stamps else 0
    if cut or reached + _SLACK_FRAMES * step + _SLACK_SECONDS < promised:
        raise InputError(
            f"is cut short, after {reached:.1f} of {promised:.1f} s; copy or export it again",
            code="truncated_video",
        )
    return np.unique(stamps)


def _display_matrix(frame: Any) -> NDArray:
    """How to turn or mirror a frame: a row vector (x, y) times this is where it is shown."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    if stored is None:
        return np.eye(2)
    return np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].astype(float)


def _upright(image: NDArray, pixel_aspect: float, matrix: NDArray) -> NDArray:
    if pixel_aspect != 1:
        size = (max(round(image.shape[1] * pixel_aspect), 1), image.shape[0])
        check_frame_size(*size)
        image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = image.transpose(1, 0, 2), matrix[::-1]
    across, down = (-1 if sign < 0 else 1 for sign in matrix.diagonal())
    return np.ascontiguousarray(image[::down, ::across])


def _rgb(frame: Any, converter: Any) -> NDArray:
    try:
        return np.asarray(converter.reformat(frame, format="rgb24").to_ndarray())
    except av.FFmpegError:
        raise InputError(
            "is tagged with a colour space that FFmpeg cannot convert; export it in BT.709",
            code="unreadable_video",
        ) from None


def _decode(path: Path, stamps: NDArray, wanted: NDArray) -> Iterator[tuple[int, NDArray]]:
    with _video_stream(path) as (container, stream):
        # One thread decodes far faster than the detector runs, and reports every error.
        stream.codec_context.thread_count = 1
        pixel_aspect, matrix, previous = float(stream.sample_aspect_ratio or 1), None, -1
        converter = av.video.reformatter.VideoReformatter()  # each frame would set up a new one
        for count, frame in enumerate(container.decode(stream)):
            in_order = container.format.name == "avi" or frame.pts is None
            index = count if in_order else int(np.searchsorted(stamps, frame.pts))
            if frame.is_corrupt:
                raise damaged(f"frame {index + 1} is corrupt")
            if matrix is None:
                matrix = _display_matrix(frame)
            if previous < index < len(wanted) and wanted[index]:
                previous = index
                yield index, _upright(_rgb(frame, converter), pixel_aspect, matrix)


def open_movie(path: Path) -> Footage:
    with _video_stream(path) as (container, stream):
        check_frame_size(*(size := (stream.codec_context.width, stream.codec_context.height)))
        is_square = abs((stream.sample_aspect_ratio or 1) - 1) * size[0] < _NOTABLE_PIXELS
        stamps, tick = _scan(container, stream), stream.time_base
    times = (stamps - stamps[:1]).astype(float) * tick.numerator / tick.denominator
    return Footage(
        len(stamps), times, partial(_decode, path, stamps), None, None if is_square else size
    )
