"""clips.parquet: a row for each clip of the run, finished or not."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...io.manifest_names import LABELS
from ...metrics.table import METRICS
from ..keys import Keys
from ..record import OptionSet, conflict_among, key_of, option_set_in
from ..redact import model_name, warnings_without_folders, without_folders
from .arrow import Table, of_numbers, of_values
from .locations import Location, locations_in_view, read_locations
from .parquet import DamagedError, encode, footer_of, opened, verify
from .schema import CLIPS_FILE, TABLES
from .table import retried, write_file

UNFINISHED = "unfinished"
RESULTS = ("ok", "unmeasurable")
_KEYS = [f"{stage}_key" for stage in Keys._fields]
_COLUMNS = {"clip", "source", "labels", *LABELS, *_KEYS, *TABLES["scores"].columns}
_COLUMNS |= {metric.name for metric in METRICS}


class View(NamedTuple):
    table: Table
    option_sets: dict[str, OptionSet]  # by `options_key`
    locations: dict[str, Location]  # by clip, where they are known

    def sets_with_results(self) -> list[OptionSet]:
        """The commonest first."""
        cells = zip(*(self.table[n].to_pylist() for n in ("options_key", "status")), strict=True)
        counts = Counter(key for key, status in cells if status in RESULTS)
        return [self.option_sets[key] for key, _ in counts.most_common() if key in self.option_sets]

    def conflict(self) -> str | None:
        """A setting in which the clips' results differ."""
        return conflict_among(self.sets_with_results())


class ViewRow(NamedTuple):
    clip: str
    is_file: bool
    labels: Mapping[str, str]
    score_row: int | None
    content: str | None
    stamp: str | None
    keys: Sequence[str | None] | None
    options_key: str | None


def view_of(rows: Sequence[ViewRow], all_scores: Table) -> Table:
    import pyarrow.compute as pc

    places = np.array([-1 if row.score_row is None else row.score_row for row in rows], np.int64)
    scores = all_scores.take(of_numbers(places, pa.int64(), places >= 0))
    texts: dict[str, list[Any]] = {
        "clip": [row.clip for row in rows],
        "source": [row.clip if row.is_file else None for row in rows],
        **{name: [row.labels.get(name) for row in rows] for name in LABELS},
        "labels": [json.dumps(row.labels) for row in rows],
        "status": [status or UNFINISHED for status in scores["status"].to_pylist()],
    }
    columns = {name: of_values(values, pa.string()) for name, values in texts.items()}
    for name in (metric.name for metric in METRICS):
        count = scores[f"{name}_count"]
        known = pc.if_else(count.cast(pa.bool_()), count, pa.nulls(len(count), count.type))
        columns[name] = pc.divide(scores[f"{name}_sum"], known.cast(pa.float64()))
    told = (name for name in scores.column_names if name not in ("status", "tables"))
    columns |= {name: scores[name] for name in told}
    texts = {
        "content": [row.content for row in rows],
        "stamp": [row.stamp for row in rows],
        **{name: [row.keys and row.keys[i] for row in rows] for i, name in enumerate(_KEYS)},
        "options_key": [row.options_key for row in rows],
    }
    columns |= {name: of_values(values, pa.string()) for name, values in texts.items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def with_texts(table: Table, **columns: Sequence[str | None]) -> Table:
    for name, texts in columns.items():
        place, column = table.schema.get_field_index(name), of_values(texts, pa.string())
        table = (
            table.set_column(place, name, column)
            if place >= 0
            else table.append_column(name, column)
        )
    return table


def write_view(folder: Path, table: Table, option_sets: dict[str, OptionSet]) -> None:
    write_file(folder / CLIPS_FILE, encode(table, {"option_sets": option_sets}))


def decode_view(content: bytes) -> tuple[Table, dict[str, Any]]:
    """Its rows and its footer."""
    verify(content, _COLUMNS)
    with opened(content) as file:
        return file.read(use_threads=False), footer_of(file)


def read_view(folder: Path, record: dict[str, Any]) -> View | None:
    """None if it is missing or damaged. `record` is run.json."""
    try:
        table, footer = decode_view(retried((folder / CLIPS_FILE).read_bytes))
    except (FileNotFoundError, DamagedError):
        return None
    if "option_sets" in footer:
        return View(table, footer["option_sets"], read_locations(folder))
    return _migrated(folder, table, record)


def _migrated(folder: Path, table: Table, record: dict[str, Any]) -> View:
    """A view from before inputs.json is of one call, and holds that call's paths."""
    locations = read_locations(folder) or locations_in_view(folder, record, table)
    options, ids, sources = (
        option_set_in(record),
        table["clip"].to_pylist(),
        table["source"].to_pylist(),
    )
    given = [record.get("options", {}).get(name) for name in ("tracks", "reconstruction")]
    paths = [[source, *given] for source in sources]

    def made_by(text: str) -> str:
        makers = json.loads(text)
        return json.dumps({k: model_name(v) if k == "detector" else v for k, v in makers.items()})

    reasons, warnings = (
        zip(table[n].to_pylist(), paths, strict=True) for n in ("reason", "warnings")
    )
    table = with_texts(
        table,
        source=[source and id for id, source in zip(ids, sources, strict=True)],
        reason=[text and without_folders(text, named) for text, named in reasons],
        warnings=[text and warnings_without_folders(text, named) for text, named in warnings],
        made_by=[text and made_by(text) for text in table["made_by"].to_pylist()],
        options_key=[key_of(options)] * len(table),
    )
    return View(table, {key_of(options): options}, locations)
