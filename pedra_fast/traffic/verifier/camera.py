"""The camera's drift. A map is [F, 2], complex a and b: the point z of a frame shows a z + b."""

import numpy as np

from ...kernels.arrays import NDArray
from ..plane import centre_of, sides_of

# Those who stand move as one if each is off by less than this share of their common motion.
_AGREEMENT = 0.35
# A larger zoom or turn could explain the motion of any one of three.
_MOST_ZOOM = 0.2


def as_complex(points: NDArray) -> NDArray:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def drift_of(map: NDArray, view: NDArray) -> NDArray:
    """[F]: the mean distance that the corners of a box have moved."""
    corners = as_complex(view[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    return np.asarray(np.abs((map[:, :1] - 1) * corners + map[:, 1:]).mean(axis=1))


def steadied(box: NDArray, map: NDArray) -> NDArray:
    """[..., F, 4], as the first frame's camera would see them."""
    centre = map[:, 0] * as_complex(centre_of(box)) + map[:, 1]
    half = sides_of(box) / 2 * np.abs(map[:, :1])
    middle = np.stack([centre.real, centre.imag], axis=-1)
    return np.concatenate([middle - half, middle + half], axis=-1)


def _fitted(now: NDArray, first: NDArray, weight: NDArray, *, may_zoom: bool) -> NDArray:
    """By least squares, in each frame. `now` and `weight` are [N, F]."""
    count = weight.sum(axis=0).clip(1e-9)
    here, there = (weight * now).sum(axis=0) / count, first @ weight / count
    spread = (weight * np.abs(now - here) ** 2).sum(axis=0)
    turn = (weight * (now - here).conj() * (first[:, None] - there)).sum(axis=0)
    scale = np.where(may_zoom & (spread > 1e-4), turn / spread.clip(1e-4), 1)
    return np.stack([scale, there - scale * here], axis=1)


def map_by_standing(centres: NDArray, time: NDArray, least_drift: float) -> NDArray | None:
    """From the centres [N, F, 2] of those who should stand. None if they are too few to tell the
    camera's motion from their own, and no motion unless most of them move as one."""
    is_seen = ~np.isnan(centres[..., 0])
    early = is_seen & (time <= time[0] + 0.5)
    now, is_seen, early = (own[early.any(axis=1)] for own in (centres, is_seen, early))
    if len(now) < 2:
        return None
    now, still = as_complex(np.nan_to_num(now)), np.tile([1 + 0j, 0j], (len(time), 1))
    first = (now * early).sum(axis=1) / early.sum(axis=1)
    moved = np.where(is_seen, now - first[:, None], 0)
    # The distance that more than half of those in sight have come.
    count = is_seen.sum(axis=0)
    distances = np.sort(np.where(is_seen, np.abs(moved), np.inf), axis=0)
    common = np.where(count >= 2, distances[(count - 1) // 2, np.arange(len(time))], 0)
    if (far := common[frame := int(common.argmax())]) < least_drift:
        return still
    steps, witnesses = moved[:, frame], is_seen[:, frame]
    agree = witnesses & witnesses[:, None] & (np.abs(steps - steps[:, None]) < _AGREEMENT * far)
    chosen, may_zoom = agree[agree.sum(axis=1).argmax()], False
    if witnesses.sum() >= 3:
        own = _fitted(now[:, [frame]], first, witnesses[:, None] * 1.0, may_zoom=True)[0]
        fitting = witnesses & (np.abs(own[0] * now[:, frame] + own[1] - first) < _AGREEMENT * far)
        if fitting.sum() > max(chosen.sum(), 2):
            chosen, may_zoom = fitting, True
    if chosen.sum() < 2 or 2 * chosen.sum() <= witnesses.sum():
        return still
    weight = is_seen * chosen[:, None] * 1.0
    map, known = _fitted(now, first, weight, may_zoom=may_zoom), weight.sum(axis=0) >= 1 + may_zoom
    if np.abs(map[known, 0] - 1).max() > _MOST_ZOOM:
        return still
    return np.stack([np.interp(time, time[known], own[known]) for own in map.T], axis=1)
