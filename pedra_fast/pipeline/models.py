"""The networks that a call needs: their names and revisions, and each loaded on first use."""

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakValueDictionary

from ..models.readiness import ready_depth, ready_detector, revision_at_hand
from ..timing import timed
from .config import ScoreConfig
from .progress import Progress

if TYPE_CHECKING:
    from ..models.depth.metric import MetricDepth
    from ..models.depth.reconstructor import Reconstructor
    from ..models.detectors.detector import Detector

# By each model's name. None where the model is not on this machine.
Revisions: TypeAlias = Mapping[str, str | None]

# A detector serves one thread at a time, and is freed with the last value that holds it.
_shared_detectors: "WeakValueDictionary[object, Detector]" = WeakValueDictionary()


class Models:
    def __init__(
        self, config: ScoreConfig, progress: Progress, shares_detector: bool = False
    ) -> None:
        """`shares_detector` is for models that many values hold, which then need one network."""
        self.config, self.progress, self._shares_detector = config, progress, shares_detector
        self.hardware = config.device.open(stay=config.pins_gpu)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the networks anew."""
        return Models, (self.config, Progress(), self._shares_detector)

    @cached_property
    @timed("loading")
    def detector(self) -> "Detector":
        from ..models.detectors.detector import Detector

        settings, user = self.config.settings.detector, self.config.user_detector
        if user or not self._shares_detector:
            return Detector.load(
                settings, self.progress.note, self.hardware, user and user.function
            )
        key = settings, revision_at_hand(settings.model), self.config.device, threading.get_ident()
        if (detector := _shared_detectors.get(key)) is None:
            detector = Detector.load(settings, self.progress.note, self.hardware, None)
            _shared_detectors[key] = detector
        return detector

    @cached_property
    @timed("loading")
    def reconstructor(self) -> "Reconstructor":
        from ..models.depth.reconstructor import Reconstructor

        return Reconstructor.load(self.config.settings.depth, self.progress.note, self.hardware)

    @cached_property
    @timed("loading")
    def metric_depth(self) -> "MetricDepth":
        from ..models.depth.metric import MetricDepth

        return MetricDepth.load(self.config.settings.depth, self.progress.note, self.hardware)

    def check_depth(self, *, reconstructs: bool) -> None:
        """Finds what faults it can without fetching or loading a model."""
        from ..models.depth.metric import MetricDepth
        from ..models.depth.reconstructor import Reconstructor

        if reconstructs:
            Reconstructor.check(self.config.settings.depth)
        MetricDepth.check(self.config.settings.depth)


def depth_model_names(config: ScoreConfig) -> list[str]:
    """The metric-depth model first."""
    depth = config.settings.depth
    if config.settings.geometry.method != "depth":
        return []
    if config.sidecars.reconstruction:
        return [depth.model] * config.names_depth_model
    return [depth.model, depth.reconstruction_model]


def model_names(config: ScoreConfig, *, detects: bool) -> list[str]:
    return [config.settings.detector.model] * detects + depth_model_names(config)


def local_revision(config: ScoreConfig, name: str) -> str | None:
    user = config.user_detector
    return user.revision if user and name == user.name else revision_at_hand(name)


def prepare_models(
    config: ScoreConfig, detects: bool, announce: Callable[[str], None]
) -> Revisions:
    """Fetches and exports them once, so that a missing one fails before the first clip."""
    if detects and not config.user_detector:
        uses_onnxruntime = not config.device.on_gpu and config.device.runtime != "torch"
        ready_detector(config.settings.detector, announce, uses_onnxruntime=uses_onnxruntime)
    if names := depth_model_names(config):
        ready_depth(config.settings.depth, announce, reconstructs=len(names) > 1)
    return {name: local_revision(config, name) for name in model_names(config, detects=detects)}
