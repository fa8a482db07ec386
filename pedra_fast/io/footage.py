"""What every kind of video has in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..kernels.arrays import NDArray

MAX_PIXELS = 8192 * 8192
# A more elongated frame cannot be resized to a network's input.
MAX_ASPECT = 32


@dataclass(frozen=True)
class FrameSource:
    """What a decoder provides: the frame count, timestamps and pixels.

    `times` is in seconds, or None if the file has no timestamps. `decode(wanted)` takes a mask over
    the frames, and yields (index, upright RGB image).
    """

    count: int
    times: NDArray | None
    decode: Callable[[NDArray], Iterator[tuple[int, NDArray]]]
    # Each frame's index at a constant rate, where frames are repeated or missing.
    ticks: NDArray | None = None
    stored_size: tuple[int, int] | None = None  # only if the pixels are not square


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise InputError(
            f"its frames are {width}x{height}; the limits are 8192x8192 pixels in all and "
            f"{MAX_ASPECT} to 1, so scale or crop it",
            code="too_large",
        )


def decode_error(cause: str) -> InputError:
    return InputError(
        f"cannot be decoded ({cause}); it may be cut short or damaged, so copy or export it again",
        code="unreadable_video",
    )
