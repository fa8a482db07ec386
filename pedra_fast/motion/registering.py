"""Finds a start frame in a generator's copy of it: resized along each axis, cropped and padded.

A map is [2, 2]: the scales, and then the shifts, from the copy's (x, y) to the start frame's.
Coordinates count from the corner of the first pixel, as boxes do.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from ..kernels.arrays import NDArray
from .overlap import Overlap, grey, shrunk

# In likeness, which is near 0 for unrelated pictures: worth refining, and needs no search.
_PROMISING, _CERTAIN = 0.2, 0.8
_FEATURE_SIDE, _FEATURES, _CLEARLY_NEAREST = 640, 1500, 0.85
_HYPOTHESES, _FEWEST_MATCHES, _WIDEST_ZOOM = 2000, 6, 8
# As shares of the start frame's longer side.
_MATCH_REACH, _SAME_PLACE = 0.006, 0.0006


class Match(NamedTuple):
    map: NDArray
    picture: NDArray  # the copy's left, top, right and bottom that show the start frame
    likeness: float
    changed: float  # the share of the picture that shows something else


def _size(image: NDArray) -> NDArray:
    return np.array(image.shape[1::-1], float)


def _usual_maps(start: NDArray, copy: NDArray) -> list[NDArray]:
    """Stretched to fit, cropped about the centre, and padded about it."""
    ratio = _size(start) / _size(copy)
    scales = ratio, np.full(2, ratio.min()), np.full(2, ratio.max())
    return [np.array([scale, (_size(start) - scale * _size(copy)) / 2]) for scale in scales]


def _features(image: NDArray, size: NDArray) -> tuple[NDArray, NDArray]:
    """Those of the image at `size`, placed in its own pixels."""
    small = shrunk(image, size * min(1, _FEATURE_SIDE / size.max()))
    sift = cv2.SIFT.create(_FEATURES, contrastThreshold=0.02)
    # Nothing is turned, and upright descriptors tell more apart.
    spots = sorted({(*own.pt, own.size, own.octave) for own in sift.detect(small)})
    upright = [cv2.KeyPoint(x, y, across, 0, 0, octave) for x, y, across, octave in spots]
    found, descriptors = sift.compute(small, upright) if upright else ((), np.zeros((0, 128)))
    xy = np.reshape([own.pt for own in found], (-1, 2)) + 0.5
    return xy * _size(image) / _size(small), descriptors


def _consensus(source: NDArray, target: NDArray, reach: float) -> NDArray | None:
    """The map that most matches agree on. Any two of them give one."""
    first, second = np.random.default_rng(0).integers(len(source), size=(2, _HYPOTHESES))
    with np.errstate(all="ignore"):
        scale = (target[first] - target[second]) / (source[first] - source[second])
        plausible = (np.isfinite(scale) & (scale > 0)).all(axis=1)
    scale, first = scale[plausible], first[plausible]
    shift = target[first] - scale * source[first]
    agree = (np.abs(source * scale[:, None] + shift[:, None] - target) < reach).all(axis=2)
    if not len(agree) or (best := agree[agree.sum(axis=1).argmax()]).sum() < _FEWEST_MATCHES:
        return None
    source, target = source[best], target[best]
    scale = target.std(axis=0) / source.std(axis=0).clip(1e-9)
    return np.array([scale, target.mean(axis=0) - scale * source.mean(axis=0)])


def _searched_maps(start: NDArray, copy: NDArray) -> Iterator[NDArray]:
    """Features bear only a little stretch, so the copy is also tried in the start frame's shape."""
    target, known = _features(start, _size(start))
    if len(target) < _FEWEST_MATCHES:
        return
    for size in (_size(copy), _size(start)):
        source, seen = _features(copy, size)
        pairs = cv2.BFMatcher().knnMatch(seen, known, k=2) if len(source) else []
        clear = [
            (a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < _CLEARLY_NEAREST * b.distance
        ]
        if len(clear) < _FEWEST_MATCHES:
            continue
        mine, theirs = np.transpose(clear)
        found = _consensus(source[mine], target[theirs], _MATCH_REACH * max(start.shape))
        if found is not None:
            zoom = found[0] * _size(copy) / _size(start)
            if ((zoom > 1 / _WIDEST_ZOOM) & (zoom < _WIDEST_ZOOM)).all():
                yield found


def register(start_frame: NDArray, first_frame: NDArray) -> Match:
    """The best that can be found, however bad. Both are RGB."""
    start, copy = grey(start_frame), grey(first_frame)
    overlap, usual = Overlap(start, copy), _usual_maps(start, copy)
    best = max(usual, key=overlap.likeness)
    likeness = -1.0
    for guess in chain([best], _searched_maps(start, copy)):
        found = overlap.refined(guess) if overlap.likeness(guess) >= _PROMISING else guess
        if (own := overlap.likeness(found)) > likeness:
            best, likeness = found, own
        if likeness >= _CERTAIN:
            break
    # So that an unchanged clip keeps its homography exactly.
    corners = np.array([(0, 0), _size(copy)])
    for exact in usual:
        error = corners * (best[0] - exact[0]) + best[1] - exact[1]
        if np.abs(error).max() < _SAME_PLACE * max(start.shape):
            best = exact
            break
    return Match(best, overlap.picture(best), likeness, overlap.changed(best))
