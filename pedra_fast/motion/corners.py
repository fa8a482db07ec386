"""The followed corners of a few seconds, as bundles to adjust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data.columns import TIME_SLACK
from ..kernels.arrays import NDArray
from .bundle import Bundle
from .following import Followed

# A keyframe follows after so many seconds, or before so few of the last one's corners are left.
_KEYFRAME_SECONDS, _SHARED_CORNERS = 0.5, 0.6
_MOST_KEYFRAMES = 48
# A corner's first error is as large as its drift over so many seconds.
_FIRST_ERROR = 0.25


def _keyframes(frames: Sequence[Followed], times: NDArray) -> NDArray:
    keys = [0]
    for index in range(1, len(frames) - 1):
        # Ids rise with time, so these are the last keyframe's corners that are still there.
        newest = frames[keys[-1]].ids.max(initial=-1)
        lasting, left = (
            frames[at].ids.searchsorted(newest, "right") for at in (keys[-1] + 1, index + 1)
        )
        late = times[index] - times[keys[-1]] >= _KEYFRAME_SECONDS - TIME_SLACK
        if late or left < _SHARED_CORNERS * lasting:
            keys.append(index)
    return np.array([*keys[:: len(keys) // _MOST_KEYFRAMES + 1], len(frames) - 1])


@dataclass(frozen=True)
class Corners:
    """Every sighting of those that two keyframes see."""

    keys: NDArray
    everywhere: Bundle  # its cameras are the frames, and its anchors the keyframes

    @classmethod
    def of(cls, frames: Sequence[Followed], times: NDArray, size: NDArray) -> Self:
        keys = _keyframes(frames, times)
        frame = np.repeat(np.arange(len(frames)), [len(f.ids) for f in frames])
        ids = np.concatenate([f.ids for f in frames])
        pixel = np.concatenate([f.points for f in frames]) - (size - 1) / 2
        keyed = np.flatnonzero(np.isin(frame, keys))
        names, first, count = np.unique(ids[keyed], return_index=True, return_counts=True)
        names, first = names[count > 1], keyed[first[count > 1]]
        known = np.isin(ids, names)
        corner = names.searchsorted(ids[known])
        age = np.abs(times[frame[known]] - times[frame[first]][corner])
        slack = np.sqrt((age + _FIRST_ERROR) / (1 + _FIRST_ERROR))
        anchor = keys.searchsorted(frame[first])
        return cls(keys, Bundle(anchor, pixel[first], corner, frame[known], pixel[known], slack))

    def where(self, keep: NDArray) -> Self:
        bundle = self.everywhere.sightings(keep[self.everywhere.corner])
        kept = {"anchor": bundle.anchor[keep], "first_pixel": bundle.first_pixel[keep]}
        return replace(
            self, everywhere=replace(bundle, corner=(keep.cumsum() - 1)[bundle.corner], **kept)
        )

    def in_keyframes(self) -> Bundle:
        bundle = self.everywhere
        later = bundle.camera > self.keys[bundle.anchor[bundle.corner]]
        bundle = bundle.sightings(later & np.isin(bundle.camera, self.keys))
        return replace(bundle, camera=self.keys.searchsorted(bundle.camera))
