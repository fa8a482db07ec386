"""The run folder as a cache around the stages: loads what a clip has, and stores what it gains."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from .. import __version__
from ..errors import InputError, ModelError, PedraError, UsageError
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..pipeline.context import StageCache
from ..pipeline.measure import ClipRecord
from ..pipeline.models import Models, Revisions
from ..pipeline.results import ClipScore
from ..pipeline.video import VideoSource
from ..timing import timed
from .fingerprint import Stamp, content_of, stamp_of, stamp_to_store
from .keys import KeyBuilder, Keys
from .redact import model_name, paths_of, warnings_without_folders, without_folders
from .store import codec
from .store.arrow import Table
from .store.parquet import CacheKey
from .store.schema import RUN_FILE, TABLES
from .store.store import Columns, Store, write_errors

_VIDEO_TABLES = ("videos", "detections", "closeups")


class StoredStages(StageCache):
    """One clip's stages, as far as the run has them."""

    def __init__(self, store: Store, source: VideoSource, keys: KeyBuilder) -> None:
        super().__init__()
        self._store, self._source = store, source
        self.stamp, self.content = stamp_of(source.clip), content_of(source.clip)
        self.keys = keys.keys(source.clip, self.content)
        self.made_by: str | None = None  # of its detections, if those are the stored ones
        self.stored_closeups = 0
        # Read now, so that a fault of the run folder is not taken for the clip's.
        tables = (*_VIDEO_TABLES * source.clip.is_footage, "geometry", "trajectories", "metrics")
        self._rows = {table: self._read(table) for table in tables}
        # Tracks from a file are read again, since only the file has their classes.
        has_boxes = store.can_reuse(self.keys.cache_key(source.clip.id, "detections"), "detections")
        self._rows["tracks"] = self._read("tracks") if has_boxes else None
        self.get("detections")

    def rows(self, table: str) -> Table | None:
        return self._rows.get(table)

    def _read(self, table: str) -> Table | None:
        return self._store.rows_of(table, self.keys.cache_key(self._source.clip.id, table))

    def _load(self, stage: str) -> Any:
        if stage == "detections":
            return self._load_detections()
        if stage == "geometry":
            geometry = self.rows("geometry")
            return geometry and codec.decode_projection(geometry, self.rows("trajectories"))
        rows = self.rows("tracks")
        return None if rows is None else codec.decode_tracks(rows, self.results["detections"][0])

    def _load_detections(self) -> Any:
        if (video := self.rows("videos")) is None or (rows := self.rows("detections")) is None:
            return None
        with suppress(InputError):  # a camera beyond the limits of a camera file
            boxes, context = codec.decode_detections(video, rows)
            closeups = codec.decode_closeups(stored) if (stored := self.rows("closeups")) else {}
            self.made_by, self.stored_closeups = video["made_by"][0].as_py(), len(closeups)
            return boxes, replace(context, video=self._source, closeups=closeups)
        return None


class RunCache:
    def __init__(self, store: Store, config: ScoreConfig, revisions: Revisions) -> None:
        self._store, self._config, self._revisions = store, config, revisions
        self._keys = KeyBuilder(config, revisions)

    @classmethod
    def for_worker(cls, folder: Path, config: ScoreConfig, revisions: Revisions) -> Self:
        if not (folder / RUN_FILE).exists():
            raise UsageError(
                f"{folder}: a worker cannot see it; put the run and its inputs on a file system "
                "that all workers share"
            )
        with write_errors(folder):
            (store := Store(folder)).refresh()
        return cls(store, config, revisions)

    @contextmanager
    def around(
        self, clips: Sequence[ClipSpec], models: Models
    ) -> Iterator[tuple[list[StoredStages], list[ClipScore]]]:
        """Gives each clip's cache, and a list for the scores. Both are stored afterwards."""
        with write_errors(self._store.folder), timed("storing"):
            caches = [StoredStages(self._store, VideoSource(c, models), self._keys) for c in clips]
            scores: list[ClipScore] = []
            try:
                with timed("other"):
                    yield caches, scores
            except ModelError:
                # The finished stages are stored all the same, since networks made some.
                self._save(clips, caches, [None] * len(clips))
                self._store.refresh()  # the batch's clips may come back one by one
                raise
            self._save(clips, caches, scores)

    def _save(
        self,
        clips: Sequence[ClipSpec],
        caches: Sequence[StoredStages],
        scores: Sequence[ClipScore | None],
    ) -> None:
        new: dict[str, dict[CacheKey, Columns]] = defaultdict(dict)
        for clip, cache, score in zip(clips, caches, scores, strict=True):
            if stamp_of(clip).text != cache.stamp.text:
                continue  # it changed while it was read
            keys, detections = cache.keys, cache.results.get("detections")
            if score:
                keys = self._final_keys(keys, clip, score, was_read=detections is not None)
            made_by = cache.made_by or self._made_by(clip)
            encoders = dict(codec.stage_encoders(cache.results, score, made_by))
            for table, encode in encoders.items():
                if not self._store.holds(table, key := keys.cache_key(clip.id, table)):
                    new[table][key] = self._redacted(encode(), clip)
            # No score rests on the next two tables, so they are not among a score's `tables`.
            closeups = detections[1].closeups if detections else {}
            key = keys.cache_key(clip.id, "closeups")
            is_stored = self._store.holds("closeups", key)
            if len(closeups) > cache.stored_closeups * is_stored:
                new["closeups"][key] = codec.encode_closeups(closeups)
            key = keys.cache_key(clip.id, "metrics")
            if not self._store.holds("metrics", key) and (renamed := cache.rows("metrics")):
                new["metrics"][key] = renamed.to_pydict()
            if score:
                row = self._score_row(clip, score, cache.stamp, cache.content)
                row |= {"made_by": made_by, "tables": " ".join(encoders)}
                new["scores"][keys.cache_key(clip.id, "scores")] = row
        for table in TABLES:
            self._store.add(table, new[table])

    def save_failure(self, clip: ClipSpec, error: PedraError) -> None:
        """For a clip whose worker could not."""
        stamp, content = stamp_of(clip), content_of(clip)
        score, keys = ClipRecord(clip, error).to_score(), self._keys.keys(clip, content)
        row = self._score_row(clip, score, stamp, content)
        row |= {"made_by": self._made_by(clip), "tables": ""}
        self._store.refresh()
        was_read = self._store.can_reuse(keys.cache_key(clip.id, "videos"), "videos")
        keys = self._final_keys(keys, clip, score, was_read=was_read)
        self._store.add("scores", {keys.cache_key(clip.id, "scores"): row})

    def _score_row(self, clip: ClipSpec, score: ClipScore, stamp: Stamp, content: str) -> Columns:
        row = self._redacted(codec.encode_score(score), clip)
        return row | {"content": content, "stamp": stamp_to_store(stamp, content)}

    def _redacted(self, columns: Columns, clip: ClipSpec) -> Columns:
        for name, redact in (("reason", without_folders), ("warnings", warnings_without_folders)):
            if columns.get(name):
                columns[name] = redact(columns[name], paths_of(clip, self._config))
        return columns

    def _made_by(self, clip: ClipSpec) -> str:
        name, made_by = self._config.settings.detector.model, {"pedra_fast": __version__}
        if clip.needs_detector:
            made_by |= {"detector": model_name(name), "revision": self._revisions.get(name) or ""}
        return json.dumps(made_by)

    def _final_keys(self, keys: Keys, clip: ClipSpec, score: ClipScore, *, was_read: bool) -> Keys:
        """A start frame and the depth method's inputs are checked first, so with those a failure
        need not be the video's."""
        has_other_inputs = clip.start_frame or self._config.places_by_depth(clip)
        is_undecoded = clip.is_footage and not was_read and not has_other_inputs
        if score.status == "failed":
            return keys.of_failed_video() if is_undecoded else keys.of_failure()
        if is_undecoded and score.reason_code == "too_short":
            return keys.of_short_video(self._config.settings.metrics.min_duration)
        return keys
