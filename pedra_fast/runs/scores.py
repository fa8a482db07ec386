"""The scores of a run. They stay columns, and a clip becomes an object only when it is asked
for."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa

from ..errors import UsageError
from ..metrics import METRICS, Total, means
from ..metrics.heights import NO_FAILURES, shares_by_height
from ..pipeline.results import STATUSES, ClipScore, Scores
from .cache import parse_warnings
from .integrity import missing_rows, tables_by_clip
from .rows import StoredRows, lost_rows
from .store.arrow import Table, to_numbers
from .store.parquet import CacheKey, DamagedError, ParquetPart
from .store.schema import CLIPS_FILE, RUN_FILE, TABLES, TOTALS
from .store.store import Store, read_errors, read_run_file
from .store.table import REPAIR, ParquetTable
from .store.view import UNFINISHED, View, read_view, with_texts

_CLIPS_AT_A_TIME = 256
_ATTEMPTS = 5
_EVENT_KEYS = ("kind", "track", "cause", "counted", "frame", "time", "x", "y", "height")


class _EventFiles:
    """Held compressed, so that the scores outlive whatever happens to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shelf = ParquetTable(folder, TABLES["events"], read_only=True)
        self._files = list(shelf.read_all(ParquetPart.content).values())
        self._last: ParquetPart | None = None

    @cached_property
    def _places(self) -> dict[CacheKey, tuple[ParquetPart, int]]:
        parts = map(ParquetPart, self._files)
        return {entry: (part, i) for part in parts for i, entry in enumerate(part.entries)}

    def of(self, entry: CacheKey) -> list[dict[str, Any]]:
        if entry not in self._places:
            raise DamagedError
        part, place = self._places[entry]
        if self._last and self._last is not part:
            self._last.forget()
        self._last, rows = part, part.rows_of(place)
        track = "track" if rows["track_name"].null_count else "track_name"
        columns = [track if key == "track" else key for key in _EVENT_KEYS]
        return list(rows.select(columns).rename_columns([*_EVENT_KEYS]).to_pylist())


@dataclass(frozen=True)
class _Events:
    files: _EventFiles
    entry: CacheKey

    def to_dicts(self) -> list[dict[str, Any]]:
        try:
            return self.files.of(self.entry)
        except DamagedError:
            raise lost_rows(self.files.folder, self.entry.clip) from None


class StoredClips(Sequence[ClipScore]):
    def __init__(self, folder: Path, table: Table, rows: list[int]) -> None:
        self.folder, self.table, self.rows = folder.absolute(), table, rows
        self.events = _EventFiles(folder / "events")
        self.stored = StoredRows(self.folder)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> ClipScore: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[ClipScore, ...]: ...
    def __getitem__(self, index: int | slice) -> ClipScore | tuple[ClipScore, ...]:
        if isinstance(index, slice):
            return tuple(self.at(self.rows[index]))
        return self._clip(self.table.slice(self.rows[index], 1).to_pylist()[0])

    def __iter__(self) -> Iterator[ClipScore]:
        return self.at(self.rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} clips>"

    def at(self, rows: Sequence[int]) -> Iterator[ClipScore]:
        for first in range(0, len(rows), _CLIPS_AT_A_TIME):
            own = np.array(rows[first : first + _CLIPS_AT_A_TIME])
            runs = np.split(own, np.flatnonzero(np.diff(own) != 1) + 1)
            chunk = pa.concat_tables(self.table.slice(run[0], len(run)) for run in runs)
            yield from map(self._clip, chunk.to_pylist())

    def _clip(self, row: dict[str, Any]) -> ClipScore:
        totals = {name: Total(row[f"{name}_sum"], row[f"{name}_count"]) for name in TOTALS}
        counts = row["by_height"]
        return ClipScore(
            id=row["clip"],
            source=row["source"],
            labels=json.loads(row["labels"]),
            status=row["status"],
            geometry=json.loads(row["geometry"]),
            runtime=row["runtime"] and json.loads(row["runtime"]),
            warnings=tuple(parse_warnings(row["warnings"])),
            reason=row["reason"] and f"{row['source'] or row['clip']}: {row['reason']}",
            reason_code=row["reason_code"],
            seconds=row["seconds"],
            _load=partial(self.stored.trajectories, CacheKey(row["clip"], row["geometry_key"])),
            _totals={name: total for name, total in totals.items() if total.size is not None},
            _events=counts and _Events(self.events, CacheKey(row["clip"], row["score_key"])),
            _by_height=counts and np.reshape(counts, NO_FAILURES.shape),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredScores(Scores):
    clips: StoredClips

    @staticmethod
    def of(folder: Path, table: Table, skipped: Sequence[str]) -> "StoredScores":
        is_done = [status != UNFINISHED for status in table["status"].to_pylist()]
        ids = [] if all(is_done) else zip(table["clip"].to_pylist(), is_done, strict=True)
        return StoredScores(
            clips=StoredClips(folder, table, np.flatnonzero(is_done).tolist()),
            skipped=tuple(skipped),
            unfinished=tuple(id for id, done in ids if not done),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scores) and all(
            value == getattr(other, name) for name, value in vars(self).items() if name != "notes"
        )

    def _column(self, name: str) -> list[Any]:
        column, rows = self.clips.table[name], self.clips.rows
        values = column.to_pylist()
        return list(values) if len(rows) == len(column) else [values[row] for row in rows]

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self._column("status"))
        return {status: counts[status] for status in STATUSES}

    @property
    def summary(self) -> dict[str, float | None]:
        return self._summaries([self.clips.rows])[0]

    def _summaries(self, groups: Sequence[list[int]]) -> list[dict[str, float | None]]:
        totals: list[dict[str, Total]] = [{} for _ in groups]
        for name in (metric.name for metric in METRICS):
            sums, counts = (to_numbers(self.clips.table[f"{name}_{of}"]) for of in ("sum", "count"))
            for own, rows in zip(totals, map(np.array, groups), strict=True):
                if len(rows):
                    own[name] = Total(math.fsum(sums[rows].tolist()), int(counts[rows].sum()))
        return [*map(means, totals)]

    @property
    def by_height(self) -> list[dict[str, Any]]:
        counts = to_numbers(self.clips.table["by_height"]).reshape(-1, *NO_FAILURES.shape)
        return shares_by_height(counts.sum(axis=0))

    def _by_model(self) -> dict[str | None, tuple[Counter[str], dict[str, float | None]]]:
        """Each one's statuses and summary."""
        rows: dict[str | None, list[int]] = defaultdict(list)
        statuses = self.clips.table["status"].to_pylist()
        for row, model in enumerate(self.clips.table["model"].to_pylist()):
            rows[model].append(row)
        counts = (Counter(statuses[row] for row in own) for own in rows.values())
        summaries = self._summaries(list(rows.values()))
        return dict(zip(rows, zip(counts, summaries, strict=True), strict=True))

    def _troubled(self) -> Iterable[ClipScore]:
        own = zip(self.clips.rows, self._column("warnings"), self._column("reason"), strict=True)
        return self.clips.at([row for row, warnings, reason in own if reason or warnings != "[]"])

    def _runtimes(self) -> list[dict[str, str | None]]:
        return [json.loads(text) for text in dict.fromkeys(self._column("runtime")) if text]


class CheckedRun(NamedTuple):
    record: dict[str, Any]  # run.json
    view: View
    scores: StoredScores
    tables: dict[str, list[str]]  # in which each finished clip has rows


def checked_run(folder: Path) -> CheckedRun:
    """Refuses a run with missing or damaged rows, and changes nothing in it."""
    with read_errors(folder):
        if not (folder / RUN_FILE).exists():
            message = f"{folder}: is no run; make one with `pedra score --out`"
            raise UsageError(message, code="bad_run")
        store, lost = Store(folder, read_only=True), {}
        # A job at work may replace the rows between the reading of the view and of the tables.
        for _ in range(_ATTEMPTS):
            record = read_run_file(folder)
            if (view := read_view(folder, record)) is None:
                message = f"{folder / CLIPS_FILE}: is missing or damaged; {REPAIR}"
                raise UsageError(message, code="bad_run")
            store.verify()
            scores = StoredScores.of(folder, view.table, record.get("skipped", ()))
            tables = tables_by_clip(store, view.table)
            lost, before = missing_rows(store, view.table, tables), lost
            if not lost:
                return CheckedRun(record, view, scores, tables)
            if lost == before:
                break
    clip, table = next(iter(lost.items()))
    raise lost_rows(folder / table, clip)


def read_run(folder: Path) -> StoredScores:
    """As its last job left it. The inputs are not needed."""
    _, view, scores, _ = checked_run(folder)
    given = {id: place.source for id, place in view.locations.items()}
    sources = [
        source and (given.get(source) or source) for source in view.table["source"].to_pylist()
    ]
    scores.clips.table = with_texts(view.table, source=sources)
    return scores
