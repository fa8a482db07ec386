from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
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
from ..settings import Settings
from .clip import Clip
from .plan import Plan
from .planned import PlannedReader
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
    tracks: str | PathLike[str] | None = None,
    reconstruction: str | PathLike[str] | None = None,
    depth_model: str | PathLike[str] | None = None,
    reconstruction_model: str | PathLike[str] | None = None,
    device: Any = None,
    runtime: str | None = None,
) -> Scores:
    """Scores videos, folders of frames, MOT files, trajectory files, folders of any of these, and
    data in memory. The options are those of `pedra score`.

    A clip that cannot be read or measured gets a status and a reason, and the others go on. A wrong
    call raises UsageError, and a network that cannot be had raises ModelError.
    """
    plan = Plan.of(
        ReadOptions(fps=fps, size=size, box_size=box_size, format=format, unit=unit),
        settings=settings,
        homography=homography,
        homography_axes=homography_axes,
        geometry=geometry,
        fov=fov,
        detector=detector,
        tracks=tracks,
        reconstruction=reconstruction,
        depth_model=depth_model,
        reconstruction_model=reconstruction_model,
        device=device,
        runtime=runtime,
    )
    return score_clips(inputs, plan, Progress())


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


def score_clips(inputs: Input | Iterable[Input], plan: Plan, progress: Progress) -> Scores:
    """Files come first, in the order given, and then the data in memory."""
    items = _listed(inputs)
    found = find_clips([Path(item) for item in items if not isinstance(item, Rows)])
    in_memory = {f"#{place}": item for place, item in enumerate(items) if isinstance(item, Rows)}
    companions, paths = plan.companions.paired_with([*found.clips.values()], len(in_memory))
    names = {path: name for name, path in found.clips.items()}
    work: list[tuple[Clip, Source]] = [(Clip(id=names[p], source=str(p)), p) for p in paths]
    work += [(Clip(id=name, source=None), item) for name, item in in_memory.items()]
    reader = PlannedReader(replace(plan, companions=companions), progress)
    clips = score_sources(work, reader, plan.camera, plan.settings, progress)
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
            # The depth method runs networks too, and those all stay on this thread.
            if reading.runtime and reading.runtime.gpu and not reading.place_by_depth:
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
