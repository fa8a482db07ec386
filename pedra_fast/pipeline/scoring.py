from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..data import Camera, Detections, Tracks, Trajectories
from ..errors import UsageError
from ..io.discovery import find_clips
from ..io.options import ReadOptions
from ..kernels.arrays import Array
from ..metrics import measure_trajectories
from ..models.hardware import Hardware
from ..settings import Settings
from .camera import known_camera
from .clip import Clip
from .progress import Progress
from .reading import Reading, Rows
from .results import ClipScore, Scores
from .stages import Reader, Source

Input: TypeAlias = str | PathLike[str] | Detections | Tracks | Trajectories
_INPUT_TYPES = (Trajectories, Tracks, Detections, str, PathLike)

# Clips wait for the metrics until they have this many rows together, which bounds the memory.
_ROWS_PER_BATCH = 1 << 20


def score(
    inputs: Input | Iterable[Input],
    *,
    settings: Settings | str | PathLike[str] | None = None,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    format: str | None = None,
    unit: str | None = None,
    box_size: tuple[int, int] | None = None,
    homography: str | PathLike[str] | Camera | Array | None = None,
    homography_axes: str = "xy",
    geometry: str | None = None,
    fov: float | None = None,
    detector: str | PathLike[str] | None = None,
    device: Any = None,
    runtime: str | None = None,
) -> Scores:
    """Scores videos, folders of frames, MOT files, trajectory files, folders of any of these, and
    data in memory. The options are those of `pedra score`.

    A clip that cannot be read or measured gets a status and a reason, and the others go on. A wrong
    call raises UsageError, and a detector that cannot be had raises ModelError.
    """
    chosen = resolve_settings(settings, detector=detector, geometry=geometry, fov=fov)
    options = ReadOptions(fps=fps, size=size, box_size=box_size, format=format, unit=unit)
    camera = known_camera(homography, homography_axes, chosen.geometry)
    return score_clips(
        inputs, chosen, options, camera, Hardware.choose(device, runtime), Progress()
    )


def resolve_settings(
    settings: Settings | str | PathLike[str] | None,
    *,
    detector: str | PathLike[str] | None = None,
    geometry: str | None = None,
    fov: float | None = None,
) -> Settings:
    """The options win over the settings."""
    if isinstance(settings, str | PathLike):
        settings = Settings.from_toml(settings)
    if not isinstance(settings, Settings | None):
        raise UsageError(f"settings: expected Settings or a path, got {type(settings).__name__}")
    chosen = (settings or Settings())._with("detector", model=detector and str(detector))
    return chosen._with("geometry", method=geometry and str(geometry).lower(), fov=fov)


def _listed(inputs: Any) -> list[Input]:
    single = isinstance(inputs, _INPUT_TYPES) or not isinstance(inputs, Iterable)
    items = [inputs] if single else list(inputs)
    for item in items:
        if not isinstance(item, _INPUT_TYPES):
            raise UsageError(
                "inputs: expected paths, Detections, Tracks or Trajectories, "
                f"got {type(item).__name__}"
            )
    if not items or "" in items:
        raise UsageError("inputs: expected at least one clip, and no empty path")
    return items


def _measure(waiting: list[Clip], settings: Settings) -> None:
    placed = [clip for clip in waiting if clip.error is None]
    trajectories = [clip.trajectories for clip in placed if clip.trajectories is not None]
    measured = measure_trajectories(trajectories, settings.metrics)
    for clip, totals in zip(placed, measured, strict=True):
        clip.add_motion(totals, settings.metrics)
    waiting.clear()


def score_clips(
    inputs: Input | Iterable[Input],
    settings: Settings,
    options: ReadOptions,
    camera: Camera | None,
    hardware: Hardware,
    progress: Progress,
) -> Scores:
    """Files come first, in the order given, and then the data in memory."""
    items = _listed(inputs)
    found = find_clips([Path(item) for item in items if not isinstance(item, Rows)])
    work: list[tuple[Clip, Source]] = [
        (Clip(id=name, source=str(path)), path) for name, path in found.clips.items()
    ]
    work += [
        (Clip(id=f"#{place}", source=None), item)
        for place, item in enumerate(items)
        if isinstance(item, Rows)
    ]
    reader = Reader(settings, options, hardware, progress)
    clips = score_sources(work, reader, camera, settings, progress)
    return Scores(clips=clips, skipped=tuple(map(str, found.skipped)))


def score_sources(
    work: Sequence[tuple[Clip, Source]],
    reader: Reader,
    camera: Camera | None,
    settings: Settings,
    progress: Progress,
) -> tuple[ClipScore, ...]:
    def prepare(clip: Clip, reading: Reading) -> None:
        with clip.keeping_errors():
            clip.prepare(reading, camera, settings)

    waiting: list[Clip] = []
    waiting_rows = 0
    # A GPU goes on to the next video while this one's people are tracked and placed.
    with reader.expecting(source for _, source in work), _Helper() as helper:
        for done, (clip, source) in enumerate(work):
            progress.clips(done, len(work))
            with clip.keeping_errors():
                reading = reader.read(source)
            if clip.error:
                continue
            clip.notices, clip.runtime = reading.notices, reading.runtime
            if reading.runtime and reading.runtime.gpu:
                helper.start(partial(prepare, clip, reading))
            else:
                prepare(clip, reading)
            waiting.append(clip)
            waiting_rows += len(reading.rows)
            if waiting_rows >= _ROWS_PER_BATCH:
                helper.finish()
                _measure(waiting, settings)
                waiting_rows = 0
        helper.finish()
    _measure(waiting, settings)
    progress.clips(len(work), len(work))
    return tuple(clip.result() for clip, _ in work)


class _Helper(ThreadPoolExecutor):
    """Does one job at a time beside the caller."""

    _job: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        self.finish()
        self._job = self.submit(job)

    def finish(self) -> None:
        if self._job:
            self._job.result()
