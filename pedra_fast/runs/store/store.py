"""A run folder's tables."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import PedraError, UsageError, first_line
from .arrow import Table, of_arrays, of_values
from .locations import read_inputs_file
from .parquet import CacheKey, DamagedError, footer_of, opened, require_version
from .schema import CLIPS_FILE, INPUTS_FILE, RUN_FILE, SPARE, TABLES, VERSION
from .table import ParquetTable, retried, write_file

FORMAT = "pedra_fast run"
_LOGS = (".out", ".err", ".log")
_MOST_ROUNDS = 10
_RECORD_TYPES = {"skipped": list, "runtimes": list} | dict.fromkeys(
    ("versions", "settings", "options", "models", "protocol", "option_sets"), dict
)

# One entry's columns. Each is an array, or in a table of one row for each clip, a single value.
Columns = dict[str, Any]


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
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


def read_run_file(folder: Path) -> dict[str, Any]:
    path = folder / RUN_FILE
    try:
        document = dict(json.loads(retried(path.read_bytes)))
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
        with suppress(DamagedError), opened(path) as file:
            return "rows" not in footer_of(file)
    if path.name == INPUTS_FILE:
        return bool(read_inputs_file(path.parent))
    if path.name == SPARE and path.is_dir():
        return all(map(_is_ours, path.iterdir()))
    return (
        path.name in TABLES
        and path.is_dir()
        and not ParquetTable(path, TABLES[path.name]).strangers()
    )


def claim(folder: Path) -> dict[str, Any]:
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
        self.shelves = {t: ParquetTable(folder / t, TABLES[t], read_only=read_only) for t in TABLES}
        # No result rests on the spares, so a reader has no use for them.
        self._spares = {
            t: ParquetTable(folder / SPARE / t, TABLES[t]) for t in TABLES if not read_only
        }

    def refresh(self) -> None:
        # Entries move only from a shelf to its spare, and are written before their scores.
        for shelf in (*reversed(self.shelves.values()), *self._spares.values()):
            shelf.refresh()

    def stamps(self) -> list[tuple[str, int, int, int, int]]:
        return [stamp for shelf in self.shelves.values() for stamp in shelf.stamps()]

    def files(self) -> list[tuple[str, int]]:
        """The name and size of every part, as they are now."""
        return [stamp[:2] for stamp in self.stamps()]

    def verify(self) -> None:
        for shelf in (*self.shelves.values(), *self._spares.values()):
            shelf.verify()

    def take_damaged(self) -> list[Path]:
        """The parts that were set aside since the last time."""
        found: list[Path] = []
        for shelf in (*self.shelves.values(), *self._spares.values()):
            found, shelf.damaged = found + shelf.damaged, []
        return found

    def entries(self) -> Iterator[tuple[str, CacheKey]]:
        return ((name, entry) for name, shelf in self.shelves.items() for entry in shelf.places)

    @property
    def has_spares(self) -> bool:
        return bool(self._spares["videos"].places)

    def holds(self, table: str, entry: CacheKey) -> bool:
        return entry in self.shelves[table].places

    def can_reuse(self, entry: CacheKey, *tables: str) -> bool:
        return all(self.shelves[t].find(entry) or self._spares[t].find(entry) for t in tables)

    def rows_of(self, table: str, entry: CacheKey) -> Table | None:
        rows = self.shelves[table].rows_of(entry)
        return self._spares[table].rows_of(entry) if rows is None else rows

    def add(self, table: str, pieces: dict[CacheKey, Columns]) -> None:
        layout, own = TABLES[table], list(pieces.values())
        if not own:
            return
        counts = [1 if layout.has_one_row else len(piece["frame"]) for piece in own]
        columns = {}
        for name, kind in layout.columns.items():
            cells = [piece.get(name) for piece in own]
            one = layout.has_one_row
            columns[name] = of_values(cells, kind) if one else of_arrays(cells, counts, kind)
        table_of_all = pa.Table.from_arrays(list(columns.values()), list(columns))
        self.shelves[table].add(table_of_all, list(pieces), counts)

    def tidy(self, is_stale: Callable[[str, CacheKey], bool] = lambda *_: False) -> None:
        """Goes on while there is something to do, since jobs that merge at once leave copies."""
        # Scores go first, so that none outlives its rows.
        for name, shelf in reversed(self.shelves.items()):
            for _ in range(_MOST_ROUNDS):
                if not shelf.tidy(partial(is_stale, name), self._spares[name]):
                    break
            self._spares[name].tidy(lambda _: False)

    def sweep(self) -> None:
        """Removes what killed jobs were writing."""
        for pattern in ("", *(f"{above}{name}/" for name in TABLES for above in ("", f"{SPARE}/"))):
            for path in self.folder.glob(f"{pattern}.{'[0-9a-f]' * 16}.partial"):
                path.unlink(missing_ok=True)
