"""One clip's rows, from a run that no job need be working on."""

from functools import cached_property
from pathlib import Path

from ..data import Trajectories
from ..errors import UsageError
from .cache import trajectories_of
from .store.arrow import Table
from .store.parquet import CacheKey
from .store.store import Store, read_errors
from .store.table import REPAIR


def lost_rows(table: Path, clip: str) -> UsageError:
    return UsageError(
        f"{table}: the rows of {clip} are missing or damaged; {REPAIR}", code="bad_run"
    )


class StoredRows:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def store(self) -> Store:
        return Store(self._folder, read_only=True)

    def of(self, table: str, entry: CacheKey) -> Table | None:
        with read_errors(self._folder / table):
            shelf = self.store.shelves[table]
            if entry not in shelf.places:
                shelf.refresh()
            return shelf.rows_of(entry)

    def trajectories(self, entry: CacheKey) -> Trajectories:
        geometry, rows = self.of("geometry", entry), self.of("trajectories", entry)
        if geometry is None or rows is None:
            raise lost_rows(self._folder / "trajectories", entry.clip)
        return trajectories_of(geometry, rows)
