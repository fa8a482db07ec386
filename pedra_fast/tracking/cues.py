"""What the pixels add to the boxes."""

from dataclasses import dataclass, replace

import numpy as np

from ..data import Scene
from ..kernels.arrays import Host

# A box's colours are the means of so many bands from head to foot, over this share of its width.
BANDS, _WIDTH_SHARE = 6, 0.4


@dataclass(frozen=True, kw_only=True)
class Cues:
    colours: Host | None = None  # [N, 3 * BANDS], for each detection
    # [F, 2], complex a and b: pixel z = x + iy shows what a z + b does in its shot's first.
    to_first_frame: Host | None = None
    scene: Scene | None = None

    def of_rows(self, keep: Host | slice) -> "Cues":
        return self if self.colours is None else replace(self, colours=self.colours[keep])


NO_CUES = Cues()


def colours_of(image: Host, boxes: Host) -> Host:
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


def moved(box: Host, scale: Host, shift: Host) -> Host:
    """Upright boxes whose centres z have gone to `scale` z + `shift`."""
    centre = scale * (box[:, 0] + box[:, 2] / 2 + 1j * (box[:, 1] + box[:, 3] / 2)) + shift
    size = box[:, 2:] * np.abs(scale)[:, None]
    return np.hstack([np.column_stack([centre.real, centre.imag]) - size / 2, size])
