"""Verdicts: a sequential test on paired timings, and a tolerance on accuracy figures.

A workload's change is the 20% trimmed mean of its rounds' log ratios. Its t interval is examined
after 8, 12, 20 and 32 rounds, until it decides. Each tail's 5% risk is Bonferroni-corrected over
workloads and looks. A workload is SLOWER if the interval is above +5%, or at the last look if the
estimate is and the interval is above 0.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import stats

# A change under MIN_CHANGE is not reported: two builds of the same code differ by nearly that.
# A row passes only once a slowdown of MAX_SLOWDOWN is ruled out.
MIN_CHANGE, MAX_SLOWDOWN = 1.05, 1.10
# Interim analyses happen after these rounds. Undecided rows continue to the next.
LOOKS = (8, 12, 20, 32)
# One-sided family-wise error rate, over all workloads and looks.
ALPHA = 0.05
TRIM_FRACTION = 0.2


class Verdict(StrEnum):
    SAME = "same"
    FASTER = "faster"
    BETTER = "better"
    NEW = "new"
    SLOWER = "SLOWER"
    WORSE = "WORSE"
    FAILED = "FAILED"
    NOISY = "TOO NOISY"
    NOT_RUN = "NOT RUN"


REGRESSIONS = (Verdict.SLOWER, Verdict.WORSE, Verdict.FAILED)


@dataclass(frozen=True)
class Ratio:
    """The tree's time over the base's."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Row:
    """One line of a comparison."""

    name: str
    verdict: Verdict
    base: float | None = None
    tree: float | None = None
    unit: str = "ms"
    better: str = "lower"
    tolerance: float | None = None
    ratio: Ratio | None = None
    rounds: int | None = None
    note: str = ""


def round_ratio(base, tree):
    """The log ratio of one pair of processes, from samples that were taken in pairs."""
    return float(np.median(np.log(np.divide(tree, base))))


def pooled_ratio(log_ratios, workloads):
    """The trimmed mean of the rounds, with Tukey and McLaughlin's interval.

    The unit is the round, since a process's memory layout biases all its samples alike.
    """
    ordered = np.sort(log_ratios)
    count, cut = len(ordered), int(TRIM_FRACTION * len(ordered))
    kept = ordered[cut : count - cut]
    winsorised = ordered.clip(kept[0], kept[-1])
    standard_error = np.sqrt(winsorised.var() * count / (len(kept) * (len(kept) - 1)))
    half_width = standard_error * stats.t.isf(ALPHA / (workloads * len(LOOKS)), len(kept) - 1)
    return Ratio(*np.exp(kept.mean() + np.array([0, -half_width, half_width])).tolist())


def speed_verdict(ratio, *, last_look):
    if ratio.low > MIN_CHANGE:
        return Verdict.SLOWER
    if ratio.high < 1 / MIN_CHANGE:
        return Verdict.FASTER
    if ratio.low > 1 and ratio.estimate > MIN_CHANGE:
        # Significantly slower, and probably by more than MIN_CHANGE. More rounds may decide.
        return Verdict.SLOWER if last_look else Verdict.NOISY
    return Verdict.SAME if ratio.high < MAX_SLOWDOWN else Verdict.NOISY


def decide(names, run_round):
    """Samples until each row is decided or the rounds are spent. `run_round(names)` gives a log
    ratio for each, and omits any that failed. Returns the verdict and ratio of the others."""
    rounds, decided, pending = {name: [] for name in names}, {}, list(names)
    for count in range(1, LOOKS[-1] + 1):
        if not pending:
            break
        log_ratios = run_round(pending)
        for name in pending:
            decided.pop(name, None)
            if name in log_ratios:
                rounds[name].append(log_ratios[name])
        pending = [name for name in pending if name in log_ratios]
        if count in LOOKS:
            for name in pending:
                ratio = pooled_ratio(rounds[name], len(names))
                decided[name] = speed_verdict(ratio, last_look=count == LOOKS[-1]), ratio
            pending = [name for name in pending if decided[name][0] == Verdict.NOISY]
    return decided


def accuracy_verdict(base, tree, better, tolerance):
    loss = tree - base if better == "lower" else base - tree
    if not loss <= tolerance:  # NaN too
        return Verdict.WORSE
    return Verdict.BETTER if loss < -tolerance else Verdict.SAME


def error_verdict(errors):
    """The verdict and note of a row that a side could not run. `errors` is keyed by side."""
    if "tree" not in errors:
        return {"verdict": Verdict.NEW, "note": f"the base gives {errors['base']}"}
    # Where the base lacks a feature, its error must not excuse another one in this tree.
    if errors.get("base") != errors["tree"]:
        return {"verdict": Verdict.FAILED, "note": errors["tree"]}
    return {"verdict": Verdict.NOT_RUN, "note": f"both give {errors['tree']}"}
