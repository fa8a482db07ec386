"""Matches a reconstruction file to its clip's frames and picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..data import Detections, Tracks
from ..errors import InputError, naming_file
from ..io.archive import refusal
from ..io.reconstruction import Reconstruction, read_reconstruction
from ..kernels.arrays import NDArray

# Pixels that are further from square than this show that the maps are cropped or padded.
_MOST_STRETCH = 1.15
_MANY_MORE_MAPS = 1.5


def _entries(saved: Reconstruction, own: NDArray, analysed: NDArray, total: int | None) -> NDArray:
    """The file's entry for each of the frames that are numbered `own`, or -1."""
    if saved.count == 1 and saved.numbers is None:
        return np.zeros(len(own), np.int64)
    numbers = saved.numbers
    if numbers is None:
        if saved.count == total or (total is None and saved.count >= own[-1] and own[0] > 0):
            numbers = np.arange(1, saved.count + 1)
        elif saved.count == len(analysed):
            numbers = analysed
        else:
            clip = f"the video has {total}, of which {len(analysed)} are analysed"
            clip = clip if total else f"the boxes are in {len(own)}, up to frame {own[-1]}"
            raise refusal(
                f"has {saved.count} frames, but {clip}; name its own in an array `frames`"
            )
    if total is not None and numbers[-1] > total:
        raise refusal(
            f"names frame {numbers[-1]}, but the video has {total}; give this video's own"
        )
    if not (shared := np.isin(own, numbers)).any():
        raise refusal("has none of the frames that are analysed; reconstruct those, or all")
    return np.where(shared, numbers.searchsorted(own), -1)


def _refuse_spare_maps(saved: Reconstruction, last: int, total: int | None) -> None:
    """Without a video, nothing else shows that the maps are at another rate than the boxes."""
    if not total and saved.numbers is None and saved.count > _MANY_MORE_MAPS * (last + 1):
        raise refusal(
            f"has {saved.count} maps, but the boxes end at frame {last}, so their rates may "
            "differ; name each map's frame in an array `frames`"
        )


@dataclass(frozen=True)
class SavedViews:
    """A reconstruction file that is known to fit its clip."""

    path: Path
    saved: Reconstruction
    entries: NDArray  # for each analysed frame, or -1

    @classmethod
    def open(
        cls, path: Path, rows: Detections | Tracks, analysed: NDArray, total: int | None
    ) -> Self:
        """`analysed` numbers the frames that are usually analysed, of a video's `total`."""
        frame_numbers, size = rows.frames.number, rows.size
        if size is None:
            raise InputError(
                "the depth method needs the image's size; pass --size WxH", code="missing_size"
            )
        with naming_file(path):
            saved = read_reconstruction(path)
            (height, width), k = saved.depth.shape, saved.intrinsics
            stretch = np.median(k[:, 0, 0] / k[:, 1, 1]) * (size[0] / width) / (size[1] / height)
            if not 1 / _MOST_STRETCH < stretch < _MOST_STRETCH:
                raise refusal(
                    f"its {width}x{height} maps do not cover the {size[0]}x{size[1]} picture; "
                    "save maps that are neither cropped nor padded"
                )
            entries = _entries(saved, frame_numbers, analysed, total)
            _refuse_spare_maps(saved, frame_numbers[-1], total)
        return cls(path, saved, entries)
