"""Times each implementation with pytest-benchmark, prints the ratios, and saves the times.

A benchmark calls `time_call(work, implementation, function)` and checks the answer that comes back.
"""

import time
from collections import defaultdict
from dataclasses import astuple

import pytest
from regression import CannotRunError, records
from regression.provenance import describe_machine, processor, tree_state
from targets import BUDGETS, LIMITS, TARGETS

from pedra_fast import _core, kernels

LAPS, SECONDS_PER_LAP = 4, 0.5
_seconds, _rounds, _figures = defaultdict(dict), {}, {}
_timed = defaultdict(set)  # each benchmark's works and implementations
_STATE = tree_state()


def pytest_configure():
    try:
        records.require_writable(records.results_folder())
    except CannotRunError as error:
        raise pytest.UsageError(error) from None


@pytest.fixture(scope="session", autouse=True)
def same_cores_for_all():
    import numba
    import torch

    torch.set_num_threads(kernels.get_num_threads())
    numba.set_num_threads(kernels.get_num_threads())


@pytest.fixture(scope="session", params=range(LAPS))
def lap(request):
    """A shared machine slows down for seconds at a time. So the suite runs several times,
    and each implementation's best lap counts."""
    return request.param


@pytest.fixture
def time_call(benchmark, lap):
    def run(work, implementation, function, *, fraction=1.0, rounds=None):
        """`fraction` is how much of the work `function` does; its time is divided by that."""
        if rounds is None and (work, implementation) not in _rounds:
            function()
            start = time.perf_counter()
            function()
            calls_per_lap = int(SECONDS_PER_LAP / (time.perf_counter() - start))
            _rounds[work, implementation] = min(max(calls_per_lap, 1), 200)
        benchmark.group = work
        _timed[benchmark.fullname].add((work, implementation))
        answer = benchmark.pedantic(function, rounds=rounds or _rounds[work, implementation])
        seconds = benchmark.stats.stats.median / fraction
        _seconds[work][implementation] = min(seconds, _seconds[work].get(implementation, seconds))
        return answer

    return run


@pytest.fixture
def figure():
    """Records the value of one of the LIMITS."""
    return _figures.__setitem__


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not (item.get_closest_marker("once") and item.callspec.params["lap"])
    ]


def save_times(terminalreporter):
    """The time of a wrong answer is left out."""
    failed = terminalreporter.stats.get("failed", [])
    wrong = {entry for report in failed for entry in _timed[report.nodeid]}
    figures = [
        records.Measurement(
            f"{work}: {name}", 1e3 * seconds, "ms", peer=not name.startswith("ours")
        )
        for work, implementations in _seconds.items()
        for name, seconds in implementations.items()
        if (work, name) not in wrong
    ]
    figures += [
        records.Measurement(name, _figures[name], unit.strip(), "lower" if at_most else "higher")
        for name, _, unit, at_most in map(astuple, LIMITS)
        if name in _figures
    ]
    if figures:
        record = records.Record("bench", **_STATE, machine=describe_machine(), figures=figures)
        terminalreporter.write_line(f"\nWrote {records.save(record, records.results_folder())}")


def verdict(value, bound, unit, at_most):
    met = value <= bound if at_most else value >= bound
    return f"{'≤' if at_most else '≥'} {bound:g}{unit} | {'met' if met else 'MISSED'}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    terminalreporter.section("ratios")
    write(
        f"{processor()}, {kernels.get_num_threads()} threads, {_core.simd_variant()}; best laps\n"
    )
    write("| Work | Ours, ms | Against | ms | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|")
    for target in TARGETS:
        seconds = _seconds[target.work]
        peers = [name for name in seconds.keys() - {target.ours} if name.startswith(target.peers)]
        if target.ours not in seconds or not peers:
            write(f"| {target.work} | | {' or '.join(target.peers)} | | | | NOT RUN |")
            continue
        peer = min(peers, key=seconds.get)
        ours, peer_seconds = seconds[target.ours], seconds[peer]
        ratio = ours / peer_seconds if target.at_most else peer_seconds / ours
        work = target.work + target.ours.removeprefix("ours")
        write(
            f"| {work} | {1e3 * ours:,.1f} | {peer} | {1e3 * peer_seconds:,.1f} | {ratio:,.2f}× "
            f"| {verdict(ratio, target.ratio, '×', target.at_most)} |"
        )
    for work, budget in BUDGETS.items():
        for ours, seconds in _seconds[work].items() or [("ours", None)]:
            name = work + ours.removeprefix("ours")
            time_ms = "" if seconds is None else f"{1e3 * seconds:.1f}"
            met = "NOT RUN" if seconds is None else "met" if 1e3 * seconds <= budget else "MISSED"
            write(f"| {name} | {time_ms} | | | | ≤ {budget} ms | {met} |")
    for name, bound, unit, at_most in map(astuple, LIMITS):
        if (value := _figures.get(name)) is None:
            write(f"| {name} | | | | | | NOT RUN |")
        else:
            write(f"| {name} | | | | {value:.3g}{unit} | {verdict(value, bound, unit, at_most)} |")
    save_times(terminalreporter)
