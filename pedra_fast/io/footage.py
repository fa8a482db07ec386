"""What every kind of video has in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..kernels.arrays import NDArray

MOST_PIXELS = 8192 * 8192
# Longer and thinner than any camera's picture, a frame cannot be fitted to a network.
MOST_ASPECT = 32


@dataclass(frozen=True)
class Footage:
    """`times` holds every frame's time in seconds, or is None where the file has none.

    `decode(wanted)` takes a flag for each frame, and streams (index, upright RGB image).
    """

    count: int
    times: NDArray | None
    decode: Callable[[NDArray], Iterator[tuple[int, NDArray]]]
    # Each frame's place on an even clock, where pictures are held or missing.
    places: NDArray | None = None
    stored_size: tuple[int, int] | None = None  # where its pixels are not square


def check_frame_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS or max(width, height) > MOST_ASPECT * min(width, height):
        raise InputError(
            f"its frames are {width}x{height}; the limits are 8192x8192 pixels in all and "
            f"{MOST_ASPECT} to 1, so scale or crop it",
            code="too_large",
        )


def damaged(cause: str) -> InputError:
    return InputError(
        f"cannot be decoded ({cause}); it may be cut short or damaged, so copy or export it again",
        code="unreadable_video",
    )
