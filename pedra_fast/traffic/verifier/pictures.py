"""Compares grey pictures in the frame of a scenario's own."""

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..plane import extent_of, grown
from .sightings import Framing

with needs_extra("video"):
    import cv2

    from ...motion.registration import downsample, register

_WIDTH, _LEAST_LIKENESS, _NARROWEST = 960, 0.3, 6
# In grey levels: a patch with less contrast could match anything, and a change that counts.
_PLAIN, _CHANGED = 3, 25
# A patch is without this share of its box on each side, where the road shows.
_TRIM = 0.1


def framing_of(observed: NDArray | None, image: NDArray, extent: NDArray) -> Framing:
    """Generators resize, crop and pad. One that has redrawn the scene is taken to have resized."""
    plain = Framing.stretched((image.shape[1], image.shape[0]), extent)
    if observed is None:
        return plain
    match = register(observed, image)
    if match.likeness < _LEAST_LIKENESS:
        return plain._replace(likeness=max(match.likeness, 0))
    map = match.transform * extent / observed.shape[1::-1]
    view = (match.picture.reshape(2, 2) * map[0] + map[1]).clip(0, extent).ravel()
    return Framing(map, view, match.likeness)


class Canvas:
    def __init__(self, extent: NDArray, width: int, widest: int = _WIDTH) -> None:
        self.zoom = min(width, widest)
        self.size = np.rint(extent * self.zoom).clip(1).astype(int)

    def drawn(self, image: NDArray, map: NDArray) -> NDArray:
        scale, shift = map * self.zoom
        size = np.array(image.shape[1::-1])
        small = downsample(image, size * scale.clip(max=1))
        scale = scale * size / small.shape[1::-1]
        warp = np.c_[np.diag(scale), shift + scale / 2 - 0.5]
        return np.asarray(
            cv2.warpAffine(small, warp, self.size.tolist(), borderMode=cv2.BORDER_REPLICATE)
        )

    def _corners(self, box: NDArray) -> NDArray:
        return np.asarray(np.rint(box * self.zoom).clip(0, np.tile(self.size, 2)), int)

    def mask(self, boxes: NDArray, growth: float) -> NDArray:
        """Each box is grown by a share of its sides, for its shadow."""
        mask, boxes = np.zeros(self.size[::-1], bool), boxes[~np.isnan(boxes[..., 0])]
        corners = self._corners(grown(boxes, growth))
        for left, top, right, bottom in np.unique(corners, axis=0).tolist():
            mask[top:bottom, left:right] = True
        return mask

    def search(
        self, source: NDArray, box: NDArray, image: NDArray, guess: NDArray, reach: NDArray | float
    ) -> tuple[float, NDArray]:
        """How like the patch `box` of `source` the best place near `guess` is, and that place."""
        trim = _TRIM * (box[[2, 3, 0, 1]] - box)
        left, top, right, bottom = self._corners(box + trim).tolist()
        patch = source[top:bottom, left:right]
        around = max(reach, 2 / self.zoom) * np.array([-1, -1, 1, 1])
        near = self._corners(guess + trim + around).tolist()
        window = image[near[1] : near[3], near[0] : near[2]]
        is_unfit = min(patch.shape) < _NARROWEST or np.less(window.shape, patch.shape).any()
        if is_unfit or patch.std() < _PLAIN:
            return 0.0, guess
        _, best, _, at = cv2.minMaxLoc(cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED))
        found = window[at[1] : at[1] + len(patch), at[0] : at[0] + patch.shape[1]]
        # Correlation alone would follow an actor that fades to nothing.
        contrast = min(2 * found.std() / patch.std(), 1)
        step = np.add(at, near[:2]) - (left, top)
        return float(best * contrast), box + np.tile(step, 2) / self.zoom


def laid_over(observed: NDArray, edited: NDArray) -> NDArray:
    """The edited picture in the observed one's frame, which shows where that has been cropped."""
    width, extent = observed.shape[1], extent_of((observed.shape[1], observed.shape[0]))
    framing, canvas = framing_of(observed, edited, extent), Canvas(extent, width, width)
    is_shown = canvas.mask(framing.view[None], 0)[..., None]
    return np.where(is_shown, canvas.drawn(edited, framing.map), observed)


def changed_share(before: NDArray, after: NDArray, ignored: NDArray) -> float | None:
    """The share of the rest that no change of brightness, contrast or sharpness explains."""
    if ignored.mean() > 0.9:
        return None
    a, b = (cv2.GaussianBlur(own, (0, 0), 3)[~ignored].astype(float) for own in (before, after))
    gain = np.clip(a.std() / max(b.std(), 1e-6), 0.5, 2)
    return float(np.mean(np.abs((error := a - gain * b) - np.median(error)) > _CHANGED))
