"""Runs the speed workloads and the accuracy cases on both builds, giving one `Row` for each.

`open_worker(side)` returns a fresh `Worker` of the "base" or the "tree" build.

Each round starts fresh processes, since memory layout biases a process. It shuffles, warms up and
checks the workloads, times each in random ABBA or BAAB blocks for at least 0.25 s, and takes the
median paired ratio. The rows' milliseconds are plain medians, which drift with the machine.
"""

import math
import os
import random
import sys
import time
from collections import defaultdict
from statistics import median

from .cases import CASES
from .decision import Row, Verdict, accuracy_verdict, decide, error_verdict, round_ratio
from .worker import WorkloadError

SIDES = ("base", "tree")
# The minimum time for one workload in one round, on both sides together.
ROUND_SECONDS = 0.25
UNPAIRED_SAMPLES = 3


class SpeedComparison:
    """Times workloads on both builds in interleaved pairs, with fresh workers in each round."""

    def __init__(self, open_worker):
        self.open_worker, self.random = open_worker, random.Random()
        self.errors = defaultdict(dict)  # by workload, then by side
        self.seconds = defaultdict(list)  # by workload and side, one for each round
        self.rounds = 0

    def rows(self, names):
        self._dry_run(names)
        decided = decide([name for name in names if not self.errors[name]], self._run_round)
        self._time_new([name for name in names if set(self.errors[name]) == {"base"}])
        return [self._row(name, decided) for name in names]

    def _request(self, worker, side, name, *message):
        try:
            return worker.request(*message)
        except WorkloadError as error:
            self.errors[name][side] = str(error)
            return None

    def _dry_run(self, names):
        """Finds failing workloads before the rounds, since work done by only one side would leave
        its allocator in a different state. Also writes the input files."""
        for side in SIDES:
            with self.open_worker(side) as worker:
                for name in names:
                    self._request(worker, side, name, "prepare", name)

    def _run_round(self, names):
        self.rounds += 1
        print(f"Round {self.rounds}, undecided: {len(names)}", file=sys.stderr)
        log_ratios = {}
        with self.open_worker("base") as base, self.open_worker("tree") as tree:
            for name in self.random.sample(names, len(names)):
                samples = self._interleave(name, {"base": base, "tree": tree})
                if not self.errors[name]:
                    log_ratios[name] = round_ratio(samples["base"], samples["tree"])
                    for side in SIDES:
                        self.seconds[name, side].append(median(samples[side]))
        return log_ratios

    def _interleave(self, name, workers):
        """In blocks of ABBA or BAAB, which cancel a drift and the advantage of going second."""
        samples = {side: [] for side in SIDES}
        for side in self.random.sample(SIDES, 2):
            self._request(workers[side], side, name, "prepare", name)
        end = time.monotonic() + ROUND_SECONDS
        while not self.errors[name]:
            first, second = self.random.sample(SIDES, 2)
            for side in (first, second, second, first):
                if not self.errors[name]:
                    samples[side].append(self._request(workers[side], side, name, "sample"))
            if time.monotonic() > end:
                break
        for side in SIDES:
            if not self.errors[name]:
                self._request(workers[side], side, name, "finish")
        return samples

    def _time_new(self, names):
        """Times workloads that the base cannot run, for the saved history."""
        with self.open_worker("tree") as worker:
            for name in names:
                try:
                    worker.request("prepare", name)
                    self.seconds[name, "tree"] = [
                        worker.request("sample") for _ in range(UNPAIRED_SAMPLES)
                    ]
                    worker.request("finish")
                except WorkloadError as error:
                    self.errors[name]["tree"] = str(error)

    def _row(self, name, decided):
        errors = self.errors[name]
        times = {
            side: 1e3 * median(self.seconds[name, side])
            for side in SIDES
            if side not in errors and self.seconds[name, side]
        }
        if errors:
            return Row(name, **error_verdict(errors), **times)
        verdict, ratio = decided[name]
        return Row(name, verdict, **times, ratio=ratio, rounds=len(self.seconds[name, "tree"]))


def _case_rows(name, workers):
    """One row for each quantity that the case measures."""
    case, results, errors = CASES[name], {}, {}
    if lacks_data := case.needs_data and not os.environ.get("PEDRA_DATA"):
        workers = {}
    for side, worker in workers.items():
        try:
            result = worker.request("measure", name)
            if not all(map(math.isfinite, result)):
                raise WorkloadError("a figure that is not finite")
            results[side] = result
        except WorkloadError as error:
            errors[side] = str(error)
    for index, quantity in enumerate(case.quantities):
        values = {side: result[index] for side, result in results.items()}
        rule = {"better": quantity.better, "tolerance": quantity.tolerance}
        if lacks_data:
            outcome = {"verdict": Verdict.NOT_RUN, "note": "PEDRA_DATA is not set"}
        elif errors:
            outcome = error_verdict(errors)
        else:
            outcome = {"verdict": accuracy_verdict(**values, **rule)}
        yield Row(f"{name}: {quantity.name}", **outcome, **values, **rule, unit=quantity.unit)


def accuracy_rows(names, open_worker):
    """The cases are deterministic, so each runs once on each side."""
    if names:
        print("Measuring accuracy", file=sys.stderr)
    with open_worker("base") as base, open_worker("tree") as tree:
        return [row for name in names for row in _case_rows(name, {"base": base, "tree": tree})]
