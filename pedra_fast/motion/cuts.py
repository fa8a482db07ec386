"""Shot boundary detection: hard cuts and dissolves, from lost keypoints and thumbnails."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import NDArray
from .klt import KltFrame

# A flash loses the keypoints too, so at a cut the thumbnails must also differ: their correlation
# is under the first limit, and their mean change in grey levels is over the second.
_CUT_CORRELATION, _CUT_CHANGE = 0.9, 5
# The same limits for frames with too few keypoints to go by.
_TEXTURELESS_CORRELATION, _TEXTURELESS_CHANGE = 0.5, 25
_MIN_CHANGED_PIXELS = 75  # of a thumbnail
_MAX_FLASH_FRAMES = 2

# A frame is in a dissolve if it is a blend of two uncorrelated frames, this long before and after.
_DISSOLVE_RADIUS = 0.6  # seconds
_DISSOLVE_CORRELATION = 0.3
_MAX_BLEND_RESIDUAL = 0.25  # relative to the difference between those two
_MIN_CONTRAST = 5  # the standard deviation of each, in grey levels, which rules out fades
_MAX_DISSOLVE_MOTION = 3  # pixels; a slow pan also resembles a blend


def find_cuts(frames: Sequence[KltFrame], times: NDArray) -> NDArray:
    """The indices of the frames that start a new shot. A dissolve is cut at its middle."""
    cuts = [
        index
        for index in range(1, len(frames))
        if frames[index].lost is not False and _is_hard_cut(frames, index)
    ]
    windows = times.searchsorted([times - _DISSOLVE_RADIUS, times + _DISSOLVE_RADIUS])
    # The accumulated motion of two pixels: the origin, and one well inside the frame.
    motion = np.cumsum([(f.shift, f.shift + (f.scale - 1) * (160 + 90j)) for f in frames], axis=0)
    for index, (first, last) in enumerate(windows.clip(max=len(times) - 1).T.tolist()):
        if np.abs(motion[last] - motion[first]).max() > _MAX_DISSOLVE_MOTION:
            continue
        alpha = _blend_factor(*(frames[i].thumbnail for i in (first, index, last)))
        if 0.45 <= alpha <= 0.8 and not any(first <= cut <= last for cut in cuts):
            cuts.append(index)
    return np.array(sorted(cuts), np.int64)


def _is_hard_cut(frames: Sequence[KltFrame], index: int) -> bool:
    """Whether the frames before `index` differ from those after it, for longer than a flash."""

    def differ(first: int, second: int) -> bool:
        correlation, change = _compare(frames[first].thumbnail, frames[second].thumbnail)
        if frames[index].lost is None:
            return correlation < _TEXTURELESS_CORRELATION and change > _TEXTURELESS_CHANGE
        return correlation < _CUT_CORRELATION and change > _CUT_CHANGE

    before = range(max(index - 1 - _MAX_FLASH_FRAMES, 0), index)
    after = range(index, min(index + 1 + _MAX_FLASH_FRAMES, len(frames)))
    return all(differ(a, b) for a in before for b in after if b - a <= _MAX_FLASH_FRAMES + 1)


def _blend_factor(before: NDArray, middle: NDArray, after: NDArray) -> float:
    """The least-squares alpha of middle = before + alpha (after - before); NaN if no dissolve."""
    a, m, b = np.array([before, middle, after], float)[:, ~np.isnan(before + middle + after)]
    if _compare(a, b)[0] > _DISSOLVE_CORRELATION or min(a.std(), b.std()) < _MIN_CONTRAST:
        return np.nan
    alpha = (m - a) @ (b - a) / ((b - a) @ (b - a) + 1)
    residual = np.linalg.norm(a + alpha * (b - a) - m)
    return float(alpha) if residual < _MAX_BLEND_RESIDUAL * np.linalg.norm(b - a) else np.nan


def _compare(first: NDArray, second: NDArray) -> tuple[float, float]:
    """The correlation and mean absolute difference of two thumbnails. Only the pixels that change
    count, since letterbox bars would make any two correlate."""
    first, second = first.astype(float), second.astype(float)
    changed = np.abs(first - second) > 1
    if changed.sum() < _MIN_CHANGED_PIXELS:
        return 1, 0
    a, b = first[changed], second[changed]
    correlation = (np.mean((a - a.mean()) * (b - b.mean())) + 1) / (a.std() * b.std() + 1)
    return float(correlation), float(np.abs(a - b).mean())
