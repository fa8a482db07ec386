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
    """Rank the models of some runs against real crowds, with confidence intervals."""
    from ..protocol.comparison import compare
    from ..report.tables.comparison import comparison_lines, comparison_tables
    from ..report.tables.exports import write_tables

    comparison = compare(runs, reference=reference, common=common, resamples=resamples, seed=seed)
    if tables:
        write_tables(tables, comparison_tables(comparison), force)
    if as_json:
        print_json(comparison.to_dict())
    else:
        print_lines(comparison_lines(comparison))
    print_warnings(comparison.warnings)
