"""Draws the saved history: a picture for each machine and kind of run, a panel for each figure."""

import math
import re
import textwrap
from collections import defaultdict

from .git import label_of
from .machine import title_of

COLUMNS, MOST_RUNS, MOST_LABELS = 5, 60, 8


def draw(title, records):
    from matplotlib.figure import Figure

    series = defaultdict(dict)
    for place, record in enumerate(records):
        for figure in record.figures:
            if not figure.peer:
                series[figure.name, figure.unit, figure.better][place] = figure
    columns = min(COLUMNS, max(len(series), 3))
    rows = max(1, math.ceil(len(series) / columns))
    picture = Figure(figsize=(3.2 * columns, 0.7 + 2.1 * rows), layout="constrained")
    key = "+ marks uncommitted changes"
    key += "; a ring is the base in the same run" * any(record.base for record in records)
    picture.suptitle(f"{title}\n{records[0].date[:10]} to {records[-1].date[:10]}; {key}")
    ticks = range(len(records) - 1, -1, -math.ceil(len(records) / MOST_LABELS))
    labels = [label_of(vars(records[place])) for place in ticks]
    for index, ((name, unit, better), figures) in enumerate(series.items(), 1):
        panel = picture.add_subplot(rows, columns, index)
        panel.plot(list(figures), [one.value for one in figures.values()], "o-", markersize=4)
        bases = {place: one.base for place, one in figures.items() if one.base is not None}
        panel.plot(list(bases), list(bases.values()), "o", color="0.4", fillstyle="none")
        panel.set_title(textwrap.fill(name, 40), fontsize=9)
        panel.set_ylabel(f"{unit}, {better} is better".removeprefix(", "), fontsize=8)
        panel.set_xticks(ticks, labels, rotation=45, ha="right")
        panel.tick_params(labelsize=7)
        # From zero, or noise would look like a trend.
        panel.set(xlim=(-0.5, len(records) - 0.5), ylim=(0, 1.1 * panel.get_ylim()[1]))
    return picture


def plot_history(records, folder):
    """Writes the pictures, and returns their paths."""
    groups, paths = defaultdict(list), []
    for record in records:
        groups[f"{record.kind}: {title_of(record.machine)}"].append(record)
    for title, runs in groups.items():
        paths.append(folder / f"{re.sub(r'[^a-z0-9]+', '-', title.lower())}.png")
        draw(title, runs[-MOST_RUNS:]).savefig(paths[-1], dpi=90)
    return paths
