"""A run as its last job left it, for those who only read. It gives no path above the inputs, but
where a method says that it finds a file."""

import os
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data import Trajectories
from ..data.columns import run_offsets
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..metrics.heights import NO_FAILURES
from ..metrics.pixels import measured_rows
from ..pipeline import ClipScore
from ..pipeline.reading import Reading
from ..settings import Settings
from .cache import reading_of
from .redact import record_without_folders
from .rows import lost_rows
from .scores import StoredScores, checked_run
from .store.arrow import Table, to_numbers
from .store.locations import Location
from .store.parquet import CacheKey
from .store.schema import RUN_FILE, TABLES


def folder_of(run: Any) -> Path:
    if isinstance(run, StoredScores):
        return run.clips.folder
    if not isinstance(run, str | PathLike) or run == "":
        raise UsageError(
            f"expected a run's folder, or what `score` gave with out=, got {type(run).__name__}"
        )
    return Path(run)


def _existing(path: str | None) -> Path | None:
    return Path(path) if path and os.path.exists(path) else None  # noqa: PTH110


class RunReader:
    """A `row` is a place in clips.parquet. A run with missing or damaged rows is refused."""

    def __init__(self, folder: Path) -> None:
        record, self._view, scores, self._tables = checked_run(folder)
        self.folder, self.name = folder, folder.resolve().name
        self._clips, self.record = scores.clips, record_without_folders(record)
        # run.json has no checksum, so the copy in clips.parquet counts where the two differ.
        used = [options.get("settings") for options in self._view.sets_with_results()]
        if used and self.record.get("settings") not in used:
            self.record["settings"] = used[0]
        self._columns: dict[str, NDArray] = {}

    @cached_property
    def settings(self) -> Settings:
        """Refused if its clips were measured with different ones."""
        if setting := self._view.conflict():
            raise UsageError(
                f"{self.folder}: its clips differ in {setting}; score all of them with the same "
                "settings, and pass --prune to remove any whose inputs are gone",
                code="different_settings",
            )
        try:
            return Settings._from_stored(dict(self.record["settings"]))
        except (UsageError, KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"{self.folder / RUN_FILE}: its settings cannot be used ({error}); "
                "run its `pedra score` again",
                code="bad_run",
            ) from None

    def column(self, name: str) -> NDArray:
        """A null is 0 or ""."""
        if name not in self._columns:
            column = self._clips.table[name]
            if column.type == pa.string():
                values = np.array([text or "" for text in column.to_pylist()], object)
            elif name == "by_height":
                values = np.array([own or NO_FAILURES.ravel() for own in column.to_pylist()])
            else:
                values = to_numbers(column)
            self._columns[name] = values
        return self._columns[name]

    def clip(self, row: int) -> ClipScore:
        return next(self._clips.at([row]))

    def _location(self, row: int) -> Location:
        return self._view.locations.get(self.column("clip")[row], Location())

    def source(self, row: int) -> Path | None:
        """Finds its input, if that is still where it was."""
        return _existing(self._location(row).path)

    def saved_tracks(self, row: int) -> tuple[bool, Path | None]:
        """Whether it was scored with --tracks, and that file or folder if it is still there."""
        tracks = self._location(row).tracks
        return bool(tracks), _existing(tracks)

    def _entry(self, table: str, row: int) -> CacheKey:
        return CacheKey(self.column("clip")[row], self.column(f"{TABLES[table].stage}_key")[row])

    def rows(self, table: str, row: int) -> Table | None:
        """None if the clip has no rows there."""
        if table not in self._tables.get((entry := self._entry(table, row)).clip, ()):
            return None
        if (rows := self._clips.stored.of(table, entry)) is None:
            raise lost_rows(self.folder / table, entry.clip)
        return rows

    def reading(self, row: int) -> Reading | None:
        """What the detector saw in a video."""
        video, boxes = self.rows("videos", row), self.rows("detections", row)
        return None if video is None or boxes is None else reading_of(video, boxes)

    def trajectories(self, row: int) -> Trajectories:
        """Of an `ok` clip."""
        return self._clips.stored.trajectories(self._entry("trajectories", row))

    def population(self, row: int) -> NDArray | None:
        """Each frame's, in no order. None for a clip that has no boxes."""
        if (tracks := self.rows("tracks", row)) is None:
            return None
        time, offsets = to_numbers(tracks["time"]), run_offsets(to_numbers(tracks["track"]))
        kept = measured_rows(time, offsets, self.settings.metrics)[0]
        counts = np.unique(time[kept], return_counts=True)[1]
        return np.append(counts, np.zeros(self.column("population_count")[row] - len(counts)))
