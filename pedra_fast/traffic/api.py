"""The public functions. Each loads only what it needs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import UsageError
from ..io.options import ReadOptions
from ..pipeline import Progress
from ..pipeline.plan import Plan, resolve_settings
from ..settings import Settings
from .checking import check_files
from .folder import Folder
from .loading import Loader, load_site
from .new_files import write_new
from .records.files import schema_of

Named: TypeAlias = str | PathLike[str]
Chosen: TypeAlias = Settings | Named | None
Json: TypeAlias = dict[str, Any]


def _path(name: str, given: Named) -> Path:
    if not isinstance(given, str | PathLike) or given == "":
        raise UsageError(f"{name}: expected a path, got {given!r:.60}")
    return Path(given)


def _optional(name: str, given: Named | None) -> Path | None:
    return None if given is None else _path(name, given)


def _paths(name: str, given: Named | Iterable[Named]) -> list[Path]:
    is_single = isinstance(given, str | PathLike) or not isinstance(given, Iterable)
    items: Any = [given] if is_single else given
    if not (paths := [_path(name, own) for own in items]):
        raise UsageError(f"{name}: expected at least one path")
    return paths


def schema(record: str) -> Json:
    """The JSON Schema of a record, such as "scenario"."""
    return schema_of(str(record))


def init(
    clip: Named,
    *,
    topology: Named,
    out: Named,
    at: float = 0,
    horizon: float = 8,
    tracks: Named | None = None,
    remove: str | int | None = None,
    illumination: str | None = None,
    fps: float | None = None,
    settings: Chosen = None,
    detector: Named | None = None,
    device: Any = None,
    runtime: str | None = None,
    _progress: Progress | None = None,
) -> Json:
    """Starts a scenario from the frame at `at` seconds, and proposes the pairs in conflict."""
    from .detecting import Finder
    from .starting import start_scenario

    networks = {"detector": detector, "device": device, "runtime": runtime}
    plan = Plan.of(ReadOptions(fps=fps), settings=settings, **networks)
    return start_scenario(
        _path("clip", clip),
        load_site(_path("topology", topology)),
        _path("out", out),
        Finder(plan, _progress or Progress()),
        at=at,
        horizon=horizon,
        tracks=_optional("tracks", tracks),
        remove=None if remove is None else str(remove),
        illumination=illumination,
    )


def validate(files: Named | Iterable[Named], *, settings: Chosen = None) -> Json:
    """Every problem of some scenarios and topologies. A bad file raises nothing."""
    return check_files(_paths("files", files), resolve_settings(settings).traffic)


def compile(
    scenario: Named,
    *,
    out: Named,
    variant: str = "full",
    anchor: Named | None = None,
    single_image: bool = False,
    repair: str | None = None,
    settings: Chosen = None,
) -> Json:
    """Writes the prompt and the reference pictures of one variant."""
    from .compiler.package import compiled

    cast = Loader(resolve_settings(settings).traffic).cast(_path("scenario", scenario))
    edited = _optional("anchor", anchor)
    record, files = compiled(cast, str(variant), edited, repair, is_single=single_image)
    write_new(_path("out", out), files)
    return record


def samples(
    tracks: Named | Iterable[Named],
    *,
    out: Named,
    topology: Named | None = None,
    stride: int = 1,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    settings: Chosen = None,
) -> Json:
    """Writes labelled windows of MOT tracks, and counts those that fail the quality checks."""
    from .behavior.samples import Sampler, write_samples

    if not isinstance(stride, int) or stride < 1:
        raise UsageError(f"stride: expected a whole number from 1, got {stride!r}")
    site = None if topology is None else load_site(_path("topology", topology))
    sampler = Sampler(resolve_settings(settings).traffic, site, stride)
    options = ReadOptions(fps=fps, size=size)
    return write_samples(_paths("tracks", tracks), options, sampler, _path("out", out))


def grade(samples: Named, responses: Named, *, model: str, out: Named | None = None) -> Json:
    """Scores a reasoner's responses. The result is a summary of that one model."""
    from .behavior.answers import graded
    from .summary.document import summary_of

    answers = [*graded(_path("samples", samples), _path("responses", responses), model)]
    if out is not None:
        with (folder := Folder(_path("out", out), may_be_new=True)).locked():
            folder.add(answers)
    return summary_of({}, answers, 1000, 0)


def verify(
    outputs: Named | Iterable[Named],
    *,
    scenario: Named | None = None,
    out: Named | None = None,
    model: str | None = None,
    variant: str | None = None,
    tracks: Named | None = None,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    lpips: bool = False,
    replace: bool = False,
    settings: Chosen = None,
    detector: Named | None = None,
    device: Any = None,
    runtime: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    timeout: float | None = None,
    _progress: Progress | None = None,
) -> Json:
    """Proposes a verdict for videos, MOT files, edited pictures, or a manifest of any of these."""
    from .verifying import verify_outputs

    networks = {"detector": detector, "device": device, "runtime": runtime}
    files = {"scenario": _optional("scenario", scenario), "tracks": _optional("tracks", tracks)}
    return verify_outputs(
        _paths("outputs", outputs),
        files | {"model": model, "variant": variant},
        Plan.of(ReadOptions(fps=fps, size=size), settings=settings, **networks),
        _progress or Progress(),
        out=_optional("out", out),
        replace=replace,
        lpips=lpips,
        workers=workers,
        scheduler=scheduler,
        retry_failed=retry_failed,
        timeout=timeout,
    )


def summarize(
    results: Named | Iterable[Named],
    *,
    tables: Named | None = None,
    report: Named | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Json:
    """The paper's tables, from folders of results. `report` is an HTML file to write."""
    from ..report.exports import write_tables
    from .summary.document import summary_of
    from .summary.grids import grids_of
    from .summary.slots import Results

    if page := _optional("report", report):
        from ..report.page.document import check_destination

        check_destination(page)
    found = Results(_paths("results", results))
    summary = summary_of(found.slots, found.answers, resamples, seed)
    if tables is not None:
        write_tables(_path("tables", tables), grids_of(summary))
    if page:
        from .page.report import write_report

        write_report(page, found, summary)
    return summary
