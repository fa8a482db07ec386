"""Asks for a clip's cameras and depth in overlapping chunks that fit in memory."""

from collections.abc import Iterator
from math import ceil
from typing import Protocol

import numpy as np

from ...data import Views
from ...errors import InputError
from ...kernels.arrays import NDArray

FEWEST_FRAMES = 2


class Source(Protocol):
    """Frames are indices into the analysed ones. No chunk starts before an earlier one."""

    frames: NDArray  # those that it can give
    most_frames: int  # in one chunk
    keyframes: NDArray  # those that have metric depth
    metres_per_unit: float | None  # where the depth's own unit is known

    def views(self, frames: NDArray) -> Views:
        """Raises MemoryError if they are too many."""

    def metres(self, frame: int, size: tuple[int, int]) -> NDArray:
        """The metric depth of a keyframe of the last chunk. `size` is fine enough."""


def chunks_of(
    source: Source, cuts: NDArray, peopled: NDArray, overlap: int
) -> Iterator[tuple[NDArray, Views]]:
    """None spans a cut. Those that hold none of the `peopled` frames are passed over."""
    most = max(source.most_frames, FEWEST_FRAMES)
    for shot in np.split(source.frames, source.frames.searchsorted(cuts)):
        left = shot
        while len(left):
            shared = min(overlap, most // 2)
            # Equal lengths, since a short last chunk would be reconstructed poorly.
            count = max(ceil((len(left) - shared) / (most - shared)), 1)
            frames = left[: ceil((len(left) - shared) / count) + shared]
            if np.isin(frames, peopled).any():
                try:
                    views = source.views(frames)
                except MemoryError:
                    if len(frames) <= FEWEST_FRAMES:
                        raise InputError(
                            f"not even {len(frames)} of its frames can be reconstructed in the "
                            "memory that is free; free some, or use --geometry people",
                            code="too_large",
                        ) from None
                    most = max(len(frames) // 2, FEWEST_FRAMES)
                    continue
                yield frames, views
                del views  # before the next are made
            left = left[len(frames) - shared :] if count > 1 else left[:0]
