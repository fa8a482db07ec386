"""Computes the accuracy figures on both builds. They are deterministic, so once is enough."""

import math
import os
import sys

from .cases import CASES
from .decision import Verdict, accuracy_verdict
from .process import WorkError
from .rows import Row, without_comparison


def _rows_of(name, processes):
    case, values, errors = CASES[name], {}, {}
    if lacks_data := case.needs_data and not os.environ.get("PEDRA_DATA"):
        processes = {}
    for side, process in processes.items():
        try:
            found = process.ask("measure", name)
            if not all(map(math.isfinite, found)):
                raise WorkError("a figure that is not finite")
            values[side] = found
        except WorkError as error:
            errors[side] = str(error)
    for index, scale in enumerate(case.scales):
        own = {side: found[index] for side, found in values.items()}
        if lacks_data:
            outcome = {"verdict": Verdict.NOT_RUN, "note": "PEDRA_DATA is not set"}
        elif errors:
            outcome = without_comparison(errors)
        else:
            verdict = accuracy_verdict(**own, better=scale.better, tolerance=scale.tolerance)
            outcome = {"verdict": verdict}
        terms = {"unit": scale.unit, "better": scale.better, "tolerance": scale.tolerance}
        yield Row(f"{name}: {scale.name}", **outcome, **own, **terms)


def accuracy_rows(names, open_process):
    if names:
        print("Measuring accuracy", file=sys.stderr)
    with open_process("base") as base, open_process("tree") as tree:
        return [row for name in names for row in _rows_of(name, {"base": base, "tree": tree})]
