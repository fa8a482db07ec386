"""The comparison's verdicts, on simulated machines and with no clock."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from regression import runner
from regression.decision import LOOKS, Verdict, accuracy_verdict, decide, pooled_ratio, round_ratio
from regression.runner import accuracy_rows
from regression.worker import WorkloadError

WORKLOADS, PAIRS, RUNS = 14, 10, 40


def verdicts(slowdown, *, bias=0.02, runs=RUNS):
    """Each process has a log-normal `bias`. The machine is a third slower for spells, which may
    begin inside a pair, and a tenth of the samples are interrupted."""
    rng = np.random.default_rng(0)

    def simulate_round():
        spells = 1 + np.cumsum(rng.random(2 * PAIRS) < 0.1) % 2 / 3
        times = spells * rng.lognormal(0, 0.03, 2 * PAIRS)
        times *= np.where(rng.random(2 * PAIRS) < 0.1, rng.uniform(1, 3, 2 * PAIRS), 1)
        base, tree = times.reshape(-1, 2).T * rng.lognormal(0, bias, (2, 1))
        return round_ratio(base, slowdown * tree)

    decided = (
        decide(range(WORKLOADS), lambda names: {n: simulate_round() for n in names})
        for _ in range(runs)
    )
    return Counter(verdict for run in decided for verdict, _ in run.values())


@pytest.mark.parametrize(("slowdown", "verdict"), [(1.2, Verdict.SLOWER), (0.8, Verdict.FASTER)])
def test_a_20_percent_change_is_always_detected(slowdown, verdict):
    assert verdicts(slowdown) == {verdict: WORKLOADS * RUNS}


@pytest.mark.parametrize("slowdown", [1, 1.02])
def test_a_change_under_the_threshold_is_not_reported(slowdown):
    assert verdicts(slowdown) == {Verdict.SAME: WORKLOADS * RUNS}


def test_a_noisy_machine_is_reported_and_hides_no_slowdown():
    unchanged, slower = (verdicts(slowdown, bias=0.2, runs=5) for slowdown in (1, 1.2))
    assert not unchanged[Verdict.SLOWER] and unchanged[Verdict.NOISY] > 0.7 * unchanged.total()
    assert not slower[Verdict.SAME]


def test_the_interval_has_its_nominal_error_rate():
    """One workload has a quarter of the 5% at each look."""
    rounds = np.random.default_rng(0).normal(0, 0.05, (3000, 12))
    assert 0.006 < np.mean([pooled_ratio(run, 1).low > 1 for run in rounds]) < 0.02
    assert pooled_ratio(rounds[0], 14).low < pooled_ratio(rounds[0], 1).low
    assert np.log(pooled_ratio(rounds[0], 1).estimate) == pytest.approx(
        stats.trim_mean(rounds[0], 0.2)
    )


def test_only_undecided_rows_are_sampled_further():
    rng, requested = np.random.default_rng(0), Counter()

    def run_round(names):
        requested.update(names)
        return {name: rng.normal(0, {"calm": 0.001, "noisy": 1}[name]) for name in names}

    assert decide(["calm", "noisy"], run_round)["noisy"][0] == Verdict.NOISY
    assert requested == {"calm": LOOKS[0], "noisy": LOOKS[-1]}


@pytest.fixture
def compare_speed(monkeypatch):
    """Runs simulated builds on a machine that gets steadily slower. A build gives each workload's
    seconds, or its error, which `after` holds back for that many samples."""
    clock = SimpleNamespace(now=0.0, samples=0)
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(base, tree, after=0):
        def open_worker(side):
            def request(kind, name=None):
                worker.name = name or worker.name
                cost = {"base": base, "tree": tree}[side][worker.name]
                if isinstance(cost, str) and clock.samples >= after:
                    raise WorkloadError(cost)
                if kind == "sample":
                    clock.samples += 1
                    clock.now += (seconds := (0.02 if isinstance(cost, str) else cost))
                    return seconds * 1.05**clock.samples
                return None

            worker = SimpleNamespace(request=request, name=None)
            return nullcontext(worker)

        return {row.name: row for row in runner.SpeedComparison(open_worker).rows(list(tree))}

    return run


def test_interleaving_cancels_a_drift(compare_speed):
    rows = compare_speed({"a": 0.02, "b": 0.02}, {"a": 0.02, "b": 0.024})
    assert [row.ratio.estimate for row in rows.values()] == pytest.approx([1, 1.2])
    assert [row.verdict for row in rows.values()] == [Verdict.SAME, Verdict.SLOWER]


def test_verdicts_of_workloads_that_fail_on_a_side(compare_speed):
    base = {"new": "TypeError", "broken": 0.02, "absent": "TypeError", "born broken": "TypeError"}
    tree = {"new": 0.02, "broken": "wrong", "absent": "TypeError", "born broken": "wrong"}
    rows = compare_speed(base, tree)
    expected = [Verdict.NEW, Verdict.FAILED, Verdict.NOT_RUN, Verdict.FAILED]
    assert [row.verdict for row in rows.values()] == expected
    assert rows["new"].tree and rows["broken"].note == "wrong"


def test_a_failure_in_a_later_round_counts(compare_speed):
    assert compare_speed({"a": 0.02}, {"a": "crash"}, after=50)["a"].verdict == Verdict.FAILED


@pytest.mark.parametrize(
    ("tree", "better", "verdict"),
    [
        (3.4, "lower", Verdict.SAME),
        (3.6, "lower", Verdict.WORSE),
        (2.4, "lower", Verdict.BETTER),
        (2.4, "higher", Verdict.WORSE),
        (3.6, "higher", Verdict.BETTER),
        (np.nan, "higher", Verdict.WORSE),
    ],
)
def test_accuracy_has_a_direction_and_a_tolerance(tree, better, verdict):
    assert accuracy_verdict(3, tree, better, 0.5) == verdict


def test_only_seeded_accuracy_runs_without_the_data(monkeypatch):
    monkeypatch.delenv("PEDRA_DATA", raising=False)

    def open_worker(side):
        return nullcontext(SimpleNamespace(request=lambda *_: [{"base": 3, "tree": 5}[side]]))

    seeded, public = accuracy_rows(["people, seeded, still", "people, PETS"], open_worker)
    assert (seeded.verdict, public.verdict) == (Verdict.WORSE, Verdict.NOT_RUN)
