"""`score` and `open_run`."""

import dataclasses
from collections.abc import Iterable
from contextlib import closing
from os import PathLike
from typing import Any

from ..data import Camera
from ..errors import UsageError
from ..io.options import ReadOptions
from ..kernels.arrays import Array
from ..metrics import Metric
from ..pipeline import Progress, Scores
from ..pipeline.config import DetectorOption, ScoreConfig
from ..pipeline.inputs import ClipList, Input, list_clips, split_inputs
from ..pipeline.origin import inherited_settings, with_earlier_stages
from ..pipeline.results import ClipTuple
from ..settings import Settings
from .executors.scheduler import Scheduler
from .options import RunOptions


def score(
    inputs: Input | Iterable[Input] = (),
    *,
    settings: Settings | str | PathLike[str] | None = None,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    format: str | None = None,
    unit: str | None = None,
    person_class: str | int | None = None,
    stride: float | None = None,
    box_size: tuple[int, int] | None = None,
    homography: str | PathLike[str] | Camera | Array | None = None,
    homography_axes: str = "xy",
    geometry: str | None = None,
    fov: float | None = None,
    detector: DetectorOption = None,
    tracks: str | PathLike[str] | None = None,
    reconstruction: str | PathLike[str] | None = None,
    depth_model: str | PathLike[str] | None = None,
    reconstruction_model: str | PathLike[str] | None = None,
    device: Any = None,
    runtime: str | None = None,
    manifest: str | PathLike[str] | None = None,
    protocol: str | None = None,
    metrics: Iterable[Metric] | None = None,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    shard: tuple[int, int] | str | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    timeout: float | None = None,
    replace: bool = False,
    prune: bool = False,
) -> Scores:
    """Scores videos, folders of frames, MOT files, trajectory files, folders of any of these, and
    data in memory. The options are those of `pedra score`, and the user's `metrics`.

    A clip that cannot be read or measured gets a status and a reason, and the others go on. A wrong
    call raises UsageError, and a network that cannot be had raises ModelError.
    """
    items, manifest = split_inputs(inputs, manifest)
    settings = inherited_settings(items, settings)
    config = ScoreConfig.of(
        ReadOptions(
            fps=fps,
            size=size,
            box_size=box_size,
            format=format,
            unit=unit,
            person_class=None if person_class is None else str(person_class),
            stride=stride,
        ),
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
        manifest=manifest,
        protocol=protocol,
    )
    options = RunOptions.of(
        out=out,
        workers=workers,
        shard=shard,
        scheduler=scheduler,
        retry_failed=retry_failed,
        timeout=timeout,
        replace=replace,
        prune=prune,
        metrics=metrics,
    )
    return score_inputs(items, config, options, Progress())


def open_run(path: str | PathLike[str]) -> Scores:
    """All clips of a run folder, as its last job left it. It needs neither the inputs nor a
    network, and changes nothing. A damaged run raises UsageError."""
    from .reader import RunReader, run_folder

    return RunReader(run_folder(path)).scores()


def score_inputs(
    items: list[Input],
    config: ScoreConfig,
    options: RunOptions,
    progress: Progress,
    *,
    may_use_workers: bool = False,
) -> Scores:
    """`may_use_workers` lets a large call take the whole machine unasked."""
    if not (options.out or options.scheduler):
        config.device.gpu_indices()  # refuses a missing GPU at once, if one is needed here
    listed = list_clips(items, config)
    config = with_earlier_stages(config, listed.clips).for_clips(listed.clips)
    scores = score_clips(listed, config, options, progress, may_use_workers=may_use_workers)
    return dataclasses.replace(scores, protocol=config.protocol_record())


def score_clips(
    listed: ClipList,
    config: ScoreConfig,
    options: RunOptions,
    progress: Progress,
    *,
    may_use_workers: bool,
    has_final_ids: bool = False,
) -> Scores:
    """Clips with final ids replace all that the run holds. Otherwise the run names them."""
    detector = config.user_detector
    detects = any(clip.needs_detector for clip in listed.clips)
    if options.out and options.shard and detects and detector and not detector.is_versioned:
        raise UsageError(
            f"shards cannot tell that they share the detector {detector.name}; "
            "give it a `revision` attribute, a string or an integer"
        )
    clips = [clip for index, clip in enumerate(listed.clips) if options.in_shard(index)]
    scheduler = Scheduler.for_clips(clips, config, options, progress, may_use_workers)
    with closing(scheduler):
        if options.out:
            # These import pyarrow's Parquet.
            from .resume import RunWriter
            from .store.store import write_errors

            with write_errors(options.out):
                run = RunWriter(options.out, listed, config, options, progress, has_final_ids)
                scores = run.resume(scheduler)
        else:
            others = (c.id for index, c in enumerate(listed.clips) if not options.in_shard(index))
            scored = ClipTuple(scheduler.score_in_memory(clips))
            scores = Scores(clips=scored, skipped=listed.skipped, unfinished=tuple(others))
        scheduler.report()
    return dataclasses.replace(scores, notes=(*scheduler.notes, *scores.notes))
