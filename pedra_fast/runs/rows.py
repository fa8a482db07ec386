"""One clip's rows, from a run that no job need be working on."""

from functools import cached_property
from pathlib import Path

from ..data import Trajectories
from ..errors import UsageError
from .arrow import Table
from .part import Entry
from .stages import trajectories_of
from .store import Store


class StoredRows:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _store(self) -> Store:
        store = Store(self._folder)
        store.refresh()
        return store

    def of(self, table: str, entry: Entry) -> Table | None:
        try:
            return self._store.rows_of(table, entry)
        except OSError as error:
            raise UsageError(
                f"{self._folder / table}: cannot be read ({error.strerror}); check its files",
                code="bad_run",
            ) from None

    def trajectories(self, entry: Entry) -> Trajectories:
        geometry, rows = self.of("geometry", entry), self.of("trajectories", entry)
        if geometry is None or rows is None:
            raise UsageError(
                f"{self._folder}: the trajectories of {entry.clip} are gone or damaged; "
                "run its `pedra score` again",
                code="bad_run",
            )
        return trajectories_of(geometry, rows)
