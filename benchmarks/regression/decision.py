"""From paired timings, or from two exact figures, to a verdict."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import stats

# A change under FLOOR is not reported, since two builds of like code can differ by nearly that.
# A row passes only once a slowdown of EXCLUDED is ruled out.
FLOOR, EXCLUDED = 1.05, 1.10
# The rounds after which rows are judged. Those that are undecided go on to the next.
LOOKS = (8, 12, 20, 32)
# The chance that any interval, of any workload at any look, lies wholly above the truth.
RISK = 0.05
TRIMMED = 0.2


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


def round_ratio(base, tree):
    """The log ratio of one pair of processes, from samples that were taken in pairs."""
    return float(np.median(np.log(np.divide(tree, base))))


def pooled(log_ratios, workloads):
    """The trimmed mean of the rounds, with Tukey and McLaughlin's interval.

    Rounds count, and not samples: a process keeps its luck with memory for all its samples.
    """
    ordered = np.sort(log_ratios)
    count, cut = len(ordered), int(TRIMMED * len(ordered))
    kept = ordered[cut : count - cut]
    winsorised = ordered.clip(kept[0], kept[-1])
    error = np.sqrt(winsorised.var() * count / (len(kept) * (len(kept) - 1)))
    reach = error * stats.t.isf(RISK / (workloads * len(LOOKS)), len(kept) - 1)
    return Ratio(*np.exp(kept.mean() + np.array([0, -reach, reach])).tolist())


def speed_verdict(ratio, *, last_look):
    if ratio.low > FLOOR:
        return Verdict.SLOWER
    if ratio.high < 1 / FLOOR:
        return Verdict.FASTER
    if ratio.low > 1 and ratio.estimate > FLOOR:
        # Surely slower, and probably by more than the floor. More rounds may tell.
        return Verdict.SLOWER if last_look else Verdict.NOISY
    return Verdict.SAME if ratio.high < EXCLUDED else Verdict.NOISY


def decide(names, run_round):
    """Samples until each row is decided or the rounds are spent. `run_round(names)` gives a log
    ratio for each, and leaves out any that broke. Returns the verdict and ratio of the others."""
    rounds, decided, pending = {name: [] for name in names}, {}, list(names)
    for count in range(1, LOOKS[-1] + 1):
        if not pending:
            break
        found = run_round(pending)
        for name in pending:
            decided.pop(name, None)
            if name in found:
                rounds[name].append(found[name])
        pending = [name for name in pending if name in found]
        if count in LOOKS:
            for name in pending:
                ratio = pooled(rounds[name], len(names))
                decided[name] = speed_verdict(ratio, last_look=count == LOOKS[-1]), ratio
            pending = [name for name in pending if decided[name][0] == Verdict.NOISY]
    return decided


def accuracy_verdict(base, tree, better, tolerance):
    loss = tree - base if better == "lower" else base - tree
    if not loss <= tolerance:  # NaN too
        return Verdict.WORSE
    return Verdict.BETTER if loss < -tolerance else Verdict.SAME
