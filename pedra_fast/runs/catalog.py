"""All clips of a run, from whichever call: clips.parquet, inputs.json and run.json together."""

import json
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from .keys import Keys
from .naming import StoredClip, labels_by_folders
from .record import OptionSet
from .scores import stored_scores
from .store.arrow import take
from .store.locations import Location, read_locations, write_inputs_file
from .store.parquet import CacheKey
from .store.schema import RUN_FILE, TABLES
from .store.store import Store, read_run_file, write_run_file
from .store.view import RESULTS, View, ViewRow, read_view, view_of, write_view


class Catalog:
    def __init__(self, view: View, *, is_recovered: bool = False) -> None:
        self.is_recovered = is_recovered
        self.view = view
        self.table, self.option_sets, self.locations, _ = view

    @classmethod
    def read(cls, store: Store) -> Self:
        record = read_run_file(store.folder) if (store.folder / RUN_FILE).exists() else {}
        view = read_view(store.folder, record)
        return cls(view or _recovered(store, record), is_recovered=view is None)

    def column(self, name: str) -> list[Any]:
        return list(self.table[name].to_pylist())

    @cached_property
    def rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.column("clip"))}

    @cached_property
    def _keys(self) -> dict[str, list[str | None]]:
        return {stage: self.column(f"{stage}_key") for stage in Keys._fields}

    def uses(self, table: str, entry: CacheKey) -> bool:
        row = self.rows.get(entry.clip)
        return row is not None and self._keys[TABLES[table].stage][row] == entry.key

    def stored_clips(self) -> dict[str, StoredClip]:
        cells = zip(*map(self.column, ("clip", "content", "labels", "status")), strict=True)
        return {
            id: StoredClip(
                self.locations.get(id, Location()).path,
                content,
                json.loads(labels),
                status in RESULTS,
            )
            for id, content, labels, status in cells
        }

    def without(self, ids: Collection[str]) -> "Catalog":
        table = take(self.table, [row for id, row in self.rows.items() if id not in ids])
        return Catalog(self.view._replace(table=table))

    def updated(self, call: View, former_ids: dict[str, str], kept: Collection[int]) -> "Catalog":
        """With a call's rows in the places of those that they succeed, and its new ones last; a
        call with all clips gives their order. For the call's rows in `kept`, the run's stay."""
        slots: dict[int, int | None] = {row: row for row in range(len(self.table))}
        rows, locations, succeeded = [], dict(self.locations), set()
        for index, id in enumerate(call.table["clip"].to_pylist()):
            before = [self.rows[name] for name in (id, former_ids.get(id)) if name in self.rows]
            rows.append(before[0] if index in kept else len(self.table) + index)
            succeeded.update(before)
            slots |= dict.fromkeys(before) | {before[0] if before else rows[-1]: rows[-1]}
            if index not in kept:
                locations[id] = call.locations[id]
        if len(succeeded) < len(self.table):
            rows = [row for row in slots.values() if row is not None]
        both = pa.concat_tables([call.table[:0], self.table, call.table], promote_options="default")
        table = take(both, rows)
        option_sets = self.option_sets | call.option_sets
        return Catalog(View(table, option_sets, locations, self.view.user_metrics))

    def listed_locations(self) -> dict[str, Location]:
        cells = zip(*map(self.column, ("clip", "labels", "options_key")), strict=True)
        return {
            id: Location(*self.locations.get(id, Location())[:3], *copies) for id, *copies in cells
        }

    def write(self, folder: Path, latest: OptionSet, skipped: list[str], last_job: Any) -> None:
        """`latest` heads run.json, unless all results are of other options."""
        used = {key: self.option_sets.get(key) for key in dict.fromkeys(self.column("options_key"))}
        option_sets = {key: options for key, options in used.items() if options}
        measured = self.view.sets_with_results()
        head = latest if latest in measured or not measured else measured[0]
        models = {
            k: v for options in (*measured, head) for k, v in options.get("models", {}).items()
        }
        scores = stored_scores(folder, self.view, skipped)
        record = head | {"models": models, "runtimes": scores.clips.runtimes()} | scores._overall()
        record |= {"unfinished": len(scores.unfinished), "last_job": last_job}
        write_run_file(folder, record | {"option_sets": option_sets})
        write_inputs_file(folder, self.listed_locations())
        write_view(folder, self.view._replace(option_sets=option_sets))


def _recovered(store: Store, record: dict[str, Any]) -> View:
    """clips.parquet from the tables, where it is lost."""
    scores, score_rows = store.all_scores()
    store.refresh()
    locations, statuses = read_locations(store.folder), scores["status"].to_pylist()
    newest: dict[tuple[str, str], str] = {
        (TABLES[table].stage, entry.clip): entry.key for table, entry in store.entries()
    }
    # A result wins over a failure that was stored beside it.
    chosen = sorted(score_rows.items(), key=lambda item: statuses[item[1]] in RESULTS)
    by_id = {entry.clip: (entry.key, row) for entry, row in chosen}
    contents, rows = scores["content"].to_pylist(), []
    for id in dict.fromkeys([*locations, *by_id]):
        location, (key, row) = locations.get(id, Location()), by_id.get(id, (None, None))
        keys = [*(newest.get((stage, id)) for stage in Keys._fields[:-1]), key]
        labels = json.loads(location.labels) if location.labels else labels_by_folders(id)
        content = None if row is None else contents[row]
        rows.append(
            ViewRow(id, id[0] != "#", labels, row, content, None, keys, location.options_key)
        )
    return View(view_of(rows, scores), record.get("option_sets", {}), locations)
