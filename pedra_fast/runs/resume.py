"""One job on a run folder: finds what is missing, has it computed, and publishes the result."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from ..errors import PedraError
from ..metrics import Metric
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..pipeline.inputs import ClipList
from ..pipeline.models import local_revision, model_names
from ..pipeline.origin import origin_of
from ..pipeline.progress import Progress
from ..pipeline.results import Scores
from .cache import RunCache
from .call import CallClips
from .catalog import Catalog
from .executors.scheduler import Scheduler
from .fingerprint import Stamp, stamp_of
from .keys import KeyBuilder, is_costly
from .naming import Names, name_clips
from .options import RunOptions
from .record import OptionSet, key_of, option_set_of
from .redact import model_name, skipped_below_inputs
from .scores import stored_scores
from .state import ClipState, RunState, hash_contents
from .store.arrow import storable
from .store.locations import write_inputs_file
from .store.parquet import CacheKey
from .store.schema import CLIPS_FILE
from .store.store import Store, locked, read_errors, read_or_start_run
from .store.view import View, missing_rows, tables_by_clip
from .unchanged import call_digest, last_call_record, unchanged_view
from .user_metrics import require_free_names, store_user_metrics, with_user_metrics

# Work is left over where an input changed meanwhile, or a job with other settings removed it.
_MAX_PASSES = 4
_MAX_PUBLICATIONS = 5
_BATCHES_BETWEEN_COMPACTIONS, _SECONDS_BETWEEN_PUBLICATIONS = 32, 300
# A video's stored boxes take about this fraction of its bytes.
_BOXES_PER_VIDEO = 1 / 16


class _Published(NamedTuple):
    state: RunState
    catalog: Catalog
    scores: Scores
    kept_results: int  # stored results that a failure of this call has left in place


class RunWriter:
    def __init__(
        self,
        folder: Path,
        listed: ClipList,
        config: ScoreConfig,
        options: RunOptions,
        progress: Progress,
        has_final_ids: bool,
    ) -> None:
        self._config, self._progress, self._has_final_ids = config, progress, has_final_ids
        self._options = replace(options, replace=True, prune=True) if has_final_ids else options
        self._clips = [
            clip if clip.id.isascii() else clip._replace(id=storable(clip.id))
            for clip in listed.clips
        ]
        self._skipped, self._store = listed.skipped, Store(folder)
        with read_errors(folder):
            self._record = read_or_start_run(folder)
        self._last_job = self._record.get("last_job")
        origins = filter(None, (origin_of(clip.data) for clip in self._clips))
        detects = any(c.needs_detector for c in self._clips) or any(o.is_detected for o in origins)
        self._revisions = {
            name: local_revision(config, name) or self._stored_revision(name)
            for name in model_names(config, detects=detects)
        }
        self._keys = KeyBuilder(config, self._revisions)
        self._call = CallClips(Names(self._clips, {}), config, self._options)
        self._contents: dict[str, str] = {}  # digests, by stamp
        self._first_entries: set[CacheKey] = set()  # what the run held when this job began
        self._first_stamps: dict[str, str] = {}
        self._computed_metrics: Sequence[Metric] = ()
        self._notes: list[str] = []

    def _stored_revision(self, name: str) -> str | None:
        """A machine without a model can still score what that model has detected. The run knows
        an ONNX file only by a name that many share, such as best.onnx, so that must be there."""
        stored: dict[str, str | None] = self._record.get("models", {})
        is_file = name.lower().endswith(".onnx")
        return None if is_file else stored.get(name) or stored.get(model_name(name))

    def resume(self, scheduler: Scheduler) -> Scores:
        """The scores of the call's clips. The run may hold others."""
        if unchanged := self._unchanged():
            return unchanged
        state, incomplete = self._enter_clips(scheduler)
        retrying = self._options.retry_failed
        for _ in range(_MAX_PASSES):
            if missing := self._missing(state, retrying):
                self._compute(missing, scheduler, networks_work=self._networks_work(state))
                self._last_job = scheduler.stats()._asdict()
                self._store.compact()
                state, retrying = self._read_state(), False
            published = self._publish(state, is_whole=not incomplete)
            if not self._missing(published.state, retrying):
                break
            state = self._with_models(published.state, scheduler, retrying)
        # After the publication, so that a faulty function costs no result.
        if metrics := self._options.metrics:
            state = published.state
            ids = {clip.spec.id for clip in self._in_shard(state) if clip.status == "ok"}
            store_user_metrics(self._store, state, published.scores, metrics, ids)
            self._computed_metrics = metrics
            published = self._publish(state, is_whole=not incomplete)
        self._note_damage()
        self._note(self._call.closing_notes(published.catalog, published.kept_results, incomplete))
        self._note_others(len(published.catalog.table))
        return replace(published.scores, notes=tuple(self._notes))

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._notes.append(note)
            self._progress.note(note)

    def _note_damage(self) -> None:
        self._note(f"{path}: is damaged, and is set aside" for path in self._store.take_damaged())

    def _note_others(self, total: int) -> None:
        if others := total - len(self._clips):
            self._note([f"Clips of other calls that the run holds too: {others:,}"])

    def _option_set(self) -> OptionSet:
        return option_set_of(self._config, self._revisions)

    def _call_digest(self, stamps: Sequence[Stamp]) -> str | None:
        flags = self._options.replace, self._options.prune, key_of(self._option_set())
        return call_digest(self._clips, stamps, self._keys.digest, self._skipped, flags)

    def _unchanged(self) -> Scores | None:
        if not self._record or self._options.retry_failed or self._options.metrics:
            return None
        with read_errors(self._store.folder):
            found = unchanged_view(self._store, self._call_digest([*map(stamp_of, self._clips)]))
        if found is None:
            return None
        view, rows = found
        self._progress.note(f"All {len(rows):,} clips are stored already")
        self._note_others(len(view.table))
        return replace(self._scores(view, rows), notes=tuple(self._notes))

    def _scores(self, view: View, rows: list[int] | None = None) -> Scores:
        """From the call's rows, with the paths that it was given."""
        sources = [clip.source and storable(clip.source) for clip in self._clips]
        return stored_scores(self._store.folder, view, self._skipped, rows, sources)

    def _read_state(self) -> RunState:
        call = self._call
        return RunState(self._store, call.clips, self._keys, self._contents, call.former_ids)

    def _contents_of(self, specs: list[ClipSpec]) -> list[str]:
        hash_contents(clips := [ClipState(spec, stamp_of(spec)) for spec in specs], self._contents)
        return [clip.content or "" for clip in clips]

    def _assign_ids(self, catalog: Catalog) -> None:
        pairs = zip(catalog.column("stamp"), catalog.column("content"), strict=True)
        self._contents.update(pair for pair in pairs if pair[0])
        if self._has_final_ids:
            names = Names(self._clips, {c.id: c.id for c in self._clips if c.id in catalog.rows})
        else:
            given = self._clips, catalog.stored_clips(), self._contents_of, self._options
            names = name_clips(*given, has_manifest=self._config.manifest is not None)
        self._call = CallClips(names, self._config, self._options)

    def _in_shard(self, state: RunState) -> list[ClipState]:
        return [clip for index, clip in enumerate(state.clips) if self._options.in_shard(index)]

    def _missing(self, state: RunState, retrying: bool) -> list[ClipState]:
        clips = self._in_shard(state)
        return [c for c in clips if c.row is None or (retrying and c.status == "failed")]

    def _is_heavy(self, clip: ClipState) -> bool:
        """Whether its video has to be decoded."""
        if not clip.spec.is_footage or clip.keys is None:
            return clip.spec.is_footage
        is_projected = self._store.can_reuse(clip.cache_key("geometry"), "geometry")
        is_detected = self._store.can_reuse(clip.cache_key("videos"), "videos", "detections")
        return not is_detected or (is_costly(clip.keys.geometry) and not is_projected)

    def _may_confirm(self, clip: ClipState) -> bool:
        """Whether it is to be tracked anew, when new events need the video and the detector."""
        confirms = self._config.settings.tracker.confirm_events and not self._config.only_detects
        is_tracked = self._store.can_reuse(clip.cache_key("tracks"), "tracks")
        return confirms and clip.spec.needs_detector and not is_tracked

    def _networks_work(self, state: RunState) -> bool:
        """Whether the networks of these settings have taken some video all the way."""
        return any(clip.spec.is_footage and not self._is_heavy(clip) for clip in state.clips)

    def _with_models(self, state: RunState, scheduler: Scheduler, retrying: bool) -> RunState:
        """The state under the models that will run, which knows the videos that were renamed."""
        missing = self._missing(state, retrying)
        if state.stored_ids - state.by_id.keys() or self._store.has_spares:
            state.identify([clip for clip in missing if clip.spec.is_footage])
        if not (heavy := [clip.spec for clip in missing if self._is_heavy(clip)]):
            return state
        revisions = self._revisions | dict(scheduler.prepare_models(heavy))
        if revisions == self._revisions:
            return state
        self._revisions, self._keys = revisions, KeyBuilder(self._config, revisions)
        return self._read_state()

    def _enter_clips(self, scheduler: Scheduler) -> tuple[RunState, set[str]]:
        """Lists the call's clips in the run. Also gives the other clips that have lost rows."""
        store, retrying = self._store, self._options.retry_failed
        with read_errors(store.folder):
            store.verify()
            self._assign_ids(catalog := Catalog.read(store))
        require_free_names(self._options.metrics, catalog.view.user_metrics)
        # Before the lock, since hashing and fetching may take long.
        state = self._with_models(self._read_state(), scheduler, retrying)
        store.folder.mkdir(parents=True, exist_ok=True)
        with locked(store.folder):
            store.remove_partial_files()
            earlier, catalog = catalog, Catalog.read(store)
            if (
                earlier.column("clip") != catalog.column("clip")
                or earlier.locations != catalog.locations
            ):
                self._assign_ids(catalog)  # another job came between
                state = self._read_state()
            incomplete = missing_rows(store, catalog.table, tables_by_clip(store, catalog.table))
            self._first_entries = {entry for _, entry in store.entries()}
            self._first_stamps = {clip.spec.id: clip.stamp.text for clip in state.clips}
            self._note_damage()
            if catalog.is_recovered and catalog.rows:
                self._note(
                    [f"{store.folder / CLIPS_FILE}: is missing or damaged, and is made again"]
                )
            self._note(self._call.opening_notes(catalog, self._option_set(), incomplete))
            if stored := sum(clip.row is not None for clip in state.clips):
                self._progress.note(f"{stored:,} of {len(self._clips):,} clips are stored already")
            others = self._call.others(catalog)
            if self._options.prune:
                catalog = catalog.without(others)
            catalog, _, _ = self._write_catalog(state, catalog)
            if self._missing(state, retrying):
                self._remove_stale(state, catalog)
        return state, set() if self._options.prune else others.intersection(incomplete)

    def _compute(
        self, missing: list[ClipState], scheduler: Scheduler, *, networks_work: bool
    ) -> None:
        heavy, light = [], []
        for clip in missing:
            if self._is_heavy(clip) or self._may_confirm(clip):
                heavy.append(clip.spec)
            else:
                fraction = _BOXES_PER_VIDEO if clip.spec.is_footage else 1
                light.append((clip.spec, int(clip.stamp.bytes * fraction)))
        job = scheduler.job(self._revisions, is_heavy=bool(heavy))
        cache, published = RunCache(self._store, job.config, job.revisions), time.monotonic()
        try:
            with closing(scheduler.run(job, heavy, light, networks_work=networks_work)) as results:
                for count, (batch, result) in enumerate(results, 1):
                    if result.error:
                        cache.save_failure(batch.items[0], result.error)
                    if not count % _BATCHES_BETWEEN_COMPACTIONS:
                        self._store.compact()
                    if time.monotonic() - published > _SECONDS_BETWEEN_PUBLICATIONS:
                        self._write_progress()
                        published = time.monotonic()
        except BaseException as stop:
            with suppress(OSError, PedraError):
                self._store.remove_partial_files()
                left = self._write_progress()
                if not isinstance(stop, Exception):
                    self._progress.note(
                        f"Stopped, with {left:,} of {len(self._clips):,} clips unfinished; "
                        "the same command goes on from here"
                    )
            raise

    def _remove_stale(
        self, state: RunState, catalog: Catalog, failures: Collection[str] = ()
    ) -> None:
        """Removes no row that the run lists, nor one that another job has made since this one
        began. A shard removes nothing until every clip has its result."""

        def may_go(table: str, entry: CacheKey) -> bool:
            clip = state.by_id.get(entry.clip)
            if catalog.uses(table, entry):
                return False
            if clip is None:
                return entry.clip not in catalog.rows and entry in self._first_entries
            if not state.is_stale(table, entry):
                return entry.clip in failures
            return clip.stamp.text != self._first_stamps[entry.clip] or entry in self._first_entries

        if state.is_complete or not self._options.shard:
            self._store.compact(may_go)
            self._first_entries &= {entry for _, entry in self._store.entries()}

    def _publish(self, state: RunState, *, is_whole: bool) -> _Published:
        store = self._store
        with locked(store.folder):
            store.verify()
            # Where locks do not work, looking again keeps a job from leaving an older view.
            for attempt in range(_MAX_PUBLICATIONS):
                if state.files != store.files():
                    state = self._read_state()
                elif attempt:
                    break
                catalog, view, kept = self._write_catalog(state, Catalog.read(store))
            scores = self._scores(view)
            failures = {clip.spec.id for clip in kept if clip.status == "failed"}
            self._remove_stale(state, catalog, () if self._missing(state, False) else failures)
            if is_whole and state.is_complete and not kept and not catalog.view.conflict():
                self._record_call(state, catalog)
        return _Published(state, catalog, scores, len(failures))

    def _record_call(self, state: RunState, catalog: Catalog) -> None:
        """So that the same call is answered at once next time."""
        entries = (pair for pair in self._store.entries() if pair[1].clip in state.by_id)
        digest = self._call_digest([clip.stamp for clip in state.clips])
        if digest and not any(starmap(state.is_stale, entries)):
            rows = [catalog.rows[clip.id] for clip in self._call.clips]
            last_call = last_call_record(self._store, digest, rows)
            write_inputs_file(self._store.folder, catalog.listed_locations(), last_call)

    def _write_progress(self) -> int:
        """Gives how many of the call's clips are unfinished."""
        with locked(self._store.folder):
            self._write_catalog(state := self._read_state(), Catalog.read(self._store))
        return sum(clip.row is None for clip in state.clips)

    def _write_catalog(
        self, state: RunState, catalog: Catalog
    ) -> tuple[Catalog, View, list[ClipState]]:
        """Gives the run's clips, the call's rows, and the clips whose former results stay."""
        call, options, store = self._call, self._option_set(), self._store
        view, kept = call.view(state, options), call.kept(catalog, state, options)
        merged = catalog.updated(view, call.former_ids, kept).view
        catalog = Catalog(with_user_metrics(merged, store, self._computed_metrics))
        view = with_user_metrics(view, store, catalog.view.user_metrics)
        skipped = skipped_below_inputs(self._skipped, self._clips)
        # An older run's `skipped` has whole paths.
        if len(catalog.table) > len(view.table) and "option_sets" in self._record:
            skipped = [*dict.fromkeys([*self._record.get("skipped", ()), *skipped])]
        catalog.write(store.folder, options, skipped, self._last_job)
        return catalog, view, [state.clips[index] for index in kept]
