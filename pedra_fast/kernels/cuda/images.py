"""Launches the resizing of a network's input."""

from collections.abc import Sequence

import numpy as np

from .. import programs
from ..arrays import Array
from .library import cupy, launch


def resize_and_pad(
    images: Sequence[Array], size: tuple[int, int], canvas: tuple[int, int], padding: int
) -> Array:
    """Resizes uint8 images [H, W, 3], or crops of such, into one padded batch."""
    rows = [(image.data.ptr, image.strides[0], *image.shape[1::-1]) for image in images]
    table = cupy.asarray(np.array(rows, np.int64))
    batch = cupy.empty((len(images), canvas[1], canvas[0], 3), np.uint8)
    arguments = table.view(np.uint8), len(images), *size, *canvas, padding, batch
    launch(programs.RESIZE, "resize_and_pad", len(images) * canvas[1], *arguments)
    return batch
