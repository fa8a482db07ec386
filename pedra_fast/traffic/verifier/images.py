"""Image registration, template matching and change detection in the observed frame."""

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..site.geometry import expand_box, image_extent
from .camera import FrameAlignment

with needs_extra("onnx"):
    import cv2

    from ...motion.registration import downsample, register

_WIDTH, _MIN_SIMILARITY, _MIN_PATCH_SIDE = 960, 0.3, 6
# In grey levels: a template with less contrast could match anything; and the change threshold.
_MIN_PATCH_STD, _CHANGE_THRESHOLD = 3, 25
# A template omits this fraction of its box on each side, where the road shows.
_TRIM = 0.1


def align_frame(observed: NDArray | None, image: NDArray, extent: NDArray) -> FrameAlignment:
    """Registers an output, which may be resized, cropped or padded, with the observed frame. An
    output that does not register is taken to be only resized."""
    stretched = FrameAlignment.stretched((image.shape[1], image.shape[0]), extent)
    if observed is None:
        return stretched
    match = register(observed, image)
    if match.likeness < _MIN_SIMILARITY:
        return stretched._replace(similarity=max(match.likeness, 0))
    transform = match.transform * extent / observed.shape[1::-1]
    view = (match.picture.reshape(2, 2) * transform[0] + transform[1]).clip(0, extent).ravel()
    return FrameAlignment(transform, view, match.likeness)


class Canvas:
    """The observed frame's pixel grid, at most `max_width` wide, on which images are compared."""

    def __init__(self, extent: NDArray, width: int, max_width: int = _WIDTH) -> None:
        self.zoom = min(width, max_width)
        self.size = np.rint(extent * self.zoom).clip(1).astype(int)

    def warp(self, image: NDArray, transform: NDArray) -> NDArray:
        scale, shift = transform * self.zoom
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
        """A mask of the boxes, each padded by the fraction `growth` to include its shadow."""
        mask, boxes = np.zeros(self.size[::-1], bool), boxes[~np.isnan(boxes[..., 0])]
        corners = self._corners(expand_box(boxes, growth))
        for left, top, right, bottom in np.unique(corners, axis=0).tolist():
            mask[top:bottom, left:right] = True
        return mask

    def match_template(
        self, source: NDArray, box: NDArray, image: NDArray, guess: NDArray, radius: NDArray | float
    ) -> tuple[float, NDArray]:
        """Finds the template `box` of `source` within `radius` of `guess` in `image`. Returns the
        normalized cross-correlation, reduced where contrast is lost, and the matched box."""
        trim = _TRIM * (box[[2, 3, 0, 1]] - box)
        left, top, right, bottom = self._corners(box + trim).tolist()
        patch = source[top:bottom, left:right]
        margin = max(radius, 2 / self.zoom) * np.array([-1, -1, 1, 1])
        window_box = self._corners(guess + trim + margin).tolist()
        window = image[window_box[1] : window_box[3], window_box[0] : window_box[2]]
        is_too_small = (
            min(patch.shape) < _MIN_PATCH_SIDE or np.less(window.shape, patch.shape).any()
        )
        if is_too_small or patch.std() < _MIN_PATCH_STD:
            return 0.0, guess
        _, best, _, peak = cv2.minMaxLoc(cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED))
        matched = window[peak[1] : peak[1] + len(patch), peak[0] : peak[0] + patch.shape[1]]
        # Correlation alone would follow an actor that fades to nothing.
        contrast = min(2 * matched.std() / patch.std(), 1)
        step = np.add(peak, window_box[:2]) - (left, top)
        return float(best * contrast), box + np.tile(step, 2) / self.zoom


def warp_onto(observed: NDArray, edited: NDArray) -> NDArray:
    """The edited image in the observed frame, whose pixels fill in what the editor cropped."""
    width, extent = observed.shape[1], image_extent((observed.shape[1], observed.shape[0]))
    alignment, canvas = align_frame(observed, edited, extent), Canvas(extent, width, width)
    is_shown = canvas.mask(alignment.view[None], 0)[..., None]
    return np.where(is_shown, canvas.warp(edited, alignment.transform), observed)


def changed_fraction(before: NDArray, after: NDArray, ignored: NDArray) -> float | None:
    """The fraction of pixels, outside `ignored`, whose change is not brightness, contrast or
    blur."""
    if ignored.mean() > 0.9:
        return None
    a, b = (cv2.GaussianBlur(image, (0, 0), 3)[~ignored].astype(float) for image in (before, after))
    gain = np.clip(a.std() / max(b.std(), 1e-6), 0.5, 2)
    return float(np.mean(np.abs((error := a - gain * b) - np.median(error)) > _CHANGE_THRESHOLD))
