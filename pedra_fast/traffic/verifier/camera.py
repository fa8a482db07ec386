"""Camera motion, and the alignment of an output with the observed frame.

A transform is complex [F, 2]: the similarity z -> a z + b from each frame to the first.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ..site.geometry import box_centre, box_sides

# A stationary actor is an inlier if its residual is under this fraction of the common motion.
_INLIER_FRACTION = 0.35
# A larger zoom or rotation could explain the motion of any one of three actors.
_MAX_ZOOM = 0.2


class FrameAlignment(NamedTuple):
    """Scale and translation from an output's pixels to the observed frame's plane coordinates."""

    transform: NDArray  # [2, 2]: the scales, then the translations
    view: NDArray  # the box that the output shows
    similarity: float | None  # of the registered images

    @staticmethod
    def stretched(size: tuple[int, int], extent: NDArray) -> "FrameAlignment":
        """The alignment of an output that was only resized."""
        return FrameAlignment(np.array([extent / size, (0, 0)]), np.r_[0, 0, extent], None)

    def from_pixels(self, box: NDArray) -> NDArray:
        """An output's boxes, in plane coordinates."""
        return np.asarray(box * np.tile(self.transform[0], 2) + np.tile(self.transform[1], 2))


def as_complex(points: NDArray) -> NDArray:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def camera_drift(transform: NDArray, view: NDArray) -> NDArray:
    """[F]: the mean displacement of the corners of `view`."""
    corners = as_complex(view[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    return np.asarray(np.abs((transform[:, :1] - 1) * corners + transform[:, 1:]).mean(axis=1))


def stabilize(box: NDArray, transform: NDArray) -> NDArray:
    """Maps boxes [..., F, 4] into the first frame."""
    centre = transform[:, 0] * as_complex(box_centre(box)) + transform[:, 1]
    half = box_sides(box) / 2 * np.abs(transform[:, :1])
    middle = np.stack([centre.real, centre.imag], axis=-1)
    return np.concatenate([middle - half, middle + half], axis=-1)


def _fit_similarity(now: NDArray, first: NDArray, weight: NDArray, *, may_zoom: bool) -> NDArray:
    """A weighted least-squares similarity for each frame. `now` and `weight` are [N, F]."""
    count = weight.sum(axis=0).clip(1e-9)
    source_mean, target_mean = (weight * now).sum(axis=0) / count, first @ weight / count
    variance = (weight * np.abs(now - source_mean) ** 2).sum(axis=0)
    covariance = (weight * (now - source_mean).conj() * (first[:, None] - target_mean)).sum(axis=0)
    scale = np.where(may_zoom & (variance > 1e-4), covariance / variance.clip(1e-4), 1)
    return np.stack([scale, target_mean - scale * source_mean], axis=1)


def transform_from_stationary(centres: NDArray, time: NDArray, min_drift: float) -> NDArray | None:
    """The camera's motion, from the centres [N, F, 2] of actors that should be stationary.

    None if there are fewer than two, and the identity unless most of them move together.
    """
    is_visible = ~np.isnan(centres[..., 0])
    early = is_visible & (time <= time[0] + 0.5)
    now, is_visible, early = (array[early.any(axis=1)] for array in (centres, is_visible, early))
    if len(now) < 2:
        return None
    now, identity = as_complex(np.nan_to_num(now)), np.tile([1 + 0j, 0j], (len(time), 1))
    first = (now * early).sum(axis=1) / early.sum(axis=1)
    moved = np.where(is_visible, now - first[:, None], 0)
    # The distance that more than half of the visible actors have moved.
    count = is_visible.sum(axis=0)
    distances = np.sort(np.where(is_visible, np.abs(moved), np.inf), axis=0)
    common = np.where(count >= 2, distances[(count - 1) // 2, np.arange(len(time))], 0)
    if (drift := common[frame := int(common.argmax())]) < min_drift:
        return identity
    steps, visible = moved[:, frame], is_visible[:, frame]
    agree = visible & visible[:, None] & (np.abs(steps - steps[:, None]) < _INLIER_FRACTION * drift)
    inliers, may_zoom = agree[agree.sum(axis=1).argmax()], False
    if visible.sum() >= 3:
        fit = _fit_similarity(now[:, [frame]], first, visible[:, None] * 1.0, may_zoom=True)[0]
        fits = visible & (
            np.abs(fit[0] * now[:, frame] + fit[1] - first) < _INLIER_FRACTION * drift
        )
        if fits.sum() > max(inliers.sum(), 2):
            inliers, may_zoom = fits, True
    if inliers.sum() < 2 or 2 * inliers.sum() <= visible.sum():
        return identity
    weight = is_visible * inliers[:, None] * 1.0
    transform = _fit_similarity(now, first, weight, may_zoom=may_zoom)
    known = weight.sum(axis=0) >= 1 + may_zoom
    if np.abs(transform[known, 0] - 1).max() > _MAX_ZOOM:
        return identity
    return np.stack([np.interp(time, time[known], column[known]) for column in transform.T], axis=1)
