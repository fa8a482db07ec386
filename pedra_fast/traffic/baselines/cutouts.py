"""Road users cut out of a picture, and the picture without them."""

from typing import NamedTuple

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..plane import grown

with needs_extra("video"):
    import cv2

# As a share of a box, on each side; and in grey levels from the road.
_MARGIN, _DIFFERS = 0.12, 28


def _corners(box: NDArray, image: NDArray) -> list[int]:
    wide = grown(box, _MARGIN) * image.shape[1]
    near = np.floor(wide[:2]).clip(0, np.subtract(image.shape[1::-1], 1))
    return [*map(int, near), *map(int, np.ceil(wide[2:]).clip(near + 1, image.shape[1::-1]))]


def without(image: NDArray, boxes: list[NDArray]) -> NDArray:
    holes = np.zeros(image.shape[:2], np.uint8)
    for left, top, right, bottom in (_corners(box, image) for box in boxes):
        holes[top:bottom, left:right] = 1
    return np.asarray(cv2.inpaint(image, holes, 5, cv2.INPAINT_TELEA))


class Cutout(NamedTuple):
    colours: NDArray
    alpha: NDArray
    box: NDArray  # in its own pixels

    @staticmethod
    def of(image: NDArray, empty: NDArray, box: NDArray) -> "Cutout":
        left, top, right, bottom = _corners(box, image)
        part = np.s_[top:bottom, left:right]
        differs = cv2.absdiff(image[part], empty[part]).max(axis=2) > _DIFFERS
        whole = cv2.morphologyEx(differs.astype(np.float32), cv2.MORPH_CLOSE, np.ones((7, 7)))
        own = box * image.shape[1] - (left, top, left, top)
        return Cutout(image[part], cv2.GaussianBlur(whole, (3, 3), 0), own)

    def paste(self, image: NDArray, box: NDArray, *, mirrored: bool = False) -> None:
        """So that it fills `box`."""
        ends = (box * image.shape[1])[[2, 1, 0, 3] if mirrored else slice(None)]
        scale = (ends[2:] - ends[:2]) / (self.box[2:] - self.box[:2])
        warp, size = np.c_[np.diag(scale), ends[:2] - scale * self.box[:2]], image.shape[1::-1]
        alpha = cv2.warpAffine(self.alpha, warp, size)
        colours = cv2.warpAffine(self.colours, warp, size, borderMode=cv2.BORDER_REPLICATE)
        image[:] = cv2.blendLinear(colours, image, alpha, 1 - alpha)
