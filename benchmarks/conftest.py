"""Times each contender with pytest-benchmark, and prints the ratios beside their targets.

A benchmark calls `race(work, contender, function)` and checks the answer that comes back.
"""

import platform
import time
from collections import defaultdict
from pathlib import Path

import pytest
from targets import TARGETS

from pedra_fast import _core, kernels

SECONDS_PER_CONTENDER = 1.5
_seconds = defaultdict(dict)


@pytest.fixture(scope="session", autouse=True)
def same_cores_for_all():
    import numba
    import torch

    torch.set_num_threads(kernels.get_num_threads())
    numba.set_num_threads(kernels.get_num_threads())


@pytest.fixture
def race(benchmark):
    def run(work, contender, function, *, share=1.0, rounds=None, warm=False):
        """`share` is the part of the work that `function` does, where it is timed on a subset.
        A long job that is `warm` already is run just once."""
        if warm:
            rounds = 1
        else:
            function()
        if rounds is None:
            start = time.perf_counter()
            function()
            rounds = min(max(int(SECONDS_PER_CONTENDER / (time.perf_counter() - start)), 3), 200)
        benchmark.group = work
        answer = benchmark.pedantic(function, rounds=rounds)
        _seconds[work][contender] = benchmark.stats.stats.median / share
        return answer

    return run


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def verdict(target, ratio):
    met = ratio <= target.ratio if target.at_most else ratio >= target.ratio
    return f"{'≤' if target.at_most else '≥'} {target.ratio:g}× | {'met' if met else 'MISSED'}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    terminalreporter.section("ratios")
    write(f"{processor()}, {kernels.get_num_threads()} threads, {_core.simd_variant()}; medians\n")
    write("| Work | Ours, ms | Against | ms | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|")
    for target in TARGETS:
        seconds = _seconds[target.work]
        rivals = [name for name in seconds if name.startswith(target.rivals)]
        if target.ours not in seconds or not rivals:
            write(f"| {target.work} | | {' or '.join(target.rivals)} | | | | NOT RUN |")
            continue
        rival = min(rivals, key=seconds.get)
        ours, theirs = seconds[target.ours], seconds[rival]
        ratio = ours / theirs if target.at_most else theirs / ours
        work = target.work + target.ours.removeprefix("ours")
        write(
            f"| {work} | {1e3 * ours:,.1f} | {rival} | {1e3 * theirs:,.1f} | {ratio:,.2f}× "
            f"| {verdict(target, ratio)} |"
        )
