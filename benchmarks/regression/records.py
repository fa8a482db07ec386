"""Saved results: one JSON file for each run."""

import json
import math
import os
import sys
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from . import ROOT, CannotRunError
from .machine import title_of

VERSION = 1


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    better: str = "lower"
    peer: bool = False  # another library's figure, which is kept but not plotted
    base: float | None = None  # in a comparison, the other build's value


@dataclass(frozen=True)
class Record:
    kind: str  # bench, accuracy or compare
    commit: str | None
    dirty: bool
    machine: dict
    figures: list[Figure]
    base: str | None = None
    date: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))


def results_folder():
    return Path(os.environ.get("PEDRA_RESULTS") or ROOT / "results").absolute()


def writable(folder):
    """Asked before a long run too, so that its results are not lost at the end."""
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
    document["figures"] = [one for one in document["figures"] if math.isfinite(one["value"])]
    stamp = f"{datetime.fromisoformat(record.date):%Y%m%dT%H%M%S.%f}"
    path = writable(folder) / f"{stamp}-{record.kind}-{(record.commit or 'unknown')[:7]}.json"
    path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    return path


def read(path):
    document = json.loads(path.read_text())
    if (version := document["version"]) != VERSION:
        raise ValueError(f"its version is {version}, and only {VERSION} is known")
    del document["version"]
    record = Record(**document | {"figures": [Figure(**one) for one in document["figures"]]})
    if not all(isinstance(one.value, int | float) for one in record.figures):
        raise ValueError("a value is no number")
    datetime.fromisoformat(record.date)
    title_of(record.machine)
    return record


def read_all(folder):
    """Oldest first. One bad file does not cost the rest of the history."""
    records = []
    for path in folder.glob("*.json"):
        try:
            records.append(read(path))
        except (OSError, ValueError) as error:
            print(f"Skipping {path.name}: {error}.", file=sys.stderr)
        except (KeyError, TypeError):
            print(f"Skipping {path.name}: it is no saved result.", file=sys.stderr)
    return sorted(records, key=lambda record: record.date)
