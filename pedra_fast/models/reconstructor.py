"""Cameras and depth for the frames of one scene, from VGGT."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from ..data.camera import Views
from ..errors import InputError, needs_extra
from ..kernels.arrays import NDArray
from .depth.budget import frames_within
from .depth.framing import Framing
from .depth.pictures import picture_size
from .depth.runner import Runner
from .hub import checkpoint_at_hand, find_checkpoint
from .preprocess import Size
from .runtimes.base import RuntimeRecord
from .runtimes.hardware import Hardware

if TYPE_CHECKING:
    from ..settings import DepthSettings

LICENCE = (
    "VGGT's default weights, facebook/VGGT-1B, are licensed for non-commercial use only; "
    "--reconstruction-model chooses others"
)
_USUAL_CANVAS = Framing.of((16, 9)).canvas
_FIRST_WITH_BFLOAT16 = 80


def _precision(wanted: str, hardware: Hardware) -> str:
    """VGGT's authors use bfloat16 on every card that has it."""
    if hardware.gpu is None:
        return "float32"
    has_bfloat16 = int(hardware.gpu.architecture.removeprefix("sm")) >= _FIRST_WITH_BFLOAT16
    in_torch = hardware.runtime == "torch"
    return "bfloat16" if wanted == "float16" and in_torch and has_bfloat16 else wanted


class Reconstructor:
    """Holds no state of any clip."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @staticmethod
    def check(settings: "DepthSettings") -> None:
        """Fetches and loads nothing."""
        with needs_extra("video"):
            from .depth.vggt import vggt_class

        vggt_class()
        checkpoint_at_hand(settings.reconstruction_model, "--reconstruction-model")

    @classmethod
    def load(
        cls, settings: "DepthSettings", announce: Callable[[str], None], hardware: Hardware
    ) -> Self:
        with needs_extra("video"):
            from .depth.vggt import load_vggt, vggt_class

        # An export needs more memory for each frame, so it runs only when asked for by name.
        hardware = replace(hardware, runtime="torch") if hardware.runtime == "auto" else hardware
        precision = _precision(settings.gpu_precision, hardware)
        largest_batch = partial(
            frames_within, settings.memory_gb, runtime=hardware.runtime, precision=precision
        )
        # These two can fail, and should before gigabytes are fetched.
        vggt_class()
        largest_batch(_USUAL_CANVAS)
        announce(LICENCE)
        name = settings.reconstruction_model
        checkpoint = find_checkpoint(name, "--reconstruction-model", announce)
        runner = Runner(
            checkpoint=checkpoint,
            task="reconstruction",
            load_torch=partial(load_vggt, checkpoint.folder),
            hardware=hardware,
            precision=precision,
            announce=announce,
            largest_batch=largest_batch,
        )
        if not hardware.needs_graph:
            runner.start(_USUAL_CANVAS)
        return cls(runner)

    @property
    def record(self) -> RuntimeRecord:
        return self._runner.record(_USUAL_CANVAS)

    def most_frames(self, size: Size) -> int:
        """How many pictures of this width and height one call may take within `memory_gb`."""
        return self._runner.largest_batch(Framing.of(size).canvas)

    def reconstruct(self, images: Sequence[NDArray]) -> Views:
        """From RGB pictures of one size. The world is the first camera's, in an unknown unit.

        A full device raises MemoryError, after which fewer pictures may be tried.
        """
        sizes = set(map(picture_size, images))
        if len(sizes) != 1:
            raise InputError(f"images: expected pictures of one size, got {sorted(sizes)}")
        framing = Framing.of(sizes.pop())
        answer = self._runner.run(framing.pixels(images))
        if not np.isfinite(answer["pose_enc"]).all() or np.isnan(answer["depth"]).any():
            raise self._runner.not_finite(self.record)
        return framing.views(answer)
