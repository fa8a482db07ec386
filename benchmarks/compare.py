"""Compares the working tree's speed and accuracy with a commit's, and prints Markdown.

Exits with 0, with 1 for a regression, or with 2 for a wrong call or a failed build.
"""

import argparse
import os
import sys
import tempfile
import traceback
from pathlib import Path

from regression import CannotRunError, builds, git, markdown, records
from regression.accuracy import accuracy_rows
from regression.cases import CASES
from regression.decision import REGRESSIONS, Verdict
from regression.plot import plot_history
from regression.process import Process, WorkError
from regression.speed import Race
from regression.workloads import SLOW, WORKLOADS


class Parser(argparse.ArgumentParser):
    def error(self, message):
        raise CannotRunError(message)


def parse(arguments):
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


def choose(options):
    """The names of the workloads, and of the accuracy cases."""
    workloads = [name for name in WORKLOADS if options.detector or name not in SLOW]
    parts = [workloads * (options.only != "accuracy"), list(CASES) * (options.only != "speed")]
    texts, names = [text.lower() for text in options.k or [""]], parts[0] + parts[1]
    for text in texts:
        if not any(text in name.lower() for name in names):
            raise CannotRunError(f"No row has {text!r} in its name. They are: {'; '.join(names)}")
    return [[name for name in part if any(t in name.lower() for t in texts)] for part in parts]


def compare(options):
    base, (workloads, cases) = git.commit_of(options.base), choose(options)
    if cases and (data := os.environ.get("PEDRA_DATA")) and not Path(data).is_dir():
        raise CannotRunError(f"PEDRA_DATA names {data}, which is no folder.")
    folder = records.writable(records.results_folder())
    with builds.sole_use(), tempfile.TemporaryDirectory() as inputs:
        state = git.tree_state()
        built = {"tree": builds.build_tree(), "base": builds.build_commit(base)}

        def open_process(side):
            return Process(built[side], inputs)

        with open_process("tree") as process:
            machine = process.ask("machine")
        speed, accuracy = Race(open_process).rows(workloads), accuracy_rows(cases, open_process)

    rows = speed + accuracy
    figures = [
        records.Figure(row.name, row.tree, row.unit, row.better, base=row.base)
        for row in rows
        if row.tree is not None
    ]
    record = records.Record("compare", **state, machine=machine, figures=figures, base=base)
    print(markdown.report(record, speed, accuracy), flush=True)
    if all(row.verdict == Verdict.NOT_RUN for row in rows):
        raise CannotRunError("No row could be run.")
    for path in (records.save(record, folder), *plot_history(records.read_all(folder), folder)):
        print(f"Wrote {path}", file=sys.stderr)
    return int(any(row.verdict in REGRESSIONS for row in rows))


def main(arguments=None):
    try:
        return compare(parse(arguments))
    except (CannotRunError, WorkError, OSError) as error:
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
