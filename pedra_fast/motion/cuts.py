"""Finds where one shot gives way to another, from the frames' thumbnails and lost corners."""

from collections.abc import Sequence

import numpy as np

from ..kernels.arrays import NDArray
from .following import Followed

# In correlation. A flash loses the corners too, but leaves the picture as it was.
_SAME_PICTURE, _OTHER_PICTURE, _UNRELATED = 0.9, 0.5, 0.3
# It must also change by more levels than grain does, and by many with no corners to go by.
_LEAST_CHANGE, _PLAIN_CHANGE = 5, 25
# Of a thumbnail, that must be seen in both frames and change.
_FEWEST_CELLS = 75
# A picture that comes back within so many frames was only interrupted.
_LONGEST_FLASH = 2
# A dissolve is sought this many seconds to either side. Its middle frame is a blend of those two,
# to within this share of their difference, and both have this much contrast.
_DISSOLVE_REACH, _BLEND_ERROR, _LEAST_CONTRAST = 0.6, 0.25, 5
# A slow pan also looks like a blend, but moves the picture as a whole by more pixels than this.
_LONGEST_WAY = 3


def _compared(first: NDArray, second: NDArray) -> tuple[float, float]:
    """The correlation, and the mean change in levels. Black bars would make any two alike."""
    first, second = first.astype(float), second.astype(float)
    changed = np.abs(first - second) > 1
    if changed.sum() < _FEWEST_CELLS:
        return 1, 0
    a, b = first[changed], second[changed]
    likeness = (np.mean((a - a.mean()) * (b - b.mean())) + 1) / (a.std() * b.std() + 1)
    return float(likeness), float(np.abs(a - b).mean())


def _is_cut(frames: Sequence[Followed], index: int) -> bool:
    def differ(first: int, second: int) -> bool:
        likeness, change = _compared(frames[first].thumbnail, frames[second].thumbnail)
        if frames[index].lost is None:
            return likeness < _OTHER_PICTURE and change > _PLAIN_CHANGE
        return likeness < _SAME_PICTURE and change > _LEAST_CHANGE

    before = range(max(index - 1 - _LONGEST_FLASH, 0), index)
    after = range(index, min(index + 1 + _LONGEST_FLASH, len(frames)))
    return all(differ(a, b) for a in before for b in after if b - a <= _LONGEST_FLASH + 1)


def _blend(before: NDArray, middle: NDArray, after: NDArray) -> float:
    """How far the middle one has dissolved from one picture into another, or NaN if it has not."""
    a, m, b = np.array([before, middle, after], float)[:, ~np.isnan(before + middle + after)]
    if _compared(a, b)[0] > _UNRELATED or min(a.std(), b.std()) < _LEAST_CONTRAST:
        return np.nan
    share = (m - a) @ (b - a) / ((b - a) @ (b - a) + 1)
    error = np.linalg.norm(a + share * (b - a) - m)
    return float(share) if error < _BLEND_ERROR * np.linalg.norm(b - a) else np.nan


def find_cuts(frames: Sequence[Followed], times: NDArray) -> NDArray:
    """The indices of the frames that follow one. That of a dissolve is in its middle."""
    cuts = [i for i in range(1, len(frames)) if frames[i].lost is not False and _is_cut(frames, i)]
    reach = times.searchsorted([times - _DISSOLVE_REACH, times + _DISSOLVE_REACH]).clip(
        max=len(times) - 1
    )
    # How far each step takes a corner of the picture, and a pixel well inside it.
    ways = np.cumsum([(f.shift, f.shift + (f.scale - 1) * (160 + 90j)) for f in frames], axis=0)
    for index, (first, last) in enumerate(reach.T.tolist()):
        if np.abs(ways[last] - ways[first]).max() > _LONGEST_WAY:
            continue
        share = _blend(*(frames[at].thumbnail for at in (first, index, last)))
        if 0.45 <= share <= 0.8 and not any(first <= cut <= last for cut in cuts):
            cuts.append(index)
    return np.array(sorted(cuts), np.int64)
