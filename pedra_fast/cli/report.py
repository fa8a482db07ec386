"""`pedra report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Common, Reference, Resamples, Runs, Seed
from .printing import print_lines, print_warnings


def report(
    runs: Runs,
    out: Annotated[Path, Option(metavar="FILE.html", readable=False, help="The page to write.")],
    reference: Reference = None,
    common: Common = False,
    tables: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", readable=False, help="Write every table as CSV, Markdown and LaTeX."
        ),
    ] = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
) -> None:
    """Write one offline HTML page with the ranking, plots and each model's worst clips."""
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
