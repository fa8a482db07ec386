"""The depth method's cameras and depth, from a file."""

from collections.abc import Iterator

import numpy as np

from ..data import Views
from ..errors import naming_file
from ..io.reconstruction import Maps
from ..kernels.arrays import NDArray
from .depth_file import SavedViews
from .depth_networks import Keyframes
from .window import Window

# A chunk from a file is at most this long, so that each part of a long path has its own ground.
_FILE_FRAMES, _FILE_PIXELS = 100, 32 << 20


class FileSource:
    def __init__(self, file: SavedViews, metric: Keyframes | None, cuts: NDArray) -> None:
        self._file, self._metric, saved = file, metric, file.saved
        self.frames = np.flatnonzero(file.entries >= 0)
        maps = [maps for maps in (saved.depth, saved.confidence) if maps]
        largest = max(own.shape[0] * own.shape[1] for own in maps)
        self.most_frames = min(_FILE_FRAMES, _FILE_PIXELS // largest)
        self._maps = [self._window(own, self.frames, file.entries[self.frames]) for own in maps]

        self.metres_per_unit = None if metric else saved.metres_per_unit
        self.keyframes = np.flatnonzero(np.isin(file.entries, saved.metric_entries))
        if metric:
            self.keyframes, self._keyframes = metric.among(self.frames, cuts), metric.pictures
        elif saved.metric_depth:
            own = saved.metric_entries.searchsorted(file.entries[self.keyframes])
            self._keyframes = self._window(saved.metric_depth, self.keyframes, own)

    def _window(self, maps: Maps, frames: NDArray, entries: NDArray) -> Window:
        def stream() -> Iterator[tuple[int, NDArray]]:
            with naming_file(self._file.path):
                yield from zip(frames.tolist(), maps.read(entries), strict=True)

        return Window(stream())

    def views(self, frames: NDArray) -> Views:
        depth, *confidence = (np.array(window.take(frames)) for window in self._maps)
        saved, entries = self._file.saved, self._file.entries[frames]
        # What is too large for float32 becomes unknown, and so cannot overflow a sum.
        with np.errstate(over="ignore"):
            sure = confidence[0].astype(np.float32, copy=False) if confidence else None
        return Views(
            intrinsics=saved.intrinsics[entries],
            extrinsics=saved.extrinsics[entries],
            depth=depth,
            confidence=sure,
        )

    def metres(self, frame: int, size: tuple[int, int]) -> NDArray:
        array = self._keyframes.take(np.array([frame]))[0]
        return self._metric.metres(array, size) if self._metric else array
