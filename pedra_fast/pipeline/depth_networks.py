"""The depth method's cameras and depth, from the networks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..data import Frames, Views
from ..errors import InputError
from ..io.video import Frame, frames_at_rate
from ..kernels.arrays import NDArray
from ..models.hardware import Hardware
from ..models.runtime import RuntimeRecord
from ..settings import DepthSettings
from ..timing import timed
from .progress import Progress
from .window import Window

if TYPE_CHECKING:
    from ..models.metric_depth import MetricDepth
    from ..models.reconstructor import Reconstructor

_Result = TypeVar("_Result")


@dataclass
class Networks:
    """Each is loaded when first needed, and kept."""

    settings: DepthSettings
    hardware: Hardware
    progress: Progress

    def check(self, *, reconstructs: bool) -> None:
        """Finds what faults it can without fetching or loading a model."""
        from ..models.metric_depth import MetricDepth
        from ..models.reconstructor import Reconstructor

        if reconstructs:
            Reconstructor.check(self.settings)
        MetricDepth.check(self.settings)

    @cached_property
    @timed("loading")
    def reconstructor(self) -> "Reconstructor":
        from ..models.reconstructor import Reconstructor

        return Reconstructor.load(self.settings, self.progress.note, self.hardware)

    @cached_property
    @timed("loading")
    def metric_depth(self) -> "MetricDepth":
        from ..models.metric_depth import MetricDepth

        return MetricDepth.load(self.settings, self.progress.note, self.hardware)

    def with_metric_depth(self, use: Callable[["MetricDepth"], _Result]) -> _Result:
        # A failed run frees what the device held in reserve, so a second may fit.
        self.progress.alive()
        for _ in range(2):
            with suppress(MemoryError), timed("networks"):
                return use(self.metric_depth)
        raise InputError(
            f"Depth Pro or its stand-in ({self.settings.model}) does not fit in the memory that "
            "is free; lower depth.memory_gb, which is VGGT's share, or choose a smaller "
            "--depth-model",
            code="too_large",
        )


class Keyframes:
    """The metric network on a clip's pictures."""

    def __init__(self, networks: Networks, pictures: Iterable[Frame], frames: Frames) -> None:
        self._networks, self._frames = networks, frames
        index = {number: place for place, number in enumerate(frames.number.tolist())}
        self.pictures = Window((index[p.number], p.image) for p in pictures if p.number in index)
        self.records: dict[str, RuntimeRecord] = {}

    def among(self, frames: NDArray, cuts: NDArray) -> NDArray:
        """Evenly spaced in time, from the start of each shot."""
        rate, time = 1 / self._networks.settings.keyframe_interval, self._frames.time
        shots = np.split(frames, frames.searchsorted(cuts))
        return np.concatenate([s[frames_at_rate(time[s] - time[s[:1]], rate)] for s in shots])

    def metres(self, image: NDArray, size: tuple[int, int]) -> NDArray:
        metres = self._networks.with_metric_depth(lambda network: network.metres(image, size))
        self.records["metric_depth"] = self._networks.metric_depth.record
        return metres


class NetworkSource:
    metres_per_unit: float | None = None

    def __init__(
        self,
        networks: Networks,
        metric: Keyframes,
        count: int,
        size: tuple[int, int],
        cuts: NDArray,
    ) -> None:
        self._networks, self._metric = networks, metric
        self.frames = np.arange(count)
        self.most_frames = networks.reconstructor.most_frames(size)
        networks.with_metric_depth(lambda _: None)  # a bad one fails before VGGT's long run
        self.keyframes = metric.among(self.frames, cuts)

    def views(self, frames: NDArray) -> Views:
        self._networks.progress.frames(int(frames[0]), len(self.frames))
        pictures = self._metric.pictures.take(frames)
        with timed("networks"):
            views = self._networks.reconstructor.reconstruct(pictures)
        self._metric.records["reconstruction"] = self._networks.reconstructor.record
        return views

    def metres(self, frame: int, size: tuple[int, int]) -> NDArray:
        return self._metric.metres(self._metric.pictures.held[frame], size)
