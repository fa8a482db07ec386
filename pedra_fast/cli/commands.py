"""`pedra score`, `track`, `overlay` and `doctor`."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ..errors import UsageError
from ..report.text import counted, ran_on
from .options import (
    BoxSize,
    DepthModel,
    Detector,
    Device,
    Force,
    Format,
    Fov,
    Fps,
    Geometry,
    Homography,
    HomographyAxes,
    Json,
    Manifest,
    Out,
    PersonClass,
    Prune,
    Reconstruction,
    ReconstructionModel,
    Replace,
    RetryFailed,
    Runtime,
    Scheduler,
    SettingsFile,
    Shard,
    Size,
    Stride,
    Timeout,
    Tracks,
    Unit,
    Workers,
    parse_size,
)
from .printing import print_json, print_lines

if TYPE_CHECKING:
    from ..pipeline.config import ScoreConfig


def _config(context: typer.Context, *excluded: str, **others: Any) -> "ScoreConfig":
    """From all of a command's parameters but the `excluded`."""
    from ..io.options import ReadOptions
    from ..pipeline.config import ScoreConfig

    given = {name: value for name, value in context.params.items() if name not in excluded}
    options = ReadOptions(
        size=parse_size("--size", given.pop("size", None)),
        box_size=parse_size("--box-size", given.pop("box_size", None)),
        **{
            name: given.pop(name, None)
            for name in ("fps", "format", "unit", "person_class", "stride")
        },
    )
    return ScoreConfig.of(options, pins_gpu=True, **given | others)


def score(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="INPUT...",
            help="Videos, folders of frames, MOT files, trajectory files, or folders of these.",
        ),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    manifest: Manifest = None,
    fps: Fps = None,
    size: Size = None,
    format: Format = None,
    unit: Unit = None,
    person_class: PersonClass = None,
    stride: Stride = None,
    box_size: BoxSize = None,
    homography: Homography = None,
    homography_axes: HomographyAxes = "xy",
    geometry: Geometry = None,
    fov: Fov = None,
    detector: Detector = None,
    tracks: Tracks = None,
    reconstruction: Reconstruction = None,
    depth_model: DepthModel = None,
    reconstruction_model: ReconstructionModel = None,
    device: Device = None,
    runtime: Runtime = None,
    settings: SettingsFile = None,
    protocol: Annotated[
        str | None,
        Option(metavar="paper", help="Use the PEDRA paper's methods, and list what still differs."),
    ] = None,
    workers: Workers = None,
    shard: Shard = None,
    scheduler: Scheduler = None,
    retry_failed: RetryFailed = False,
    timeout: Timeout = None,
    replace: Replace = False,
    prune: Prune = False,
) -> None:
    """Score how realistically the people in some clips move."""
    from ..pipeline.inputs import split_inputs
    from ..report.scores import document_lines, problem_lines, table_lines
    from ..runs.api import score_inputs
    from ..runs.options import RunOptions
    from .progress import shown_progress

    where = ("out", "workers", "shard", "scheduler", "retry_failed", "timeout", "replace", "prune")
    options = RunOptions.of(**{name: context.params[name] for name in where})
    items, listed = split_inputs(inputs or [], manifest)
    config = _config(context, "inputs", "as_json", *where, manifest=listed)
    config = dataclasses.replace(config, keeps_trajectories=False)
    with shown_progress() as progress:
        scores = score_inputs(items, config, options, progress, may_use_workers=True)
    if as_json:
        for line in document_lines(scores):
            typer.echo(line, nl=False)
    else:
        print_lines(table_lines(scores))
    print_lines(problem_lines(scores), err=True)
    raise typer.Exit(1 if scores.counts["failed"] or (scores.unfinished and not shard) else 0)


def track(
    context: typer.Context,
    input: Annotated[
        Path,
        Argument(metavar="INPUT", readable=False, help="A video, frames, or MOT detections."),
    ],
    out: Annotated[Path, Option(metavar="FILE", readable=False, help="The MOT file to write.")],
    force: Force = False,
    fps: Fps = None,
    size: Size = None,
    box_size: BoxSize = None,
    format: Format = None,
    person_class: PersonClass = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="Such as person,vehicle,cyclist, or all, or the detector's own. [default: person]",
        ),
    ] = None,
    detector: Detector = None,
    device: Device = None,
    runtime: Runtime = None,
    settings: SettingsFile = None,
) -> None:
    """Track the people in one clip, and write MOT tracks."""
    from ..pipeline.models import Models
    from ..pipeline.track_file import track_file
    from ..tracking.classes import classes_to_detect, parse_classes
    from .progress import shown_progress

    wanted = None if classes is None else parse_classes(classes)
    config = _config(context, "input", "out", "force", "classes")
    config = dataclasses.replace(config, classes=classes_to_detect(wanted or ()))
    with shown_progress() as progress:
        tracks, clip = track_file(input, out, Models(config, progress), wanted, force=force)
    warnings = clip.warnings(config.settings)
    print_lines((f"warning: {input}: {notice.message}" for notice in warnings), err=True)
    people, frames = counted(len(tracks.offsets) - 1, "track"), counted(len(tracks.frames), "frame")
    runtimes = [clip.runtime.to_dict()] if clip.runtime else []
    print_lines([f"{out}: {people} in {frames}{ran_on(runtimes)}"])


def overlay(
    context: typer.Context,
    input: Annotated[
        Path, Argument(metavar="INPUT", readable=False, help="A video, frames, or a run.")
    ],
    out: Annotated[Path, Option(metavar="FILE.mp4", readable=False, help="The video to write.")],
    clip: Annotated[
        str | None, Option(metavar="ID", help="Which of a run's clips to draw.")
    ] = None,
    force: Force = False,
    fps: Fps = None,
    box_size: BoxSize = None,
    format: Format = None,
    person_class: PersonClass = None,
    stride: Stride = None,
    homography: Homography = None,
    homography_axes: HomographyAxes = "xy",
    geometry: Geometry = None,
    fov: Fov = None,
    detector: Detector = None,
    tracks: Tracks = None,
    reconstruction: Reconstruction = None,
    depth_model: DepthModel = None,
    reconstruction_model: ReconstructionModel = None,
    device: Device = None,
    runtime: Runtime = None,
    settings: SettingsFile = None,
) -> None:
    """Draw what is measured in one clip, beside its bird's-eye view."""
    from ..pipeline.inputs import check_output_file
    from ..report.overlay.inspection import inspect_run, inspect_video
    from ..report.overlay.writer import check_destination, write_overlay
    from .progress import shown_progress

    is_run, common = os.path.exists(input / "run.json"), ("input", "out", "clip", "force")  # noqa: PTH110
    if is_run:
        for name, value in context.params.items():
            if name not in common and value not in (None, "xy"):
                flag = f"--{name.replace('_', '-')}"
                raise UsageError(f"{input}: a run is drawn as it was scored; leave out {flag}")
    elif clip is not None:
        raise UsageError(f"{input}: is no run folder, which --clip needs")
    check_output_file(out, input)
    check_destination(out, force)
    with shown_progress() as progress:
        if is_run:
            inspection = inspect_run(input, clip, out)
        else:
            inspection = inspect_video(input, out, _config(context, *common), progress)
        write_overlay(out, inspection, progress, force=force)
    print_lines((f"warning: {clip or input}: {text}" for text in inspection.problems), err=True)
    drawn = counted(len(inspection.tracks.offsets) - 1, "track")
    print_lines([f"{out}: {drawn} in {counted(len(inspection.video), 'frame')}"])


def doctor(as_json: Json = False) -> None:
    """Show versions, the SIMD variant, threads, devices, extras and cached models."""
    from ..report.doctor import diagnose, doctor_lines

    if as_json:
        print_json(diagnose())
    else:
        print_lines(doctor_lines(diagnose()))
