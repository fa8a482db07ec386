"""A run folder's tables."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import PedraError, UsageError, first_line
from .arrow import Table, column_of_cells, column_of_runs, with_missing_as_null
from .locations import read_inputs_file
from .parquet import CacheKey, DamagedError, ParquetPart, open_parquet, read_footer, require_version
from .schema import CLIPS_FILE, INPUTS_FILE, RUN_FILE, SPARE, TABLES, VERSION
from .table import ParquetTable, with_retries, write_file

FORMAT = "pedra_fast run"
_LOGS = (".out", ".err", ".log")
_MAX_ROUNDS = 10
_RECORD_TYPES = {"skipped": list, "runtimes": list} | dict.fromkeys(
    ("versions", "settings", "options", "models", "protocol", "option_sets"), dict
)

# One entry's columns. Each is an array, or in a table of one row for each clip, a single value.
Columns = dict[str, Any]


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PedraError(
            f"{folder}: cannot be written ({error.strerror or first_line(error)}); "
            "fix that, and the same command goes on from what is stored",
            code="cannot_store",
        ) from error


@contextmanager
def read_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"{error.filename or folder}: cannot be read ({error.strerror or first_line(error)}); "
            "check the run's files and their permissions",
            code="bad_run",
        ) from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Jobs take turns to change a run's list of clips. The system frees a killed job's lock. On a
    file system without locks the job goes on, which is safe for shards of one list of clips."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(FileLock(folder / ".lock", fallback_to_soft=False))
        yield


def read_run_file(folder: Path) -> dict[str, Any]:
    path = folder / RUN_FILE
    try:
        document = dict(json.loads(with_retries(path.read_bytes)))
        if document["format"] != FORMAT:
            raise KeyError("format")
        if not all(isinstance(document.get(k, kind()), kind) for k, kind in _RECORD_TYPES.items()):
            raise TypeError
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{path}: is damaged, or another program's; remove it and run its `pedra score` "
            "again, or choose another folder",
            code="bad_run",
        ) from None
    require_version(document.get("version"), folder)
    return document


def write_run_file(folder: Path, document: dict[str, Any]) -> None:
    whole = {"format": FORMAT, "version": VERSION} | document
    write_file(folder / RUN_FILE, json.dumps(whole, indent=2) + "\n")


def _is_ours(path: Path) -> bool:
    """A run may have lost its run file, but a user's folder may hold `videos` too."""
    if path.name == CLIPS_FILE and path.is_file():
        with suppress(DamagedError), open_parquet(path) as file:
            return "rows" not in read_footer(file)
    if path.name == INPUTS_FILE:
        return bool(read_inputs_file(path.parent))
    if path.name == SPARE and path.is_dir():
        return all(map(_is_ours, path.iterdir()))
    return (
        path.name in TABLES
        and path.is_dir()
        and not ParquetTable(path, TABLES[path.name]).foreign_files()
    )


def read_or_start_run(folder: Path) -> dict[str, Any]:
    """The run file of a folder that is a run, or may become one."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file; --out names a folder", code="bad_run")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if RUN_FILE in names:
        return read_run_file(folder)
    shown = (name for name in sorted(names) if name[0] != "." and not name.endswith(_LOGS))
    if others := [name for name in shown if not _is_ours(folder / name)]:
        raise UsageError(
            f"{folder}: holds {others[0]}, and is no run; give --out a new or empty folder",
            code="bad_run",
        )
    return {}


class Store:
    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder = folder
        self.tables = {t: ParquetTable(folder / t, TABLES[t], read_only=read_only) for t in TABLES}
        # No result rests on the spares, so a reader has no use for them.
        self._spares = {
            t: ParquetTable(folder / SPARE / t, TABLES[t]) for t in TABLES if not read_only
        }

    def refresh(self) -> None:
        # Entries move only from a table to its spare, and are written before their scores.
        for parts in (*reversed(self.tables.values()), *self._spares.values()):
            parts.refresh()

    def stamps(self) -> list[tuple[str, int, int, int, int]]:
        return [stamp for parts in self.tables.values() for stamp in parts.stamps()]

    def files(self) -> list[tuple[str, int]]:
        """The name and size of every part, as they are now."""
        return [stamp[:2] for stamp in self.stamps()]

    def verify(self) -> None:
        for parts in (*self.tables.values(), *self._spares.values()):
            parts.verify()

    def take_damaged(self) -> list[Path]:
        """The parts that were set aside since the last time."""
        found: list[Path] = []
        for parts in (*self.tables.values(), *self._spares.values()):
            found, parts.damaged = found + parts.damaged, []
        return found

    def entries(self) -> Iterator[tuple[str, CacheKey]]:
        return ((name, entry) for name, parts in self.tables.items() for entry in parts.index)

    @property
    def has_spares(self) -> bool:
        return bool(self._spares["videos"].index)

    def holds(self, table: str, entry: CacheKey) -> bool:
        return entry in self.tables[table].index

    def can_reuse(self, entry: CacheKey, *tables: str) -> bool:
        return all(self.tables[t].find(entry) or self._spares[t].find(entry) for t in tables)

    def rows_of(self, table: str, entry: CacheKey) -> Table | None:
        rows = self.tables[table].rows_of(entry)
        return self._spares[table].rows_of(entry) if rows is None else rows

    def add(self, table: str, entries: dict[CacheKey, Columns]) -> None:
        schema, rows = TABLES[table], list(entries.values())
        if not rows:
            return
        first = next(iter(schema.columns))
        counts = [1 if schema.has_one_row else len(entry[first]) for entry in rows]
        columns = {}
        for name, kind in schema.columns.items():
            cells = [entry.get(name) for entry in rows]
            if schema.has_one_row:
                columns[name] = column_of_cells(cells, kind)
            else:
                columns[name] = column_of_runs(cells, counts, kind)
        self.tables[table].add(pa.table(columns), list(entries), counts)

    def compact(self, is_stale: Callable[[str, CacheKey], bool] = lambda *_: False) -> None:
        """Goes on while there is something to do, since jobs that merge at once leave copies."""
        # Scores go first, so that none outlives its rows.
        for name, parts in reversed(self.tables.items()):
            for _ in range(_MAX_ROUNDS):
                if not parts.compact(partial(is_stale, name), self._spares[name]):
                    break
            self._spares[name].compact(lambda _: False)

    def remove_partial_files(self) -> None:
        """Removes what killed jobs were writing."""
        for pattern in ("", *(f"{above}{name}/" for name in TABLES for above in ("", f"{SPARE}/"))):
            for path in self.folder.glob(f"{pattern}.{'[0-9a-f]' * 16}.partial"):
                path.unlink(missing_ok=True)

    def all_scores(self) -> tuple[Table, dict[CacheKey, int]]:
        """The table `scores`, and each entry's row in it. Of two copies the last counts."""
        table, types = self.tables["scores"], TABLES["scores"].columns
        parts = table.read_all(ParquetPart.read)
        entries = (entry for name in parts for entry in table.parts[name].entries)
        scores = pa.concat_tables([*parts.values()] or [pa.table({})], promote_options="default")
        rows = {entry: row for row, entry in enumerate(entries)}
        return with_missing_as_null(scores, types).select([*types]), rows
