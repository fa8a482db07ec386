"""The scores of a run. They stay columns, and a clip becomes an object when it is asked for."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, overload

import numpy as np
import pyarrow as pa

from ..data import Trajectories
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..metrics import Metric, Total
from ..metrics.events import NO_HEIGHT_COUNTS
from ..pipeline.results import ClipScore, ClipTable, Scores
from .store.arrow import Table
from .store.codec import decode_trajectories, decode_warnings
from .store.parquet import CacheKey, DamagedError, ParquetPart
from .store.schema import TABLES, TOTALS
from .store.store import Store, read_errors
from .store.table import REPAIR, ParquetTable
from .store.view import UNFINISHED, View

_CLIPS_AT_A_TIME = 256
_EVENT_KEYS = ("kind", "track", "cause", "counted", "frame", "time", "x", "y", "height")


def lost_rows(table: Path, clip: str) -> UsageError:
    return UsageError(
        f"{table}: the rows of {clip} are missing or damaged, or a later call replaced them; "
        f"{REPAIR}",
        code="bad_run",
    )


def stored_scores(
    folder: Path,
    view: View,
    skipped: Sequence[str],
    rows: Sequence[int] | None = None,
    sources: Sequence[str | None] | None = None,
) -> Scores:
    """Of these `rows` of the view, or of all. `sources` are their paths as the user gave them."""
    rows = range(len(view.table)) if rows is None else rows
    ids, statuses = (view.table[name].to_pylist() for name in ("clip", "status"))
    finished = [row for row in rows if statuses[row] != UNFINISHED]
    paths = {} if sources is None else dict(zip(rows, sources, strict=True))
    return Scores(
        clips=StoredClips(folder, view.table, view.user_metrics, finished, paths),
        skipped=tuple(skipped),
        unfinished=tuple(ids[row] for row in rows if statuses[row] == UNFINISHED),
    )


class StoredClips(ClipTable):
    folder: Path

    def __init__(
        self,
        folder: Path,
        table: Table,
        user_metrics: tuple[Metric, ...],
        rows: list[int],
        sources: dict[int, str | None],
    ) -> None:
        self.folder, self.table = folder.absolute(), table
        self._user_metrics, self._rows, self._sources = user_metrics, rows, sources
        self._events = _EventFiles(folder / "events")
        self._store = Store(self.folder, read_only=True)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> ClipScore: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[ClipScore, ...]: ...
    def __getitem__(self, index: int | slice) -> ClipScore | tuple[ClipScore, ...]:
        if isinstance(index, slice):
            return tuple(self.at(self._rows[index]))
        return next(self.at([self._rows[index]]))

    def __iter__(self) -> Iterator[ClipScore]:
        return self.at(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} clips>"

    def at(self, rows: Sequence[int]) -> Iterator[ClipScore]:
        """The clips in these rows of the table."""
        for first in range(0, len(rows), _CLIPS_AT_A_TIME):
            chunk = rows[first : first + _CLIPS_AT_A_TIME]
            runs = np.split(np.array(chunk), np.flatnonzero(np.diff(chunk) != 1) + 1)
            table = pa.concat_tables(self.table.slice(run[0], len(run)) for run in runs)
            yield from map(self._clip, chunk, table.to_pylist())

    def _clip(self, index: int, row: dict[str, Any]) -> ClipScore:
        names = (*TOTALS, *(metric.name for metric in self._user_metrics))
        totals = {name: Total(row[f"{name}_sum"], row[f"{name}_count"]) for name in names}
        id, source, counts = row["clip"], self._sources.get(index, row["source"]), row["by_height"]
        return ClipScore(
            id=id,
            source=source,
            labels=json.loads(row["labels"]),
            status=row["status"],
            geometry=json.loads(row["geometry"]),
            runtime=row["runtime"] and json.loads(row["runtime"]),
            warnings=tuple(decode_warnings(row["warnings"])),
            reason=row["reason"] and f"{source or id}: {row['reason']}",
            reason_code=row["reason_code"],
            seconds=row["seconds"],
            _totals={name: total for name, total in totals.items() if total.size is not None},
            _user_metrics=self._user_metrics,
            _events=counts and _StoredEvents(self._events, CacheKey(id, row["score_key"])),
            _by_height=counts and np.reshape(counts, NO_HEIGHT_COUNTS.shape),
            _trajectories=partial(
                load_trajectories, self._store, CacheKey(id, row["geometry_key"])
            ),
        )

    def _column(self, name: str) -> list[Any]:
        """As a list, since pyarrow's conversion to NumPy imports pandas, which would double the
        time of a call that has nothing to do."""
        column = self.table[name]
        if column.null_count == len(column):
            return [None] * len(self)
        values = column.to_pylist()
        return [values[row] for row in self._rows]

    def user_metrics(self) -> tuple[Metric, ...]:
        return self._user_metrics

    def statuses(self) -> list[str]:
        return self._column("status")

    def models(self) -> list[str | None]:
        return self._column("model")

    def totals(self, name: str) -> tuple[list[float], list[int]]:
        sums, counts = (self._column(f"{name}_{part}") for part in ("sum", "count"))
        return [value or 0.0 for value in sums], [value or 0 for value in counts]

    def height_counts(self) -> NDArray:
        counts = np.array([*filter(None, self._column("by_height"))], np.int64)
        return np.asarray(counts.reshape(-1, *NO_HEIGHT_COUNTS.shape).sum(axis=0))

    def with_problems(self) -> Iterable[ClipScore]:
        cells = zip(self._rows, self._column("warnings"), self._column("reason"), strict=True)
        return self.at([row for row, warnings, reason in cells if reason or warnings != "[]"])

    def runtimes(self) -> list[dict[str, str | None]]:
        return [json.loads(text) for text in dict.fromkeys(self._column("runtime")) if text]


def load_rows(store: Store, table: str, entry: CacheKey) -> Table:
    with read_errors(store.folder / table):
        parts = store.tables[table]
        if entry not in parts.index:
            parts.refresh()
        if (rows := parts.rows_of(entry)) is None:
            raise lost_rows(store.folder / table, entry.clip)
    return rows


def load_trajectories(store: Store, entry: CacheKey) -> Trajectories:
    rows = load_rows(store, "trajectories", entry)
    return decode_trajectories(load_rows(store, "geometry", entry), rows)


class _EventFiles:
    """Held compressed, so that the scores outlive whatever happens to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        table = ParquetTable(folder, TABLES["events"], read_only=True)
        self._files = list(table.read_all(ParquetPart.content).values())
        self._last: ParquetPart | None = None

    @cached_property
    def _index(self) -> dict[CacheKey, tuple[ParquetPart, int]]:
        parts = map(ParquetPart, self._files)
        return {entry: (part, i) for part in parts for i, entry in enumerate(part.entries)}

    def of(self, entry: CacheKey) -> list[dict[str, Any]]:
        if entry not in self._index:
            raise DamagedError
        part, position = self._index[entry]
        if self._last and self._last is not part:
            self._last.release()
        self._last, rows = part, part.rows_of(position)
        track = "track" if rows["track_name"].null_count else "track_name"
        columns = [track if key == "track" else key for key in _EVENT_KEYS]
        return list(rows.select(columns).rename_columns([*_EVENT_KEYS]).to_pylist())


@dataclass(frozen=True)
class _StoredEvents:
    files: _EventFiles
    entry: CacheKey

    def to_dicts(self) -> list[dict[str, Any]]:
        try:
            return self.files.of(self.entry)
        except DamagedError:
            raise lost_rows(self.files.folder, self.entry.clip) from None
