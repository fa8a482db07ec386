"""`pedra report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import UsageError
from .options import Common, Force, Reference, Resamples, Runs, Seed, Tables
from .printing import print_lines, print_warnings


def _traffic_report(
    runs: list[str], out: Path, tables: Path | None, force: bool, resamples: int, seed: int
) -> None:
    from ..traffic import summarize

    summary = summarize(
        runs, tables=tables, report=out, force=force, resamples=resamples, seed=seed
    )
    warnings = (f"warning: {warning['message']}" for warning in summary["warnings"])
    print_lines([*warnings, f"wrote {out}"], err=True)


def report(
    runs: Runs,
    out: Annotated[Path, Option(metavar="FILE.html", readable=False, help="The page to write.")],
    reference: Reference = None,
    common: Common = False,
    tables: Tables = None,
    force: Force = False,
    resamples: Resamples = 1000,
    seed: Seed = 0,
) -> None:
    """Write one offline HTML page with the ranking, plots and each model's worst clips."""
    from ..report.page.document import check_destination

    check_destination(out, force)
    if any((Path(run) / "traffic.json").is_file() for run in runs):
        if reference or common:
            raise UsageError("--reference and --common are not for traffic results; leave them out")
        _traffic_report(runs, out, tables, force, resamples, seed)
        return
    from ..protocol.comparison import compare
    from ..report.page.comparison import write_report
    from ..report.tables.comparison import comparison_tables
    from ..report.tables.exports import write_tables

    comparison = compare(runs, reference=reference, common=common, resamples=resamples, seed=seed)
    if tables:
        write_tables(tables, comparison_tables(comparison), force)
    write_report(out, comparison, reference)
    print_warnings(comparison.warnings)
    print_lines([f"wrote {out}"], err=True)
