import logging
import math
from os import PathLike
from typing import Any

from ..data import Camera
from ..data.columns import checked_fps
from ..errors import InputError, UsageError
from ..io.options import ReadOptions
from ..io.tensors import TensorClip, split_clips
from ..kernels.arrays import Array, on_gpu
from ..settings import Settings
from .plan import Plan
from .planned import PlannedReader
from .progress import Progress
from .results import Scores
from .scoring import score_subjects
from .subject import Subject

_log = logging.getLogger("pedra_fast")


class _LoggedNotes(Progress):
    def note(self, message: str) -> None:
        _log.warning("%s", message)


class Scorer:
    """Scores clips that are in memory, as in a training loop. The options are those of `score`.

    The detector is loaded here, and the depth method's networks by the first clip that needs them.
    Nothing is written, but for their cache. It serves one thread at a time.
    """

    def __init__(
        self,
        *,
        settings: Settings | str | PathLike[str] | None = None,
        homography: str | PathLike[str] | Camera | Array | None = None,
        homography_axes: str = "xy",
        geometry: str | None = None,
        fov: float | None = None,
        detector: str | PathLike[str] | None = None,
        depth_model: str | PathLike[str] | None = None,
        reconstruction_model: str | PathLike[str] | None = None,
        device: Any = None,
        runtime: str | None = None,
    ) -> None:
        plan = Plan.of(
            ReadOptions(),
            settings=settings,
            homography=homography,
            homography_axes=homography_axes,
            geometry=geometry,
            fov=fov,
            detector=detector,
            depth_model=depth_model,
            reconstruction_model=reconstruction_model,
            device=device,
            runtime=runtime,
        )
        self._settings, self._camera = plan.settings, plan.camera
        self._reader = PlannedReader(plan, _LoggedNotes())
        self._detector = self._reader.detector()
        self._on_cpu_by_default = device is None and not plan.choice.on_gpu

    def __call__(
        self, clips: Array, fps: float, *, value_range: tuple[float, float] = (0, 1)
    ) -> Scores:
        """`clips` is RGB, [B, T, 3, H, W] or a list of [T, 3, H, W], on any device. uint8 runs from
        0 to 255, and floating values over `value_range`. A bad clip gets a status and a reason."""
        try:
            rate, bounds, arrays = checked_fps(fps), _checked_range(value_range), split_clips(clips)
        except InputError as error:
            raise UsageError(str(error)) from None
        if self._on_cpu_by_default and any(map(on_gpu, arrays)):
            self._on_cpu_by_default = False
            _log.warning('Clips on a GPU are scored on the CPU; pass device="cuda" to Scorer')
        # A training loop's need for memory comes and goes.
        self._detector.feeder.start_afresh()
        subjects = [
            Subject(f"#{place}", None, TensorClip(frames, rate, bounds), camera=self._camera)
            for place, frames in enumerate(arrays)
        ]
        return Scores(clips=score_subjects(subjects, self._reader, self._settings, Progress()))


def _checked_range(value_range: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value_range)
        if 0 < high - low < math.inf:
            return low, high
    except (TypeError, ValueError):
        pass
    raise UsageError(f"value_range: expected the values of black and white, got {value_range!r}")
