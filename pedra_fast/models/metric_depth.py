"""Depth in metres from one picture: Depth Pro, or a model that stands in for it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from ..errors import InputError, ModelError, UsageError, first_line, needs_extra
from ..kernels.arrays import NDArray
from .depth.families import require_metric
from .depth.pictures import picture_size
from .depth.runner import Runner
from .hub import Checkpoint, checkpoint_at_hand, find_checkpoint
from .preprocess import Size
from .runtimes.base import RuntimeRecord
from .runtimes.hardware import Hardware

if TYPE_CHECKING:
    from ..settings import DepthSettings
    from .depth.monocular import Processor

_USUAL_PICTURE = (640, 360)


def _processor_of(checkpoint: Checkpoint) -> "Processor":
    with needs_extra("video"):
        from .depth.monocular import Processor
    try:
        return Processor(checkpoint.folder)
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(
            f"{checkpoint.name}: has no image processor for depth ({first_line(error)}); "
            "save its own beside it with save_pretrained"
        ) from error


def _input_size(processor: "Processor", picture: Size) -> Size:
    shape = processor.pixels(np.zeros((*picture[::-1], 3), np.uint8)).shape
    return shape[3], shape[2]


def _takes_one_size(processor: "Processor") -> bool:
    return _input_size(processor, _USUAL_PICTURE) == _input_size(processor, _USUAL_PICTURE[::-1])


def input_sizes(checkpoint: Checkpoint, pictures: Sequence[Size]) -> list[Size]:
    """Those that `pictures` are resized to. A network of one size gives it even for none."""
    processor = _processor_of(checkpoint)
    if _takes_one_size(processor):
        pictures = [_USUAL_PICTURE]
    try:
        return sorted({_input_size(processor, picture) for picture in pictures})
    except (RuntimeError, ValueError) as error:
        cause = first_line(error)
        raise UsageError(
            f"--size: {checkpoint.name} cannot take it ({cause}); enlarge it"
        ) from error


class MetricDepth:
    """Holds no state of any clip."""

    def __init__(self, processor: "Processor", runner: Runner) -> None:
        self._processor, self._runner = processor, runner
        self._usual_input = _input_size(processor, _USUAL_PICTURE)
        # Where the clips have no say in the size, a bad checkpoint fails before any is read.
        if _takes_one_size(processor) or not runner.hardware.needs_graph:
            runner.start(self._usual_input)

    @staticmethod
    def check(settings: "DepthSettings") -> None:
        """Fetches and loads nothing."""
        if checkpoint := checkpoint_at_hand(settings.model, "--depth-model"):
            require_metric(checkpoint)

    @classmethod
    def load(
        cls, settings: "DepthSettings", announce: Callable[[str], None], hardware: Hardware
    ) -> Self:
        checkpoint = find_checkpoint(settings.model, "--depth-model", announce)
        require_metric(checkpoint)
        processor = _processor_of(checkpoint)
        from .depth.monocular import load_monocular

        runner = Runner(
            checkpoint=checkpoint,
            task="metric",
            load_torch=partial(load_monocular, checkpoint.folder),
            hardware=hardware,
            precision=settings.gpu_precision,
            announce=announce,
        )
        return cls(processor, runner)

    @property
    def record(self) -> RuntimeRecord:
        return self._runner.record(self._usual_input)

    def metres(self, image: NDArray, size: Size) -> NDArray:
        """Depth along the camera's z, [h, w] in float32, over the whole of an RGB picture.

        It is NaN where the network gives none. A full device raises MemoryError.
        """
        source = picture_size(image)
        try:
            pixels = self._processor.pixels(image)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"{self._runner.checkpoint.name} cannot take a picture of {source[0]}x{source[1]} "
                f"({first_line(error)}); enlarge it, or choose another --depth-model"
            ) from error
        answer = self._runner.run(pixels)
        if not all(np.isfinite(output).all() for output in answer.values()):
            raise self._runner.not_finite(self.record)
        metres = self._processor.metres(answer, source, size)
        # No lens has such an angle, and transformers would turn it into a wall 10 km away.
        has_lens = all(0 < angle < 180 for angle in answer.get("field_of_view", ()))
        # Bicubic resizing can overshoot below zero at an edge.
        return np.where(has_lens & (metres > 0), metres, np.float32(np.nan))
