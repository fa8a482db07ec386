"""Where the depth method gets its cameras and depth: from the networks, or from a file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ..data import Frames, Views
from ..errors import InputError
from ..io.archive import refusal
from ..io.footage import damaged
from ..io.reconstruction import Maps, Reconstruction, read_reconstruction
from ..io.video import Picture, frames_at_rate
from ..kernels.arrays import Host
from ..models.hardware import Hardware
from ..models.runtime import RuntimeRecord
from ..settings import DepthSettings
from .blame import naming
from .progress import Progress

if TYPE_CHECKING:
    from ..models.metric_depth import MetricDepth
    from ..models.reconstructor import Reconstructor

# A chunk from a file is at most this long, so that each part of a long path has its own ground.
_FILE_FRAMES, _FILE_PIXELS = 100, 32 << 20
# Pixels that are further from square than this show that the maps are cropped or padded.
_MOST_STRETCH = 1.15


@dataclass
class Networks:
    """Each is loaded when first needed, and kept."""

    settings: DepthSettings
    hardware: Hardware
    progress: Progress

    @cached_property
    def reconstructor(self) -> "Reconstructor":
        from ..models.reconstructor import Reconstructor

        return Reconstructor.load(self.settings, self.progress.note, self.hardware)

    @cached_property
    def metric_depth(self) -> "MetricDepth":
        from ..models.metric_depth import MetricDepth

        return MetricDepth.load(self.settings, self.progress.note, self.hardware)


@dataclass
class _Window:
    """Holds the arrays of a stream from the first frame that was last asked for."""

    stream: Iterator[tuple[int, Host]]
    held: dict[int, Host] = field(default_factory=dict)

    def take(self, frames: Host) -> list[Host]:
        self.held = {frame: array for frame, array in self.held.items() if frame >= frames[0]}
        while frames[-1] > max(self.held, default=-1) and (item := next(self.stream, None)):
            if item[0] >= frames[0]:
                self.held[item[0]] = item[1]
        if any(frame not in self.held for frame in frames.tolist()):
            raise damaged("a frame that came out before is missing")
        return [self.held[frame] for frame in frames.tolist()]


class Keyframes:
    """The metric network on a clip's pictures."""

    def __init__(self, networks: Networks, pictures: Iterable[Picture], frames: Frames) -> None:
        self._networks, self._frames = networks, frames
        index = {number: place for place, number in enumerate(frames.number.tolist())}
        self.pictures = _Window((index[p.number], p.image) for p in pictures if p.number in index)
        self.records: dict[str, RuntimeRecord] = {}

    def among(self, frames: Host, cuts: Host) -> Host:
        """Evenly spaced in time, from the start of each shot."""
        rate, time = 1 / self._networks.settings.keyframe_interval, self._frames.time
        shots = np.split(frames, frames.searchsorted(cuts))
        return np.concatenate([s[frames_at_rate(time[s] - time[s[:1]], rate)] for s in shots])

    def metres(self, image: Host, size: tuple[int, int]) -> Host:
        metres = self._networks.metric_depth.metres(image, size)
        self.records["metric_depth"] = self._networks.metric_depth.record
        return metres


class NetworkSource:
    metres_per_unit: float | None = None

    def __init__(
        self, networks: Networks, metric: Keyframes, count: int, size: tuple[int, int], cuts: Host
    ) -> None:
        self._networks, self._metric = networks, metric
        self.frames = np.arange(count)
        self.most_frames = networks.reconstructor.most_frames(size)
        self.keyframes = metric.among(self.frames, cuts)

    def views(self, frames: Host) -> Views:
        self._networks.progress.frames(int(frames[0]), len(self.frames))
        views = self._networks.reconstructor.reconstruct(self._metric.pictures.take(frames))
        self._metric.records["reconstruction"] = self._networks.reconstructor.record
        return views

    def metres(self, frame: int, size: tuple[int, int]) -> Host:
        return self._metric.metres(self._metric.pictures.held[frame], size)


def _entries(saved: Reconstruction, own: Host, analysed: Host, total: int | None) -> Host:
    """The file's entry for each of the frames that are numbered `own`, or -1."""
    if saved.count == 1 and saved.numbers is None:
        return np.zeros(len(own), np.int64)
    numbers = saved.numbers
    if numbers is None:
        if saved.count == total or (total is None and saved.count >= own[-1] and own[0] > 0):
            numbers = np.arange(1, saved.count + 1)
        elif saved.count == len(analysed):
            numbers = analysed
        else:
            clip = f"the video has {total}, of which {len(analysed)} are analysed"
            clip = clip if total else f"the boxes are in {len(own)}, up to frame {own[-1]}"
            raise refusal(
                f"has {saved.count} frames, but {clip}; name its own in an array `frames`"
            )
    if total is not None and numbers[-1] > total:
        raise refusal(
            f"names frame {numbers[-1]}, but the video has {total}; give this video's own"
        )
    if not (shared := np.isin(own, numbers)).any():
        raise refusal("has none of the frames that are analysed; reconstruct those, or all")
    return np.where(shared, numbers.searchsorted(own), -1)


@dataclass(frozen=True)
class SavedViews:
    """A reconstruction file that is known to fit its clip."""

    path: Path
    saved: Reconstruction
    entries: Host  # for each analysed frame, or -1

    @classmethod
    def open(
        cls, path: Path, own: Host, analysed: Host, total: int | None, size: tuple[int, int] | None
    ) -> Self:
        """`own` numbers the frames of the boxes, among a video's `analysed` ones of `total`."""
        if size is None:
            raise InputError(
                "the depth method needs the image's size; pass --size WxH", code="missing_size"
            )
        with naming(path):
            saved = read_reconstruction(path)
            (height, width), k = saved.depth.shape, saved.intrinsics
            stretch = np.median(k[:, 0, 0] / k[:, 1, 1]) * (size[0] / width) / (size[1] / height)
            if not 1 / _MOST_STRETCH < stretch < _MOST_STRETCH:
                raise refusal(
                    f"its {width}x{height} maps do not cover the {size[0]}x{size[1]} picture; "
                    "save maps that are neither cropped nor padded"
                )
            return cls(path, saved, _entries(saved, own, analysed, total))


class FileSource:
    def __init__(self, file: SavedViews, metric: Keyframes | None, cuts: Host) -> None:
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

    def _window(self, maps: Maps, frames: Host, entries: Host) -> _Window:
        def stream() -> Iterator[tuple[int, Host]]:
            with naming(self._file.path):
                yield from zip(frames.tolist(), maps.read(entries), strict=True)

        return _Window(stream())

    def views(self, frames: Host) -> Views:
        depth, *confidence = (np.array(window.take(frames)) for window in self._maps)
        saved, entries = self._file.saved, self._file.entries[frames]
        return Views(
            intrinsics=saved.intrinsics[entries],
            extrinsics=saved.extrinsics[entries],
            depth=depth,
            confidence=confidence[0] if confidence else None,
        )

    def metres(self, frame: int, size: tuple[int, int]) -> Host:
        array = self._keyframes.take(np.array([frame]))[0]
        return self._metric.metres(array, size) if self._metric else array
