"""Users' metrics in a run folder.

A function cannot be told from an edited one, so each call computes its metrics anew from the stored
trajectories. The values then stay with a clip for as long as its score does.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ..errors import UsageError
from ..metrics import Metric, Total
from ..metrics.registry import clashes
from ..pipeline.results import Scores, user_totals
from .state import RunState
from .store.arrow import with_columns
from .store.parquet import CacheKey, ParquetPart
from .store.schema import TABLES
from .store.store import Columns, Store, locked
from .store.view import View

_Rows = dict[str, Columns]  # of one clip, by the metric's name


def require_free_names(metrics: Sequence[Metric], stored: Sequence[Metric]) -> None:
    for metric in metrics:
        if clashes(metric, (other for other in stored if other.name != metric.name)):
            raise UsageError(f"metrics: the run has a name like {metric.name}; choose another")


def _stored_rows(store: Store) -> dict[CacheKey, _Rows]:
    table, stored = store.tables["metrics"], {}
    for name, content in table.read_all(ParquetPart.read).items():
        part, rows = table.parts[name], content.to_pylist()
        for entry, first, end in zip(part.entries, part.offsets, part.offsets[1:], strict=False):
            stored[entry] = {row["name"]: row for row in rows[first:end]}
    return stored


def store_user_metrics(
    store: Store, state: RunState, scores: Scores, metrics: Sequence[Metric], ids: set[str]
) -> None:
    """For those of the `scores` whose clips are among `ids`."""
    computed = {
        state.by_id[score.id].cache_key("metrics"): user_totals(score, metrics)
        for score in scores.clips
        if score.id in ids
    }
    # Another job may be adding other metrics to the same clips.
    with locked(store.folder):
        stored, changed = _stored_rows(store), {}
        for key, totals in computed.items():
            rows = dict(stored.get(key, {}))
            for metric in metrics:
                total = totals[metric.name]
                rows[metric.name] = metric.to_dict() | {"sum": total.sum, "count": total.size}
            if rows != stored.get(key):
                columns = TABLES["metrics"].columns
                changed[key] = {name: [row[name] for row in rows.values()] for name in columns}
        store.add("metrics", changed)


def with_user_metrics(view: View, store: Store, latest: Sequence[Metric]) -> View:
    """Fills the view's columns from the table. A value in a unit that has changed is null."""
    if not (view.user_metrics or latest or store.tables["metrics"].names()):
        return view
    stored = _stored_rows(store)
    ids, keys = (view.table[name].to_pylist() for name in ("clip", "score_key"))
    clips = [stored.get(CacheKey(*pair), {}) for pair in zip(ids, keys, strict=True)]
    present = {name: row for rows in clips for name, row in rows.items()}
    metrics = {metric.name: metric for metric in view.user_metrics if metric.name in present}
    for name, row in present.items():
        metrics.setdefault(name, Metric(name, row["unit"], direction=row["direction"]))
    metrics |= {metric.name: replace(metric, function=None) for metric in latest}
    kept = tuple(metric for metric in metrics.values() if not clashes(metric))

    columns = {}
    for metric in kept:
        rows = (clip.get(metric.name) for clip in clips)
        totals = [
            Total(row["sum"], row["count"]) if row and row["unit"] == metric.unit else None
            for row in rows
        ]
        mean, sum, count = metric.columns
        columns[mean] = pa.array([total and total.mean for total in totals], pa.float64())
        columns[sum] = pa.array([total and total.sum for total in totals], pa.float64())
        columns[count] = pa.array([total and total.size for total in totals], pa.int64())
    table = view.table.drop_columns([c for metric in view.user_metrics for c in metric.columns])
    return view._replace(table=with_columns(table, columns), user_metrics=kept)
