"""One table of a run: a folder of parts, which any number of jobs write to without a lock.

Three rules keep that safe. A part appears whole, by renaming. Where several parts hold an entry,
the one with the greatest name counts. A part goes only after what is wanted of it stands in one
with a greater name.
"""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from errno import ENOENT, ESTALE
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...errors import UsageError
from ...io.output import write_atomically
from ..keys import is_costly
from .arrow import Table
from .parquet import CacheKey, DamagedError, ParquetPart, encode_part, verify
from .schema import TableSchema

_PART_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{8}\.parquet")
# Parts under this size, decoded, are merged into ones of up to twice that.
_SMALL_PART_BYTES = 4 << 20
_ATTEMPTS = 20
_VERIFYING_THREADS = 4
REPAIR = "run its `pedra score` again, with --retry-failed if that finds nothing to repair"


def with_retries(work: Callable[[], Table]) -> Table:
    """For a file that another job may replace or remove meanwhile, which NFS reports as stale."""
    for _ in range(_ATTEMPTS):
        try:
            return work()
        except OSError as error:
            if error.errno not in (ENOENT, ESTALE):
                raise
    return work()


def write_file(path: Path, content: str | bytes) -> None:
    """Tries again if a job that is starting takes the unfinished file for a dead job's."""
    with_retries(lambda: write_atomically(path, content))


class _GoneError(Exception):
    """Another job has merged the part into a new one."""


class ParquetTable:
    def __init__(self, folder: Path, schema: TableSchema, *, read_only: bool = False) -> None:
        """A damaged part is set aside, or if `read_only`, refused."""
        self.folder, self._schema, self._read_only = folder, schema, read_only
        self.damaged: list[Path] = []
        self._verified: set[tuple[str, int, int, int, int]] = set()
        self.parts: dict[str, ParquetPart] = {}
        self.index: dict[CacheKey, tuple[str, int]] = {}
        self._by_key: dict[str, CacheKey] = {}
        self._last_read: ParquetPart | None = None

    def names(self) -> list[str]:
        try:
            return sorted(filter(_PART_NAME.fullmatch, os.listdir(self.folder)))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def stamps(self) -> list[tuple[str, int, int, int, int]]:
        """Each part's name, size, times and inode, as they are now."""
        found = []
        for name in self.names():
            with suppress(FileNotFoundError):
                stat = (self.folder / name).stat()
                found.append((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino))
        return found

    def verify(self) -> None:
        """Checks every byte of the parts that are new or were touched since the last time."""
        columns, stamps = {"clip", "key", *self._schema.columns}, set(self.stamps())

        def check(name: str) -> None:
            with suppress(_GoneError):
                self._guarded(name, lambda path: verify(path.read_bytes(), columns))

        with ThreadPoolExecutor(_VERIFYING_THREADS) as threads:
            list(threads.map(check, sorted(name for name, *_ in stamps - self._verified)))
        self._verified = stamps

    def foreign_files(self) -> list[str]:
        """What its folder holds that no job has put there."""
        return sorted({path.name for path in self.folder.glob("[!.]*")}.difference(self.names()))

    def refresh(self) -> None:
        for _ in range(_ATTEMPTS):
            names, known = self.names(), self.parts
            if names == list(known):
                return
            self.parts = {}
            for name in names:
                with suppress(_GoneError):
                    self.parts[name] = known.get(name) or self._guarded(name, ParquetPart)
            self.index = {
                entry: (name, position)
                for name, part in self.parts.items()
                for position, entry in enumerate(part.entries)
            }
            self._by_key = {}
            if len(self.parts) == len(names):
                return

    def _guarded(self, name: str, read: Callable[[Path], Table]) -> Table:
        try:
            return read(self.folder / name)
        except DamagedError:
            if self._read_only:
                message = f"{self.folder / name}: is damaged; {REPAIR}"
                raise UsageError(message, code="bad_run") from None
            # Hidden, so that other readers pass over it. Its clips are done again.
            with suppress(FileNotFoundError):
                (self.folder / name).rename(self.folder / f".{name}.damaged")
                self.damaged.append(self.folder / name)
        except OSError as error:
            if error.errno not in (ENOENT, ESTALE):
                raise
        raise _GoneError

    def find(self, entry: CacheKey) -> CacheKey | None:
        """That entry, or the same result under another clip's id."""
        self._by_key = self._by_key or {known.key: known for known in self.index}
        return entry if entry in self.index else self._by_key.get(entry.key)

    def rows_of(self, entry: CacheKey) -> Table | None:
        for _ in range(_ATTEMPTS):
            if (found := self.find(entry)) is None:
                break
            name, position = self.index[found]
            if self._last_read and self._last_read is not self.parts[name]:
                self._last_read.release()
            self._last_read = part = self.parts[name]
            with suppress(_GoneError):
                return self._guarded(name, lambda _: part.rows_of(position))  # noqa: B023
            self.refresh()
        return None

    def read_all(self, read: Callable[[ParquetPart], Table]) -> dict[str, Table]:
        """Each part, as of one moment."""
        found: dict[str, Table] = {}
        while True:
            self.refresh()
            with suppress(_GoneError):
                for name in self.parts.keys() - found.keys():
                    found[name] = self._guarded(name, lambda _: read(self.parts[name]))  # noqa: B023
                return {name: found[name] for name in self.parts}

    def add(self, table: Table, entries: Sequence[CacheKey], counts: Sequence[int]) -> None:
        self._write(table, entries, counts, max(time.time_ns(), _number_after(self.parts)))

    def _write(
        self, table: Table, entries: Sequence[CacheKey], counts: Sequence[int], number: int
    ) -> None:
        content = encode_part(table, entries, counts, is_bulky=self._schema.is_bulky)
        if self.folder.parent.parent.is_dir():
            self.folder.parent.mkdir(exist_ok=True)
        self.folder.mkdir(exist_ok=True)
        write_file(self.folder / f"{number:016x}-{secrets.token_hex(4)}.parquet", content)

    def compact(
        self, is_stale: Callable[[CacheKey], bool], spare: "ParquetTable | None" = None
    ) -> bool:
        """Merges small parts, and drops what is stale or stands twice. `spare` gets the stale
        entries that a network made. Says whether there was anything to do."""
        self.refresh()
        wanted = {
            name: [self.index[e] == (name, i) and not is_stale(e) for i, e in enumerate(p.entries)]
            for name, p in self.parts.items()
        }
        groups = [g for g in self._groups(wanted) if len(g) > 1 or not all(wanted[g[0]])]
        for group in groups:
            with suppress(_GoneError):
                self._replace({name: wanted[name] for name in group}, spare)
        self.refresh()
        return bool(groups)

    def _groups(self, wanted: dict[str, list[bool]]) -> Iterator[list[str]]:
        small: list[str] = []
        size = 0
        for name, part in self.parts.items():
            if part.bytes >= _SMALL_PART_BYTES or not any(wanted[name]):
                yield [name]
                continue
            small.append(name)
            if (size := size + part.bytes) >= _SMALL_PART_BYTES:
                yield small
                small, size = [], 0
        if small:
            yield small

    def _replace(self, wanted: dict[str, list[bool]], spare: "ParquetTable | None") -> None:
        if spare is not None:
            costly = {
                name: [
                    not keep and is_costly(entry.key) and self.index[entry] == (name, position)
                    for position, (entry, keep) in enumerate(zip(self.parts[name].entries, marks))  # noqa: B905
                ]
                for name, marks in wanted.items()
            }
            self._copy(costly, spare)
        self._copy(wanted, self)
        for name in wanted:
            (self.folder / name).unlink(missing_ok=True)

    def _copy(self, chosen: dict[str, list[bool]], target: "ParquetTable") -> None:
        slices, entries, counts = [], [], []
        for name, marks in chosen.items():
            if not any(marks):
                continue
            part, positions = self.parts[name], np.flatnonzero(marks)
            table = self._guarded(name, lambda _: part.read())  # noqa: B023
            edges = part.offsets[np.flatnonzero(np.diff([0, *marks, 0]))].tolist()
            slices += [table[first:end] for first, end in zip(edges[::2], edges[1::2], strict=True)]
            entries += [part.entries[position] for position in positions]
            counts += np.diff(part.offsets)[positions].tolist()
        if entries:
            # Not the present time, or this copy would outrank a result that is newer than it.
            table = pa.concat_tables(slices, promote_options="default").combine_chunks()
            target._write(table, entries, counts, _number_after(chosen))
            _flush_folder(target.folder)


def _number_after(names: Iterable[str]) -> int:
    return int(max(names, default="0" * 16)[:16], 16) + 1


def _flush_folder(folder: Path) -> None:
    """So that a power cut cannot undo the new name and keep the removal of the old."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # some shared file systems refuse
        os.fsync(descriptor)
    os.close(descriptor)
