"""Decodes GIF, animated WebP and PNG, and folders of frames with Pillow."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from ...errors import InputError, first_line
from ...kernels.arrays import NDArray
from ..discovery import frame_files
from .reader import FrameSource, check_frame_size, decode_error

_FORMATS = ("GIF", "WEBP", "PNG", "JPEG", "BMP", "TIFF")
_CORRUPTION_ERRORS = (
    OSError,
    EOFError,
    SyntaxError,
    IndexError,
    struct.error,
    Image.DecompressionBombError,
)
# For the numbers in file names: the largest step over the median one, and the smallest step that is
# taken for a timestamp.
_MAX_STEP_RATIO, _MIN_TIMESTAMP_STEP = 1000, 16


@contextmanager
def _open_image(path: Path, error_prefix: str = "") -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=_FORMATS) as image:
                check_frame_size(*image.size)
                yield image
        except UnidentifiedImageError:
            raise decode_error(f"{error_prefix}not an image") from None
        except _CORRUPTION_ERRORS as error:
            raise decode_error(error_prefix + first_line(error)) from None


def _to_rgb(image: Image.Image) -> NDArray:
    if image.mode.startswith("I;16"):  # convert() would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def _decode_animation(path: Path, wanted: NDArray) -> Iterator[tuple[int, NDArray]]:
    with _open_image(path) as animation:
        for index in np.flatnonzero(wanted).tolist():
            animation.seek(index)
            yield index, _to_rgb(animation)


def open_animation(path: Path) -> FrameSource:
    delays = []
    with _open_image(path) as animation:
        for frame in ImageSequence.Iterator(animation):
            frame.load()  # WebP knows a frame's delay only then
            delays.append(frame.info.get("duration") or 0)
    # Browsers make up a delay where a file says 0.
    steps, decode = np.array(delays[:-1], float), partial(_decode_animation, path)
    if not steps.all():
        return FrameSource(len(delays), None, decode)
    repeats = np.rint(steps / np.quantile(steps, 0.25)).clip(1) if len(steps) else steps
    times, ticks = np.r_[0, steps.cumsum()] / 1000, np.r_[0, repeats.cumsum()]
    return FrameSource(len(delays), times, decode, ticks=ticks)


def read_rgb_image(path: Path, error_prefix: str = "") -> NDArray:
    """An RGB image [H, W, 3], with its EXIF orientation applied."""
    with _open_image(path, error_prefix) as image:
        return _to_rgb(ImageOps.exif_transpose(image))


def _decode_files(files: list[Path], wanted: NDArray) -> Iterator[tuple[int, NDArray]]:
    for index in np.flatnonzero(wanted).tolist():
        yield index, read_rgb_image(files[index], f"{files[index].name}: ")


def _ticks_from_names(files: list[Path]) -> NDArray:
    """Each file's frame index at a constant rate, from the numbers in the names."""
    # Of the numbers in two neighbouring names, the last that differs is the frame's.
    numbers = [[float(number) for number in re.findall("[0-9]+", file.stem)] for file in files]
    changes = ([b - a for a, b in zip(*pair, strict=False) if a != b] for pair in pairwise(numbers))
    steps = np.array([change[-1] if change else 0 for change in changes])
    if not len(steps):
        return np.zeros(len(files))
    irregular = (steps <= 0) | (steps > _MAX_STEP_RATIO * np.median(steps))
    if irregular.any():
        i = int(irregular.argmax())
        raise InputError(
            f"{files[i + 1].name} does not follow {files[i].name}; keep one clip in a "
            "folder, and number its frames with one counter",
            code="uneven_frame_numbers",
        )
    # Large steps are timestamps, which are rounded.
    unit = steps.min() if steps.min() >= _MIN_TIMESTAMP_STEP else np.gcd.reduce(steps.astype(int))
    return np.append(0, np.rint(steps / unit).cumsum())


def open_folder(folder: Path, fps: float | None) -> FrameSource:
    files = frame_files(folder)
    ticks = _ticks_from_names(files)
    times = None if fps is None else ticks / fps
    return FrameSource(len(files), times, partial(_decode_files, files), ticks)
