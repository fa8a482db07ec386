"""A run as its last job left it, for those who only read."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data import Detections, Tracks, Trajectories
from ..data.columns import run_offsets
from ..errors import PedraError, UsageError
from ..kernels.arrays import NDArray
from ..metrics import Metric
from ..metrics.boxes import measured_rows
from ..metrics.events import NO_HEIGHT_COUNTS
from ..pipeline import ClipScore, Scores
from ..pipeline.clip import ClipSpec
from ..pipeline.context import ClipContext
from ..pipeline.sidecars import Sidecars
from ..settings import Settings
from .fingerprint import input_digest
from .redact import record_without_folders
from .scores import StoredClips, load_rows, load_trajectories, lost_rows, stored_scores
from .store.arrow import Table, to_numpy
from .store.codec import decode_detections
from .store.locations import Location
from .store.parquet import CacheKey
from .store.schema import CLIPS_FILE, RUN_FILE, TABLES
from .store.store import Store, read_errors, read_run_file
from .store.table import REPAIR
from .store.view import View, missing_rows, read_view, tables_by_clip

_ATTEMPTS = 5


def run_folder(run: Any) -> Path:
    if isinstance(run, Scores) and run.clips.folder:
        return run.clips.folder
    if not isinstance(run, str | PathLike) or run == "":
        raise UsageError(
            f"expected a run's folder, or what `score` gave with out=, got {type(run).__name__}"
        )
    return Path(run)


def _existing(path: str | None) -> Path | None:
    return Path(path) if path and os.path.exists(path) else None  # noqa: PTH110


class RunReader:
    """Refuses a run with missing or damaged rows, and changes nothing in it. A `row` is an index
    into clips.parquet. Only the methods that find a file give a path above the inputs."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self._store = Store(folder.absolute(), read_only=True)
        with read_errors(folder):
            record, self._view, self._scores, self._tables = self._read_checked()
        self.record = record_without_folders(record)
        # run.json has no checksum, so the copy in clips.parquet counts where the two differ.
        used = [options.get("settings") for options in self._view.sets_with_results()]
        if used and self.record.get("settings") not in used:
            self.record["settings"] = used[0]
        self._columns: dict[str, NDArray] = {}

    def _read_checked(self) -> tuple[dict[str, Any], View, Scores, dict[str, list[str]]]:
        """run.json, clips.parquet, its scores, and the tables in which each clip has rows."""
        folder, store = self.folder, Store(self.folder, read_only=True)
        if not (folder / RUN_FILE).exists():
            message = f"{folder}: is no run; make one with `pedra score --out`"
            raise UsageError(message, code="bad_run")
        lost: dict[str, str] = {}
        # A job at work may replace the rows between the reading of the view and of the tables.
        for _ in range(_ATTEMPTS):
            record = read_run_file(folder)
            if (view := read_view(folder, record)) is None:
                message = f"{folder / CLIPS_FILE}: is missing or damaged; {REPAIR}"
                raise UsageError(message, code="bad_run")
            store.verify()
            scores = stored_scores(folder, view, record.get("skipped", ()))
            tables = tables_by_clip(store, view.table)
            lost, before = missing_rows(store, view.table, tables), lost
            if not lost:
                return record, view, scores, tables
            if lost == before:
                break
        clip, table = next(iter(lost.items()))
        raise lost_rows(folder / table, clip)

    @property
    def user_metrics(self) -> tuple[Metric, ...]:
        return self._view.user_metrics

    def scores(self) -> Scores:
        """With the clips' paths as they were given, where the run still knows them."""
        given = {id: location.source for id, location in self._view.locations.items()}
        sources = [id and (given.get(id) or id) for id in self._view.table["source"].to_pylist()]
        scores = stored_scores(self.folder, self._view, self._scores.skipped, sources=sources)
        return dataclasses.replace(scores, protocol=self.record.get("protocol"))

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

    def analysis_rate(self, row: int) -> float:
        """That clip's, since a run's clips may differ in their settings."""
        options = self._view.option_sets.get(self.column("options_key")[row], self.record)
        return Settings._from_stored(dict(options.get("settings", {}))).video.analysis_rate

    def column(self, name: str) -> NDArray:
        """A null is 0 or "", as are the sums and counts of a metric that the run lacks."""
        if name not in self._columns:
            table = self._view.table
            lacks = table.schema.get_field_index(name) < 0 and name.endswith(("_sum", "_count"))
            column = pa.chunked_array([pa.nulls(len(table), pa.int64())]) if lacks else table[name]
            if column.type == pa.string():
                values = np.array([text or "" for text in column.to_pylist()], object)
            elif name == "by_height":
                values = np.array([row or NO_HEIGHT_COUNTS.ravel() for row in column.to_pylist()])
            else:
                values = to_numpy(column)
            self._columns[name] = values
        return self._columns[name]

    def clip(self, row: int) -> ClipScore:
        clips = self._scores.clips
        assert isinstance(clips, StoredClips)
        return next(clips.at([row]))

    def _location(self, row: int) -> Location:
        return self._view.locations.get(self.column("clip")[row], Location())

    def source(self, row: int) -> Path | None:
        """Finds its input, if that is still where it was."""
        return _existing(self._location(row).path)

    def checkable_videos(self, rows: Iterable[int]) -> dict[int, tuple[ClipSpec, str]]:
        """Finds each video, and gives the `input_digest` that it had. That covers its file in
        --tracks too, so a video is left out if either is gone."""
        by_tracks: dict[str | None, dict[int, ClipSpec]] = defaultdict(dict)
        for row in rows:
            if (source := self.source(row)) and (clip := ClipSpec.of(source)).is_footage:
                by_tracks[self._location(row).tracks][row] = clip
        videos = by_tracks.pop(None, {})
        for tracks, group in by_tracks.items():
            with suppress(PedraError, OSError):
                paired = Sidecars(tracks=_existing(tracks)).paired_with([*group.values()])
                pairs = zip(group, paired, strict=True)
                videos |= {row: clip for row, clip in pairs if isinstance(clip.tracks, Path)}
        contents = self.column("content")
        return {row: (clip, input_digest(contents[row])) for row, clip in videos.items()}

    def _cache_key(self, table: str, row: int) -> CacheKey:
        return CacheKey(self.column("clip")[row], self.column(f"{TABLES[table].stage}_key")[row])

    def rows(self, table: str, row: int) -> Table | None:
        """None if the clip has no rows there."""
        entry = self._cache_key(table, row)
        has_rows = table in self._tables.get(entry.clip, ())
        return load_rows(self._store, table, entry) if has_rows else None

    def detections(self, row: int) -> tuple[Detections | Tracks, ClipContext] | None:
        """What `detect` gave for a video."""
        video, boxes = self.rows("videos", row), self.rows("detections", row)
        return None if video is None or boxes is None else decode_detections(video, boxes)

    def trajectories(self, row: int) -> Trajectories:
        """Of an `ok` clip."""
        return load_trajectories(self._store, self._cache_key("trajectories", row))

    def population(self, row: int) -> NDArray | None:
        """Each frame's, in no order. None for a clip that has no boxes."""
        if (tracks := self.rows("tracks", row)) is None:
            return None
        time, offsets = to_numpy(tracks["time"]), run_offsets(to_numpy(tracks["track"]))
        kept = measured_rows(time, offsets, self.settings.metrics)[0]
        counts = np.unique(time[kept], return_counts=True)[1]
        return np.append(counts, np.zeros(self.column("population_count")[row] - len(counts)))
