"""Compares the working tree's speed and accuracy with a commit's, and prints Markdown.

Exits with 0, with 1 for a regression, or with 2 for a usage error or a failed build.
"""

import argparse
import os
import sys
import tempfile
import traceback
from pathlib import Path

from regression import CannotRunError, builds, markdown, provenance, records
from regression.cases import CASES
from regression.decision import REGRESSIONS, Verdict
from regression.runner import SpeedComparison, accuracy_rows
from regression.worker import Worker, WorkloadError
from regression.workloads import SLOW, WORKLOADS


class Parser(argparse.ArgumentParser):
    def error(self, message):
        raise CannotRunError(message)


def parse_arguments(arguments):
    parser = Parser(description=__doc__)
    parser.add_argument("--base", metavar="REF", help="the commit, branch or tag to compare with")
    parser.add_argument(
        "-k", action="append", metavar="TEXT", help="only rows whose names have it; may be repeated"
    )
    parser.add_argument("--only", choices=["speed", "accuracy"])
    parser.add_argument("--detector", action="store_true", help="also time the real detector")
    options = parser.parse_args(arguments)
    if not options.base:
        parser.error("Name the commit to compare with, as in: make bench-compare BASE=main")
    return options


def select_rows(options):
    """The names of the workloads, and of the accuracy cases."""
    workloads = [name for name in WORKLOADS if options.detector or name not in SLOW]
    parts = [workloads * (options.only != "accuracy"), list(CASES) * (options.only != "speed")]
    patterns, names = [text.lower() for text in options.k or [""]], parts[0] + parts[1]
    for text in patterns:
        if not any(text in name.lower() for name in names):
            raise CannotRunError(f"No row has {text!r} in its name. They are: {'; '.join(names)}")
    return [[name for name in part if any(t in name.lower() for t in patterns)] for part in parts]


def compare(options):
    base, (workloads, cases) = provenance.resolve_commit(options.base), select_rows(options)
    if cases and (data := os.environ.get("PEDRA_DATA")) and not Path(data).is_dir():
        raise CannotRunError(f"PEDRA_DATA names {data}, which is not a folder.")
    folder = records.require_writable(records.results_folder())
    with builds.build_lock(), tempfile.TemporaryDirectory() as inputs:
        state = provenance.tree_state()
        built = {"tree": builds.build_tree(), "base": builds.build_commit(base)}

        def open_worker(side):
            return Worker(built[side], inputs)

        with open_worker("tree") as worker:
            machine = worker.request("machine")
        speed = SpeedComparison(open_worker).rows(workloads)
        accuracy = accuracy_rows(cases, open_worker)

    rows = speed + accuracy
    figures = [
        records.Measurement(row.name, row.tree, row.unit, row.better, base=row.base)
        for row in rows
        if row.tree is not None
    ]
    record = records.Record("compare", **state, machine=machine, figures=figures, base=base)
    print(markdown.report(record, speed, accuracy), flush=True)
    if all(row.verdict == Verdict.NOT_RUN for row in rows):
        raise CannotRunError("No row could be run.")
    for path in (
        records.save(record, folder),
        *records.plot_history(records.read_all(folder), folder),
    ):
        print(f"Wrote {path}", file=sys.stderr)
    return int(any(row.verdict in REGRESSIONS for row in rows))


def main(arguments=None):
    try:
        return compare(parse_arguments(arguments))
    except (CannotRunError, WorkloadError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python would exit with 1, which means a regression.
        traceback.print_exc()
        return 2


if __name__ == "__main__":
    sys.exit(main())
