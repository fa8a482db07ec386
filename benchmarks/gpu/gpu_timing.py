from statistics import median

import torch


def milliseconds(work, calls=10):
    """The median of five laps between CUDA events. A lap of several calls keeps the queue full."""
    work()
    laps = []
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        laps.append(start.elapsed_time(end) / calls)
    return median(laps)


def print_row(work, ours, baselines, target=None):
    """`baselines` gives the milliseconds of each, and the fastest counts."""
    baseline = min(baselines, key=baselines.get)
    ratio = baselines[baseline] / ours
    verdict = f"≥ {target:g}× | {'met' if ratio >= target else 'MISSED'}" if target else " | "
    times = f"{ours:,.3f} | {baseline} | {baselines[baseline]:,.3f}"
    print(f"| {work} | {times} | {ratio:,.2f}× | {verdict} |")
