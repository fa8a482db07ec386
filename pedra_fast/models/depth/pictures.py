import numpy as np

from ...errors import InputError
from ...kernels.arrays import NDArray
from ..preprocess import Size


def picture_size(image: NDArray) -> Size:
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(
            f"image: expected uint8 [H, W, 3], got {image.dtype} {list(image.shape)}; pass RGB"
        )
    return image.shape[1], image.shape[0]
