"""Image registration of a clip's first frame to the start frame that it was generated from.

A generator resizes each axis, crops and pads. So a transform is [2, 2], as (scale, shift), and
takes the first frame's (x, y) to the start frame's: xy * scale + shift. Coordinates count from the
corner of the first pixel, as boxes do.

Initial transforms come from the two sizes, or else from SIFT matches and RANSAC. Direct alignment
by Gauss-Newton refines them, and normalised cross-correlation (NCC) picks the best.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from ..kernels.arrays import NDArray

# A transform is refined from the first NCC on, and ends the search from the second.
_REFINE_NCC, _ACCEPT_NCC = 0.2, 0.8
_SIFT_LONG_SIDE, _SIFT_FEATURES, _LOWE_RATIO = 640, 1500, 0.85
_RANSAC_ITERATIONS, _MIN_MATCHES, _MAX_ZOOM = 2000, 6, 8
# As fractions of the start frame's long side.
_RANSAC_THRESHOLD, _SNAP_DISTANCE = 0.006, 0.0006

# Direct alignment works at this long side, where a generator's blur and noise are small.
_LONG_SIDE = 320
# In pixels at that size.
_MIN_OVERLAP = 24
_FINE_SIGMA, _COARSE_SIGMA = 1.0, 4.0
_STEP_TOLERANCE = 0.02
_MAX_ITERATIONS = 12
# In grey levels.
_CONTRAST_FLOOR = 2.0
_FLAT_RANGE = 5  # of a row of padding
_CHANGE_THRESHOLD = 40


class ImageAlignment(NamedTuple):
    """The last three fields are named as in a clip's `geometry.registration`."""

    transform: NDArray
    picture: NDArray  # left, top, right and bottom of the first frame without its padding
    likeness: float  # the NCC, which is near 0 for unrelated images
    changed: float  # the fraction of the overlap that shows something else


def register(start_frame: NDArray, first_frame: NDArray) -> ImageAlignment:
    """The best alignment of two RGB images, however poor."""
    start, first = to_grey(start_frame), to_grey(first_frame)
    aligner, centred = _DirectAligner(start, first), _centred_transforms(start, first)
    best, best_ncc = max(centred, key=aligner.ncc), -1.0
    for initial in chain([best], _feature_transforms(start, first)):
        transform = aligner.refine(initial) if aligner.ncc(initial) >= _REFINE_NCC else initial
        if (ncc := aligner.ncc(transform)) > best_ncc:
            best, best_ncc = transform, ncc
        if best_ncc >= _ACCEPT_NCC:
            break
    # Snaps to a centred transform, so that an unchanged clip keeps its homography exactly.
    corners = np.array([(0, 0), _size(first)])
    for exact in centred:
        error = corners * (best[0] - exact[0]) + best[1] - exact[1]
        if np.abs(error).max() < _SNAP_DISTANCE * max(start.shape):
            best = exact
            break
    return ImageAlignment(best, aligner.unpadded(best), best_ncc, aligner.changed_fraction(best))


def to_grey(image: NDArray) -> NDArray:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def downsample(image: NDArray, size: NDArray) -> NDArray:
    """Resizes by area averaging to a width and height, which are rounded."""
    width, height = np.rint(size).clip(1).astype(int).tolist()
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def _size(image: NDArray) -> NDArray:
    return np.array(image.shape[1::-1], float)


def _centred_transforms(start: NDArray, first: NDArray) -> list[NDArray]:
    """Those of a plain resize, a centre crop and a letterbox."""
    ratio = _size(start) / _size(first)
    scales = ratio, np.full(2, ratio.min()), np.full(2, ratio.max())
    return [np.array([scale, (_size(start) - scale * _size(first)) / 2]) for scale in scales]


def _feature_transforms(start: NDArray, first: NDArray) -> Iterator[NDArray]:
    """SIFT tolerates little anisotropic scaling, so the first frame is also tried at the start
    frame's size."""
    target, target_descriptors = _sift_features(start, _size(start))
    if len(target) < _MIN_MATCHES:
        return
    for size in (_size(first), _size(start)):
        source, descriptors = _sift_features(first, size)
        pairs = cv2.BFMatcher().knnMatch(descriptors, target_descriptors, 2) if len(source) else []
        matches = [
            (a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < _LOWE_RATIO * b.distance
        ]
        if len(matches) < _MIN_MATCHES:
            continue
        i, j = np.transpose(matches)
        transform = _ransac(source[i], target[j], _RANSAC_THRESHOLD * max(start.shape))
        if transform is not None:
            zoom = transform[0] * _size(first) / _size(start)
            if ((zoom > 1 / _MAX_ZOOM) & (zoom < _MAX_ZOOM)).all():
                yield transform


def _sift_features(image: NDArray, size: NDArray) -> tuple[NDArray, NDArray]:
    """Keypoints [N, 2] in the pixels of `image`, and descriptors, from a copy resized to `size`."""
    small = downsample(image, size * min(1, _SIFT_LONG_SIDE / size.max()))
    sift = cv2.SIFT.create(_SIFT_FEATURES, contrastThreshold=0.02)
    # There is no rotation, and upright descriptors are more distinctive.
    distinct = sorted({(*point.pt, point.size, point.octave) for point in sift.detect(small)})
    upright = [cv2.KeyPoint(x, y, diameter, 0, 0, octave) for x, y, diameter, octave in distinct]
    keypoints, descriptors = sift.compute(small, upright) if upright else ((), np.zeros((0, 128)))
    xy = np.reshape([point.pt for point in keypoints], (-1, 2)) + 0.5
    return xy * _size(image) / _size(small), descriptors


def _ransac(source: NDArray, target: NDArray, threshold: float) -> NDArray | None:
    """The transform with the most inliers, refitted to them. A minimal sample is two matches."""
    i, j = np.random.default_rng(0).integers(len(source), size=(2, _RANSAC_ITERATIONS))
    with np.errstate(all="ignore"):
        scale = (target[i] - target[j]) / (source[i] - source[j])
        is_valid = (np.isfinite(scale) & (scale > 0)).all(axis=1)
    scale, i = scale[is_valid], i[is_valid]
    shift = target[i] - scale * source[i]
    inliers = (np.abs(source * scale[:, None] + shift[:, None] - target) < threshold).all(axis=2)
    if not len(inliers) or (best := inliers[inliers.sum(axis=1).argmax()]).sum() < _MIN_MATCHES:
        return None
    source, target = source[best], target[best]
    scale = target.std(axis=0) / source.std(axis=0).clip(1e-9)
    return np.array([scale, target.mean(axis=0) - scale * source.mean(axis=0)])


class _DirectAligner:
    """Compares the pixels of two grey images where they overlap under a transform."""

    def __init__(self, start: NDArray, first: NDArray) -> None:
        self._start_size, self._first = _size(start), first
        small = downsample(start, self._start_size * min(1, _LONG_SIDE / self._start_size.max()))
        self._start, self._zoom = small.astype(np.float32), small.shape[::-1] / self._start_size
        self._content = _content_corners(first)

    def _overlap(self, transform: NDArray) -> tuple[NDArray, NDArray, NDArray] | None:
        """Both images' crops to the overlap, and its top left, in the downsampled start frame."""
        scale, shift = transform * self._zoom
        corners = (self._content * scale + shift).clip(0, self._start.shape[::-1])
        (left, top), (right, bottom) = np.ceil(corners[0]).astype(int), corners[1].astype(int)
        if min(right - left, bottom - top) < _MIN_OVERLAP:
            return None
        size = np.array(self._first.shape[::-1])
        small = downsample(self._first, size * scale.clip(max=1)).astype(np.float32)
        scale = scale * size / small.shape[::-1]
        matrix = np.c_[np.diag(scale), shift + scale / 2 - 0.5 - (left, top)]
        shape = int(right - left), int(bottom - top)
        warped = cv2.warpAffine(small, matrix, shape, borderMode=cv2.BORDER_REPLICATE)
        return self._start[top:bottom, left:right], warped, np.array([left, top])

    def ncc(self, transform: NDArray) -> float:
        """The normalised cross-correlation of the band-passed images."""
        if (overlap := self._overlap(transform)) is None:
            return 0.0
        a, b = (_band_pass(image).astype(float) for image in overlap[:2])
        return float((a * b).sum() / max(np.sqrt((a**2).sum() * (b**2).sum()), 1))

    def refine(self, transform: NDArray) -> NDArray:
        """Gauss-Newton on the photometric residual, with Cauchy weights against redrawn regions."""
        for _ in range(_MAX_ITERATIONS):
            if (overlap := self._overlap(transform)) is None:
                break
            start, first, origin = _band_pass(overlap[0]), _band_pass(overlap[1]), overlap[2]
            dy, dx = np.gradient((start + first) / 2)
            x, y = (np.linspace(-1, 1, count, dtype=np.float32) for count in start.shape[::-1])
            jacobian = np.array([dx * x, dy * y[:, None], dx, dy]).reshape(4, -1)
            residual = (first - start).ravel()
            weighted = jacobian / (1 + residual**2 / (4 * np.mean(residual**2) + 1e-9))
            # einsum gives the same bits on any number of threads.
            hessian = np.einsum("in,jn->ij", weighted, jacobian, dtype=float) + 1e-6 * np.eye(4)
            step = np.linalg.solve(hessian, np.einsum("in,n->i", weighted, residual, dtype=float))
            step = step.clip(-_COARSE_SIGMA, _COARSE_SIGMA)

            half_size = np.flip(start.shape) / 2
            growth, centre = 1 + step[:2] / half_size, (origin + half_size) / self._zoom
            shift = centre + growth * (transform[1] - centre) + step[2:] / self._zoom
            transform = np.array([growth * transform[0], shift])
            if np.abs(step).max() < _STEP_TOLERANCE:
                break
        return transform

    def changed_fraction(self, transform: NDArray) -> float:
        """The fraction of the overlap that still differs after blurring and histogram matching."""
        if (overlap := self._overlap(transform)) is None:
            return 1.0
        start, first = (_blur(image, 2 * _FINE_SIGMA) for image in overlap[:2])
        quantiles = np.linspace(0.02, 0.98, 9)
        first_levels, start_levels = np.quantile(first, quantiles), np.quantile(start, quantiles)
        matched = np.interp(first, first_levels, start_levels)
        difference = np.abs(matched - start.clip(*start_levels[[0, -1]]))
        return float(np.mean(difference > _CHANGE_THRESHOLD))

    def unpadded(self, transform: NDArray) -> NDArray:
        """The left, top, right and bottom of the first frame that show the start frame. Flat bars
        count as padding, unless the start frame is flat there too."""
        scale, shift = transform
        corners = (np.array([(0, 0), self._start_size]) - shift) / scale
        corners = corners.clip(0, self._first.shape[::-1])
        outer, inner = ((xy * scale + shift) * self._zoom for xy in (corners, self._content))
        for axis, rows in enumerate((self._start.T, self._start)):
            for side, (low, high) in enumerate([(outer[0], inner[0]), (inner[1], outer[1])]):
                under_bar = rows[max(round(low[axis]), 0) : max(round(high[axis]), 0)]
                if len(under_bar) > 1 and np.median(_trimmed_range(under_bar)) > 6 * _FLAT_RANGE:
                    corners[side, axis] = self._content[side, axis]
        return np.asarray(np.rint(corners).astype(int).ravel())


def _blur(image: NDArray, sigma: float) -> NDArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


def _band_pass(image: NDArray) -> NDArray:
    """A difference of Gaussians with local contrast normalisation."""
    band = _blur(image, _FINE_SIGMA) - _blur(image, _COARSE_SIGMA)
    return np.asarray(band / np.sqrt(_blur(band**2, _COARSE_SIGMA) + _CONTRAST_FLOOR**2))


def _trimmed_range(rows: NDArray) -> NDArray:
    """The range of each row's grey levels, without the 2% at either extreme."""
    ordered, trim = np.sort(rows, axis=1).astype(np.float32), rows.shape[1] // 50
    return np.asarray(ordered[:, -1 - trim] - ordered[:, trim])


def _content_corners(image: NDArray) -> NDArray:
    """[2, 2]: the top left and bottom right of what lies inside any letterbox bars."""
    bounds = []
    for rows in (image.T, image):
        denoised = downsample(rows, np.array([min(rows.shape[1], 64), len(rows)]))
        textured = np.flatnonzero(_trimmed_range(denoised) > 2 * _FLAT_RANGE)
        bounds.append((textured[0], textured[-1] + 1) if len(textured) else (0, len(rows)))
    return np.array(bounds, float).T
