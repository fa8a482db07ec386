"""What the pixels add to the boxes."""

from dataclasses import dataclass, replace

import numpy as np

from ..data import CameraMotion
from ..kernels.arrays import NDArray

# A box's colours are the means of so many bands from head to foot, over this share of its width.
BANDS, _WIDTH_SHARE = 6, 0.4


@dataclass(frozen=True, kw_only=True)
class Cues:
    colours: NDArray | None = None  # [N, 3 * BANDS], for each detection
    tracklets: NDArray | None = None  # [N]: the detections that optical flow joined share a number
    # [F, 2], complex a and b: pixel z = x + iy shows what a z + b does in its shot's first.
    to_first_frame: NDArray | None = None
    scene: CameraMotion | None = None

    def of_rows(self, keep: NDArray | slice) -> "Cues":
        colours, tracklets = (
            None if a is None else a[keep] for a in (self.colours, self.tracklets)
        )
        return replace(self, colours=colours, tracklets=tracklets)

    @property
    def cuts(self) -> NDArray:
        return self.scene.cuts if self.scene else np.zeros(0, np.int64)

    def stabilised(self, box: NDArray, frame: NDArray) -> NDArray:
        """Boxes of the frames with these indices, in the pixels of their shot's first frame."""
        return box if self.to_first_frame is None else _moved(box, *self.to_first_frame[frame].T)

    def in_frame(self, box: NDArray, frame: NDArray) -> NDArray:
        """The inverse of `stabilised`."""
        if self.to_first_frame is None:
            return box
        scale, shift = self.to_first_frame[frame].T
        return _moved(box, 1 / scale, -shift / scale)


NO_CUES = Cues()


def colours_of(image: NDArray, boxes: NDArray) -> NDArray:
    """In CIELAB, from a grid of samples in the middle of each box."""
    import cv2

    rows, columns = 4 * BANDS, 6
    down = (np.arange(rows) + 0.5) / rows
    across = 0.5 + _WIDTH_SHARE * np.linspace(-0.5, 0.5, columns)
    y = (boxes[:, 1:2] + boxes[:, 3:] * down).astype(int).clip(0, image.shape[0] - 1)
    x = (boxes[:, :1] + boxes[:, 2:3] * across).astype(int).clip(0, image.shape[1] - 1)
    samples = image[y[:, :, None], x[:, None]].reshape(-1, 1, 3)
    lab = cv2.cvtColor(samples, cv2.COLOR_RGB2LAB) if len(boxes) else samples
    bands = lab.reshape(len(boxes), BANDS, rows * columns // BANDS, 3)
    return np.asarray(bands.mean(axis=2, dtype=np.float32).reshape(len(boxes), 3 * BANDS))


def _moved(box: NDArray, scale: NDArray, shift: NDArray) -> NDArray:
    """Upright boxes whose centres z have gone to `scale` z + `shift`."""
    centre = scale * (box[:, 0] + box[:, 2] / 2 + 1j * (box[:, 1] + box[:, 3] / 2)) + shift
    size = box[:, 2:] * np.abs(scale)[:, None]
    return np.hstack([np.column_stack([centre.real, centre.imag]) - size / 2, size])
