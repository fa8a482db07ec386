"""The public functions. Each loads only what it needs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import UsageError
from ..io.options import ReadOptions
from ..pipeline import Progress
from ..pipeline.config import ScoreConfig, resolve_settings
from ..settings import Settings
from .checking import check_files
from .folder import Folder
from .loading import Loader, load_site
from .new_files import write_new
from .records.files import schema_of

Named: TypeAlias = str | PathLike[str]
Chosen: TypeAlias = Settings | Named | None
Json: TypeAlias = dict[str, Any]


@contextmanager
def _with_plain_errors() -> Iterator[None]:
    """Even asking whether a path exists can fail, as when its name is too long."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise UsageError(f"{error.filename}: cannot be used ({error.strerror}); check it") from None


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


def _page(given: Named | None) -> Path | None:
    """Checked before the work whose report it is."""
    if page := _optional("report", given):
        from ..report.page.document import check_destination

        check_destination(page)
    return page


def schema(record: str) -> Json:
    """The JSON Schema of a record, such as "scenario"."""
    return schema_of(str(record))


@_with_plain_errors()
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

    if not all(isinstance(own, Real) for own in (at, horizon)):
        raise UsageError(f"at and horizon: expected seconds, got {at!r} and {horizon!r}")
    networks = {"detector": detector, "device": device, "runtime": runtime}
    plan = ScoreConfig.of(ReadOptions(fps=fps), settings=settings, **networks)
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


@_with_plain_errors()
def validate(files: Named | Iterable[Named], *, settings: Chosen = None) -> Json:
    """Every problem of some scenarios and topologies. A bad file raises nothing."""
    return check_files(_paths("files", files), resolve_settings(settings).traffic)


@_with_plain_errors()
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
    record, files = compiled(
        cast, str(variant), edited, repair and str(repair), is_single=single_image
    )
    write_new(_path("out", out), files)
    return record


@_with_plain_errors()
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

    if not isinstance(stride, int) or not 1 <= stride <= 10**6:
        raise UsageError(f"stride: expected a whole number from 1 to a million, got {stride!r}")
    site = None if topology is None else load_site(_path("topology", topology))
    sampler = Sampler(resolve_settings(settings).traffic, site, stride)
    options = ReadOptions(fps=fps, size=size)
    return write_samples(_paths("tracks", tracks), options, sampler, _path("out", out))


@_with_plain_errors()
def grade(samples: Named, responses: Named, *, model: str, out: Named | None = None) -> Json:
    """Scores a reasoner's responses. The result is a summary of that one model."""
    from .behavior.answers import graded
    from .summary.document import summary_of

    answers = graded(_path("samples", samples), _path("responses", responses), model)
    if out is not None:
        with (folder := Folder(_path("out", out), may_be_new=True)).locked():
            folder.add(answers)
    return summary_of({}, answers, 1000, 0)


@_with_plain_errors()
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
    from .verifying import Verifier

    networks = {"detector": detector, "device": device, "runtime": runtime}
    files = {"scenario": _optional("scenario", scenario), "tracks": _optional("tracks", tracks)}
    verifier = Verifier(
        plan=ScoreConfig.of(ReadOptions(fps=fps, size=size), settings=settings, **networks),
        progress=_progress or Progress(),
        replace=replace,
        lpips=lpips,
        spread={"workers": workers, "scheduler": scheduler}
        | {"retry_failed": retry_failed, "timeout": timeout},
    )
    defaults = files | {"model": model, "variant": variant}
    return verifier.document(_paths("outputs", outputs), defaults, _optional("out", out))


@_with_plain_errors()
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

    page = _page(report)
    found = Results(_paths("results", results))
    summary = summary_of(found.slots, found.answers, resamples, seed)
    if tables is not None:
        write_tables(_path("tables", tables), grids_of(summary))
    if page:
        from .page.report import write_report

        write_report(page, found, summary)
    return summary


@_with_plain_errors()
def run(
    experiment: Named,
    *,
    out: Named,
    dry_run: bool = False,
    retry_failed: bool = False,
    replace: bool = False,
    report: Named | None = None,
    lpips: bool = False,
    settings: Chosen = None,
    detector: Named | None = None,
    device: Any = None,
    runtime: str | None = None,
    workers: int | None = None,
    _progress: Progress | None = None,
) -> Json:
    """Calls an experiment's models, and verifies what they give. It goes on from what is stored."""
    from .chain.launching import launch
    from .verifying import Verifier

    page = _page(report)
    networks = {"detector": detector, "device": device, "runtime": runtime}
    verifier = Verifier(
        plan=ScoreConfig.of(ReadOptions(), settings=settings, **networks),
        progress=_progress or Progress(),
        replace=True,  # the chain looks at the slots before it pays
        lpips=lpips,
        spread={"workers": workers, "retry_failed": retry_failed},
    )
    choices = {"is_dry": dry_run, "retry_failed": retry_failed, "replace": replace}
    found = launch(_path("experiment", experiment), _path("out", out), verifier, **choices)
    return found | {"summary": None if dry_run else summarize(out, report=page)}


@_with_plain_errors()
def rate(
    results: Named,
    *,
    out: Named,
    raters: int = 3,
    adjudicate: bool = False,
    _progress: Progress | None = None,
) -> Json:
    """Writes a blind rating page for each rater, or one for what they differ on."""
    from .rating.pages import write_pages

    if not isinstance(raters, int) or not 1 <= raters <= 100:
        raise UsageError(f"raters: expected 1 to 100, got {raters!r}")
    folders = _path("results", results), _path("out", out)
    return write_pages(*folders, None if adjudicate else raters, _progress or Progress())


@_with_plain_errors()
def ratings(results: Named, files: Named | Iterable[Named]) -> Json:
    """Adds the files that rating pages save to the results, and gives the raters' agreement."""
    from .rating.importing import import_ratings

    return import_ratings(_path("results", results), _paths("files", files))


@_with_plain_errors()
def export(results: Named, *, out: Named, _progress: Progress | None = None) -> Json:
    """Copies the results and their media for release, without what identifies anyone."""
    from .exporting import export_results

    return export_results(_path("results", results), _path("out", out), _progress or Progress())
