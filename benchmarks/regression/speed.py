"""Times the workloads on both builds, turn and turn about."""

import random
import sys
import time
from collections import defaultdict
from statistics import median

from .decision import decide, round_ratio
from .process import WorkError
from .rows import Row, without_comparison

SIDES = ("base", "tree")
# Of one workload in one round, on both sides together.
SECONDS = 0.25
SAMPLES_ALONE = 3


class Race:
    """`open_process(side)` gives a fresh process of that side's build."""

    def __init__(self, open_process):
        self.open_process, self.random = open_process, random.Random()
        self.errors = defaultdict(dict)  # by workload, then by side
        self.seconds = defaultdict(list)  # by workload and side, one for each round
        self.rounds = 0

    def rows(self, names):
        self._try_out(names)
        decided = decide([name for name in names if not self.errors[name]], self._run_round)
        self._time_new([name for name in names if set(self.errors[name]) == {"base"}])
        return [self._row(name, decided) for name in names]

    def _ask(self, process, side, name, *request):
        try:
            return process.ask(*request)
        except WorkError as error:
            self.errors[name][side] = str(error)
            return None

    def _try_out(self, names):
        """Work that only one side did would leave its allocator in another state, so it is found
        before the rounds. This also writes the input files."""
        for side in SIDES:
            with self.open_process(side) as process:
                for name in names:
                    self._ask(process, side, name, "prepare", name)

    def _run_round(self, names):
        self.rounds += 1
        print(f"Round {self.rounds}, undecided: {len(names)}", file=sys.stderr)
        found = {}
        with self.open_process("base") as base, self.open_process("tree") as tree:
            for name in self.random.sample(names, len(names)):
                samples = self._interleave(name, {"base": base, "tree": tree})
                if not self.errors[name]:
                    found[name] = round_ratio(samples["base"], samples["tree"])
                    for side in SIDES:
                        self.seconds[name, side].append(median(samples[side]))
        return found

    def _interleave(self, name, processes):
        """In blocks of ABBA or BAAB, which cancel a drift and the advantage of going second."""
        samples = {side: [] for side in SIDES}
        for side in self.random.sample(SIDES, 2):
            self._ask(processes[side], side, name, "prepare", name)
        end = time.monotonic() + SECONDS
        while not self.errors[name]:
            first, second = self.random.sample(SIDES, 2)
            for side in (first, second, second, first):
                if not self.errors[name]:
                    samples[side].append(self._ask(processes[side], side, name, "sample"))
            if time.monotonic() > end:
                break
        for side in SIDES:
            if not self.errors[name]:
                self._ask(processes[side], side, name, "finish")
        return samples

    def _time_new(self, names):
        """For the history."""
        with self.open_process("tree") as process:
            for name in names:
                try:
                    process.ask("prepare", name)
                    self.seconds[name, "tree"] = [
                        process.ask("sample") for _ in range(SAMPLES_ALONE)
                    ]
                    process.ask("finish")
                except WorkError as error:
                    self.errors[name]["tree"] = str(error)

    def _row(self, name, decided):
        errors = self.errors[name]
        times = {
            side: 1e3 * median(self.seconds[name, side])
            for side in SIDES
            if side not in errors and self.seconds[name, side]
        }
        if errors:
            return Row(name, **without_comparison(errors), **times)
        verdict, ratio = decided[name]
        return Row(name, verdict, **times, ratio=ratio, rounds=len(self.seconds[name, "tree"]))
