"""Saved results, one JSON file per run, and plots of their history.

A file has `version` and the fields of `Record`. Files of other versions are skipped with a warning.
`date` is in UTC, and `base` is a commit or null. `machine` has `cpu`, `threads`, `simd`, `system`,
`compiler` and `libraries`.
"""

import json
import math
import os
import re
import sys
import textwrap
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from . import ROOT, CannotRunError
from .provenance import commit_label, machine_title

VERSION = 1
PLOT_COLUMNS, MAX_PLOTTED_RUNS, MAX_TICK_LABELS = 5, 60, 8


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    unit: str
    better: str = "lower"
    peer: bool = False  # another library's figure, which is saved but not plotted
    base: float | None = None  # in a comparison, the other build's value


@dataclass(frozen=True)
class Record:
    kind: str  # bench, accuracy or compare
    commit: str | None
    dirty: bool
    machine: dict
    figures: list[Measurement]
    base: str | None = None
    date: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))


def results_folder():
    return Path(os.environ.get("PEDRA_RESULTS") or ROOT / "results").absolute()


def require_writable(folder):
    """Also called before a long run, so that its results are not lost at the end."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotRunError(f"Results cannot be kept in {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise CannotRunError(f"Results cannot be kept in {folder}: it is read-only.")
    return folder


def save(record, folder):
    document = {"version": VERSION} | asdict(record)
    # JSON has no infinity, which is the error of what could not be measured.
    document["figures"] = [row for row in document["figures"] if math.isfinite(row["value"])]
    stamp = f"{datetime.fromisoformat(record.date):%Y%m%dT%H%M%S.%f}"
    path = (
        require_writable(folder) / f"{stamp}-{record.kind}-{(record.commit or 'unknown')[:7]}.json"
    )
    path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    return path


def read(path):
    document = json.loads(path.read_text())
    if (version := document["version"]) != VERSION:
        raise ValueError(f"its version is {version}, and only {VERSION} is known")
    del document["version"]
    record = Record(**document | {"figures": [Measurement(**row) for row in document["figures"]]})
    if not all(isinstance(figure.value, int | float) for figure in record.figures):
        raise ValueError("a value is not a number")
    datetime.fromisoformat(record.date)
    machine_title(record.machine)
    return record


def read_all(folder):
    """Oldest first. An unreadable file is skipped with a warning."""
    records = []
    for path in folder.glob("*.json"):
        try:
            records.append(read(path))
        except (OSError, ValueError) as error:
            print(f"Skipping {path.name}: {error}.", file=sys.stderr)
        except (KeyError, TypeError):
            print(f"Skipping {path.name}: it is not a saved result.", file=sys.stderr)
    return sorted(records, key=lambda record: record.date)


def draw_history(title, records):
    """One panel per measurement, with one point per record."""
    from matplotlib.figure import Figure

    series = defaultdict(dict)
    for position, record in enumerate(records):
        for figure in record.figures:
            if not figure.peer:
                series[figure.name, figure.unit, figure.better][position] = figure
    columns = min(PLOT_COLUMNS, max(len(series), 3))
    rows = max(1, math.ceil(len(series) / columns))
    plot = Figure(figsize=(3.2 * columns, 0.7 + 2.1 * rows), layout="constrained")
    legend = "+ marks uncommitted changes"
    legend += "; a ring is the base in the same run" * any(record.base for record in records)
    plot.suptitle(f"{title}\n{records[0].date[:10]} to {records[-1].date[:10]}; {legend}")
    ticks = range(len(records) - 1, -1, -math.ceil(len(records) / MAX_TICK_LABELS))
    labels = [commit_label(vars(records[position])) for position in ticks]
    for index, ((name, unit, better), figures) in enumerate(series.items(), 1):
        axes = plot.add_subplot(rows, columns, index)
        axes.plot(list(figures), [m.value for m in figures.values()], "o-", markersize=4)
        bases = {position: m.base for position, m in figures.items() if m.base is not None}
        axes.plot(list(bases), list(bases.values()), "o", color="0.4", fillstyle="none")
        axes.set_title(textwrap.fill(name, 40), fontsize=9)
        axes.set_ylabel(f"{unit}, {better} is better".removeprefix(", "), fontsize=8)
        axes.set_xticks(ticks, labels, rotation=45, ha="right")
        axes.tick_params(labelsize=7)
        # From zero, or noise would look like a trend.
        axes.set(xlim=(-0.5, len(records) - 0.5), ylim=(0, 1.1 * axes.get_ylim()[1]))
    return plot


def plot_history(records, folder):
    """Writes one PNG per kind of run and machine, and returns the paths."""
    groups, paths = defaultdict(list), []
    for record in records:
        groups[f"{record.kind}: {machine_title(record.machine)}"].append(record)
    for title, runs in groups.items():
        paths.append(folder / f"{re.sub(r'[^a-z0-9]+', '-', title.lower())}.png")
        draw_history(title, runs[-MAX_PLOTTED_RUNS:]).savefig(paths[-1], dpi=90)
    return paths
