"""`pedra report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import UsageError
from .options import Common, Reference, Resamples, Runs, Seed, Tables
from .printing import print_lines, print_warnings


def report(
    runs: Runs,
    out: Annotated[Path, Option(metavar="FILE.html", readable=False, help="The page to write.")],
    reference: Reference = None,
    common: Common = False,
    tables: Tables = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
) -> None:
    """Write one offline HTML page with the ranking, plots and each model's worst clips."""
    if any((Path(run) / "traffic.json").is_file() for run in runs):
        if reference or common:
            raise UsageError("--reference and --common are not for traffic results; leave them out")
        from ..traffic import summarize

        summary = summarize(runs, tables=tables, report=out, resamples=resamples, seed=seed)
        print_lines(
            [*(f"warning: {own['message']}" for own in summary["warnings"]), f"wrote {out}"],
            err=True,
        )
        return
    from ..protocol.comparison import compare
    from ..report.exports import write_tables
    from ..report.findings.report import write_report
    from ..report.grids import grids_of
    from ..report.page.document import check_destination

    check_destination(out)
    found = compare(runs, reference=reference, common=common, resamples=resamples, seed=seed)
    if tables:
        write_tables(tables, grids_of(found))
    write_report(out, found, reference)
    print_warnings(found.warnings)
    print_lines([f"wrote {out}"], err=True)
