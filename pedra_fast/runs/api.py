from collections.abc import Iterable
from os import PathLike
from typing import Any

from ..data import Camera
from ..io.options import ReadOptions
from ..kernels.arrays import Array
from ..pipeline import Progress, Scores
from ..pipeline.config import ScoreConfig
from ..pipeline.inputs import Input, split_inputs
from ..settings import Settings
from .options import RunOptions
from .routing import score_inputs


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
    detector: str | PathLike[str] | None = None,
    tracks: str | PathLike[str] | None = None,
    reconstruction: str | PathLike[str] | None = None,
    depth_model: str | PathLike[str] | None = None,
    reconstruction_model: str | PathLike[str] | None = None,
    device: Any = None,
    runtime: str | None = None,
    manifest: str | PathLike[str] | None = None,
    protocol: str | None = None,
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
    data in memory. The options are those of `pedra score`.

    A clip that cannot be read or measured gets a status and a reason, and the others go on. A wrong
    call raises UsageError, and a network that cannot be had raises ModelError.
    """
    items, manifest = split_inputs(inputs, manifest)
    plan = ScoreConfig.of(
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
    spread = RunOptions.of(
        out=out,
        workers=workers,
        shard=shard,
        scheduler=scheduler,
        retry_failed=retry_failed,
        timeout=timeout,
        replace=replace,
        prune=prune,
    )
    return score_inputs(items, plan, spread, Progress())
