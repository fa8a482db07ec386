"""`pedra compare`."""

from .options import Common, Force, Json, Reference, Resamples, Runs, Seed, Tables
from .printing import print_json, print_lines, print_warnings


def compare(
    runs: Runs,
    reference: Reference = None,
    common: Common = False,
    as_json: Json = False,
    tables: Tables = None,
    force: Force = False,
    resamples: Resamples = 1000,
    seed: Seed = 0,
) -> None:
    """Rank the models of some runs against real crowds, with error bars."""
    from ..protocol.comparison import compare
    from ..report.exports import write_tables
    from ..report.grids import grids_of
    from ..report.terminal import comparison_lines

    found = compare(runs, reference=reference, common=common, resamples=resamples, seed=seed)
    if tables:
        write_tables(tables, grids_of(found), force)
    if as_json:
        print_json(found.to_dict())
    else:
        print_lines(comparison_lines(grids_of(found)))
    print_warnings(found.warnings)
