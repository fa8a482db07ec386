"""clips.parquet: a row for each clip of the run, finished or not."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...io.manifest import LABELS
from ...metrics import METRICS, Metric
from ...metrics.registry import clashes
from ..keys import Keys
from ..record import OptionSet, conflict_among, key_of, option_set_in
from ..redact import model_name, warnings_without_folders, without_folders
from .arrow import Table, column_of_cells, take, with_missing_as_null, with_texts
from .locations import Location, locations_in_view, read_locations
from .parquet import CacheKey, DamagedError, encode_parquet, open_parquet, read_footer, verify
from .schema import CLIPS_FILE, TABLES
from .store import Store
from .table import with_retries, write_file

UNFINISHED = "unfinished"
RESULTS = ("ok", "unmeasurable")
_KEYS = [f"{stage}_key" for stage in Keys._fields]
_COLUMNS = {"clip", "source", "labels", *LABELS, *_KEYS, *TABLES["scores"].columns}
_COLUMNS |= {metric.name for metric in METRICS}
_METRIC_TYPES = pa.float64(), pa.float64(), pa.int64()  # of `Metric.columns`


class View(NamedTuple):
    table: Table
    option_sets: dict[str, OptionSet]  # by `options_key`
    locations: dict[str, Location]  # by clip, where they are known
    user_metrics: tuple[Metric, ...] = ()  # each has three columns, as a built-in one does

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

    scores = take(all_scores, [row.score_row for row in rows])
    texts: dict[str, list[Any]] = {
        "clip": [row.clip for row in rows],
        "source": [row.clip if row.is_file else None for row in rows],
        **{name: [row.labels.get(name) for row in rows] for name in LABELS},
        "labels": [json.dumps(row.labels) for row in rows],
        "status": [status or UNFINISHED for status in scores["status"].to_pylist()],
    }
    columns = {name: column_of_cells(values, pa.string()) for name, values in texts.items()}
    for name in (metric.name for metric in METRICS):
        count = scores[f"{name}_count"]
        known = pc.if_else(count.cast(pa.bool_()), count, pa.nulls(len(count), count.type))
        columns[name] = pc.divide(scores[f"{name}_sum"], known.cast(pa.float64()))
    copied = (name for name in scores.column_names if name not in ("status", "tables"))
    columns |= {name: scores[name] for name in copied}
    texts = {
        "content": [row.content for row in rows],
        "stamp": [row.stamp for row in rows],
        **{name: [row.keys and row.keys[i] for row in rows] for i, name in enumerate(_KEYS)},
        "options_key": [row.options_key for row in rows],
    }
    columns |= {name: column_of_cells(values, pa.string()) for name, values in texts.items()}
    return pa.table(columns)


def write_view(folder: Path, view: View) -> None:
    footer = {"option_sets": view.option_sets, "metrics": [m.to_dict() for m in view.user_metrics]}
    write_file(folder / CLIPS_FILE, encode_parquet(view.table, footer))


def decode_view(content: bytes) -> tuple[Table, tuple[Metric, ...], dict[str, Any]]:
    """Its rows, its users' metrics and its footer. A metric that it lacks is null."""
    verify(content, _COLUMNS)
    with open_parquet(content) as file:
        table, footer = file.read(use_threads=False), read_footer(file)
    stored = [Metric(**definition) for definition in footer.get("metrics", ())]
    # A user's metric must not pass for a built-in one that has since taken its name.
    if superseded := [c for metric in stored if clashes(metric) for c in metric.columns]:
        table = table.drop_columns(superseded)
    types = {c: kind for m in METRICS for c, kind in zip(m.columns, _METRIC_TYPES, strict=True)}
    return with_missing_as_null(table, types), tuple(m for m in stored if not clashes(m)), footer


def read_view(folder: Path, record: dict[str, Any]) -> View | None:
    """None if it is missing or damaged. `record` is run.json."""
    try:
        table, metrics, footer = decode_view(with_retries((folder / CLIPS_FILE).read_bytes))
    except (FileNotFoundError, DamagedError):
        return None
    if "option_sets" in footer:
        return View(table, footer["option_sets"], read_locations(folder), metrics)
    return _migrated(folder, table, record)


def tables_by_clip(store: Store, view: Table) -> dict[str, list[str]]:
    """The tables in which each finished clip must have rows."""
    scores, rows = store.all_scores()
    tables, required = scores["tables"].to_pylist(), {}
    columns = (view[name].to_pylist() for name in ("clip", "status", "score_key"))
    for id, status, key in zip(*columns, strict=True):
        if status != UNFINISHED:
            row = rows.get(CacheKey(id, key))
            required[id] = ["scores", *(() if row is None else tables[row].split())]
    return required


def missing_rows(store: Store, view: Table, tables: dict[str, list[str]]) -> dict[str, str]:
    """For each clip that has lost rows, one table that lacks them."""
    store.refresh()
    keys = {stage: view[f"{stage}_key"].to_pylist() for stage in Keys._fields}
    return {
        id: table
        for row, id in enumerate(view["clip"].to_pylist())
        for table in tables.get(id, ())
        if not store.holds(table, CacheKey(id, keys[TABLES[table].stage][row]))
    }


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
