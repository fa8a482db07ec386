"""How a picture is laid on VGGT's input, and how its answer is read back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.camera import Views
from ...errors import UnmeasurableError, needs_extra
from ...io.poses import decode_vggt_poses
from ...kernels.arrays import NDArray
from ..preprocess import Size
from ..runtimes.base import NamedArrays

LONG_SIDE, PATCH = 518, 14


@dataclass(frozen=True)
class Framing:
    """VGGT's input is always 518 wide. Its own default crops a portrait to a square, which would
    lose the feet, so a portrait is padded to one with white instead, as its `pad` mode does."""

    size: Size  # of the picture, once resized

    @classmethod
    def of(cls, picture: Size) -> Self:
        zoom = LONG_SIDE / max(picture)
        width, height = (max(round(side * zoom / PATCH), 1) * PATCH for side in picture)
        return cls((width, height))

    @property
    def canvas(self) -> Size:
        return LONG_SIDE, self.size[1]

    @property
    def _columns(self) -> slice:
        """Both widths are even, so the picture's centre is the canvas's."""
        margin = (LONG_SIDE - self.size[0]) // 2
        return slice(margin, margin + self.size[0])

    def pixels(self, images: Sequence[NDArray]) -> NDArray:
        """[S, 3, height, 518], from 0 to 1."""
        with needs_extra("video"):
            from PIL import Image

        batch = np.ones((len(images), 3, *self.canvas[::-1]), np.float32)
        for target, image in zip(batch, images, strict=True):
            resized = Image.fromarray(image).resize(self.size, Image.Resampling.BICUBIC)
            target[..., self._columns] = np.asarray(resized).transpose(2, 0, 1) / np.float32(255)
        return batch

    def views(self, answer: NamedArrays) -> Views:
        if (cameras := decode_vggt_poses(answer["pose_enc"], self.canvas, self.size)) is None:
            raise UnmeasurableError(
                "VGGT found no camera for a frame; try --geometry people", code="no_usable_geometry"
            )
        depth, confidence = (answer[name][..., self._columns] for name in ("depth", "depth_conf"))
        # Both come from an exponential, which can overflow.
        is_known = np.isfinite(depth) & (depth > 0) & np.isfinite(confidence)
        return Views(
            intrinsics=cameras[0],
            extrinsics=cameras[1],
            depth=np.where(is_known, depth, np.float32(np.nan)),
            confidence=np.where(is_known, confidence, np.float32(1)),
        )
