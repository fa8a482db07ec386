"""Whether a run's tables hold all the rows that clips.parquet stands for."""

from .state import all_scores
from .store.arrow import Table
from .store.parquet import CacheKey
from .store.schema import TABLES
from .store.store import Store
from .store.view import UNFINISHED


def tables_by_clip(store: Store, view: Table) -> dict[str, list[str]]:
    """The tables in which each finished clip must have rows."""
    scores, rows = all_scores(store)
    tables, found = scores["tables"].to_pylist(), {}
    columns = (view[name].to_pylist() for name in ("clip", "status", "score_key"))
    for id, status, key in zip(*columns, strict=True):
        if status != UNFINISHED:
            row = rows.get(CacheKey(id, key))
            found[id] = ["scores", *(() if row is None else tables[row].split())]
    return found


def missing_rows(store: Store, view: Table, tables: dict[str, list[str]]) -> dict[str, str]:
    """For each clip that has lost rows, one table that lacks them."""
    store.refresh()
    keys = {layout.stage: view[f"{layout.stage}_key"].to_pylist() for layout in TABLES.values()}
    return {
        id: table
        for row, id in enumerate(view["clip"].to_pylist())
        for table in tables.get(id, ())
        if not store.holds(table, CacheKey(id, keys[TABLES[table].stage][row]))
    }
