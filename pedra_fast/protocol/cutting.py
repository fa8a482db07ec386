"""Cuts a recording into stretches of one length, and writes each with its first frame."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..errors import InputError, needs_extra, required_clip
from ..io.encoding import write_timed_video
from ..io.video import Frame
from ..kernels.arrays import NDArray
from .recordings import Recording

with needs_extra("video"):
    from PIL import Image

# Timestamps are often rounded to a millisecond.
_SLACK = 0.002


def stretches(times: NDArray, seconds: float, most: int | None) -> list[range]:
    """The frame numbers of each. No frame is in two, and `most` are spread over the whole."""
    found, first = [], 0
    end_of_video = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0)
    while first < len(times) and times[first] + seconds <= end_of_video + _SLACK:
        end = int(times.searchsorted(times[first] + seconds - _SLACK))
        found.append(range(first + 1, end + 1))
        first = end
    if not found:
        raise InputError(
            f"lasts {end_of_video:.3g} s, which is under {seconds:g}; pass a smaller --seconds",
            code="too_short",
        )
    count = min(most or len(found), len(found))
    return [found[(2 * place + 1) * len(found) // (2 * count)] for place in range(count)]


def pictures_in(recording: Recording, chosen: list[range]) -> Iterator[Iterator[Frame]]:
    """Each stretch's, in one pass over the video. They must be taken in order."""

    def stream() -> Iterator[Frame]:
        with required_clip(recording.path):
            numbers = np.concatenate(chosen)
            pictures = iter(recording.video.at(numbers))
            for number in numbers:
                if (picture := next(pictures, None)) is None or picture.number != number:
                    raise InputError(f"frame {number} does not come out; copy or export it again")
                yield picture

    pictures = stream()
    return (islice(pictures, len(own)) for own in chosen)


def write_stretch(pictures: Iterable[Frame], fps: float, start_frame: Path, clip: Path) -> None:
    """The clip begins with the start frame, as a generated one does, and plays in real time."""
    first = next(pictures := iter(pictures))
    Image.fromarray(first.image).save(start_frame)
    frames = ((frame.time - first.time, frame.image) for frame in chain([first], pictures))
    with clip.open("w+b") as file:
        write_timed_video(file, frames, fps=fps, crf=8, full_chroma=True)
