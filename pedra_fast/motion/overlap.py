"""Compares a start frame and a copy of it where they overlap, under a map of `registering`."""

import cv2
import numpy as np

from ..kernels.arrays import NDArray

# Pictures are compared at this longer side, where a generator's blur and noise are small.
_SIDE, _NARROWEST = 320, 24
# In those pixels: the detail that is compared, and the surroundings that set its contrast.
_FINE, _COARSE = 1.0, 4.0
# In grey levels: what counts as no contrast, as a plain row, and as something else.
_FAINT, _PLAIN, _OTHER = 2.0, 5, 40
_MOST_STEPS, _LAST_STEP = 12, 0.02


def grey(image: NDArray) -> NDArray:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def shrunk(image: NDArray, size: NDArray) -> NDArray:
    width, height = np.rint(size).clip(1).astype(int).tolist()
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def _blurred(image: NDArray, sigma: float) -> NDArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


def _detail(image: NDArray) -> NDArray:
    """What is left of a picture whatever its brightness and contrast."""
    detail = _blurred(image, _FINE) - _blurred(image, _COARSE)
    return np.asarray(detail / np.sqrt(_blurred(detail**2, _COARSE) + _FAINT**2))


def _spreads(rows: NDArray) -> NDArray:
    """Of each row, without its few most extreme pixels."""
    ordered, few = np.sort(rows, axis=1).astype(np.float32), rows.shape[1] // 50
    return np.asarray(ordered[:, -1 - few] - ordered[:, few])


def _within_bars(image: NDArray) -> NDArray:
    """[2, 2]: the corners of what plain rows and columns surround."""
    ends = []
    for rows in (image.T, image):
        # Averaged along each row, against noise.
        narrow = shrunk(rows, np.array([min(rows.shape[1], 64), len(rows)]))
        busy = np.flatnonzero(_spreads(narrow) > 2 * _PLAIN)
        ends.append((busy[0], busy[-1] + 1) if len(busy) else (0, len(rows)))
    return np.array(ends, float).T


class Overlap:
    def __init__(self, start: NDArray, copy: NDArray) -> None:
        self._size, self._copy = np.array(start.shape[::-1], float), copy
        small = shrunk(start, self._size * min(1, _SIDE / self._size.max()))
        self._start, self._zoom = small.astype(np.float32), small.shape[::-1] / self._size
        self._content = _within_bars(copy)

    def _pair(self, map: NDArray) -> tuple[NDArray, NDArray, NDArray] | None:
        """The shared part of each, in the small start frame's pixels, and its first corner."""
        scale, shift = map * self._zoom
        corners = (self._content * scale + shift).clip(0, self._start.shape[::-1])
        (left, top), (right, bottom) = np.ceil(corners[0]).astype(int), corners[1].astype(int)
        if min(right - left, bottom - top) < _NARROWEST:
            return None
        size = np.array(self._copy.shape[::-1])
        small = shrunk(self._copy, size * scale.clip(max=1)).astype(np.float32)
        scale = scale * size / small.shape[::-1]
        warp = np.c_[np.diag(scale), shift + scale / 2 - 0.5 - (left, top)]
        shape = int(right - left), int(bottom - top)
        copy = cv2.warpAffine(small, warp, shape, borderMode=cv2.BORDER_REPLICATE)
        return self._start[top:bottom, left:right], copy, np.array([left, top])

    def likeness(self, map: NDArray) -> float:
        """The correlation of their detail."""
        if (pair := self._pair(map)) is None:
            return 0.0
        a, b = (_detail(own).astype(float) for own in pair[:2])
        return float((a * b).sum() / max(np.sqrt((a**2).sum() * (b**2).sum()), 1))

    def refined(self, map: NDArray) -> NDArray:
        """By Gauss-Newton steps, in which what was drawn anew has little weight."""
        for _ in range(_MOST_STEPS):
            if (pair := self._pair(map)) is None:
                break
            start, copy, half = _detail(pair[0]), _detail(pair[1]), np.flip(pair[0].shape) / 2
            down, across = np.gradient((start + copy) / 2)
            x, y = (np.linspace(-1, 1, count, dtype=np.float32) for count in start.shape[::-1])
            slopes = np.array([across * x, down * y[:, None], across, down]).reshape(4, -1)
            error = (copy - start).ravel()
            weighted = slopes / (1 + error**2 / (4 * np.mean(error**2) + 1e-9))
            # einsum gives the same bits on any number of threads.
            normal = np.einsum("in,jn->ij", weighted, slopes, dtype=float) + 1e-6 * np.eye(4)
            step = np.linalg.solve(normal, np.einsum("in,n->i", weighted, error, dtype=float))
            step = step.clip(-_COARSE, _COARSE)
            growth, centre = 1 + step[:2] / half, (pair[2] + half) / self._zoom
            shift = centre + growth * (map[1] - centre) + step[2:] / self._zoom
            map = np.array([growth * map[0], shift])
            if np.abs(step).max() < _LAST_STEP:
                break
        return map

    def changed(self, map: NDArray) -> float:
        """The share of the overlap that no change of brightness, contrast or sharpness explains."""
        if (pair := self._pair(map)) is None:
            return 1.0
        start, copy = (_blurred(own, 2 * _FINE) for own in pair[:2])
        # Each grey level of the copy gets the start frame's of the same rank.
        ranks = np.linspace(0.02, 0.98, 9)
        levels = np.quantile(copy, ranks), np.quantile(start, ranks)
        copy = np.interp(copy, *levels)
        return float(np.mean(np.abs(copy - start.clip(*levels[1][[0, -1]])) > _OTHER))

    def picture(self, map: NDArray) -> NDArray:
        """Plain bars are padding too, unless the start frame is as plain there."""
        ends = (np.array([(0, 0), self._size]) - map[1]) / map[0]
        corners = ends.clip(0, self._copy.shape[::-1])
        outer, inner = ((own * map[0] + map[1]) * self._zoom for own in (corners, self._content))
        for axis, rows in enumerate((self._start.T, self._start)):
            for side, (first, last) in enumerate([(outer[0], inner[0]), (inner[1], outer[1])]):
                covered = rows[max(round(first[axis]), 0) : max(round(last[axis]), 0)]
                if len(covered) > 1 and np.median(_spreads(covered)) > 6 * _PLAIN:
                    corners[side, axis] = self._content[side, axis]
        return np.asarray(np.rint(corners).astype(int).ravel())
