"""One job on a run folder: finds what is missing, has it done, and publishes the result."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from ..errors import PedraError
from ..models.readiness import revision_at_hand
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..pipeline.inputs import Listing
from ..pipeline.progress import Progress
from .call import CallClips
from .catalog import Catalog, taken
from .executors.scheduler import Scheduler
from .fingerprint import Stamp, stamp_of
from .integrity import missing_rows, tables_by_clip
from .keys import KeyBuilder, is_costly
from .lock import locked
from .models import model_names
from .naming import Names, name_clips
from .options import RunOptions
from .record import OptionSet, key_of, option_set_of
from .redact import model_name, skipped_below_inputs
from .runner import store_failure
from .scores import StoredScores
from .state import ClipState, RunState, entry_of, find_contents
from .store.arrow import Table, storable
from .store.locations import write_inputs_file
from .store.parquet import CacheKey
from .store.schema import CLIPS_FILE
from .store.store import Store, claim, read_errors
from .store.view import with_texts
from .unchanged import call_digest, last_call_record, unchanged_view

# Work is left over where an input changed meanwhile, or a job with other settings removed it.
_MOST_PASSES = 4
_MOST_PUBLICATIONS = 5
_BATCHES_BETWEEN_MERGES, _SECONDS_BETWEEN_PUBLICATIONS = 32, 300
# A video's stored boxes take about this share of its bytes.
_BOXES_PER_VIDEO = 1 / 16


class RunWriter:
    def __init__(
        self,
        folder: Path,
        listing: Listing,
        plan: ScoreConfig,
        spread: RunOptions,
        progress: Progress,
        *,
        names_clips: bool,
    ) -> None:
        self._plan, self._progress, self._names_clips = plan, progress, names_clips
        self._spread = spread if names_clips else replace(spread, replace=True, prune=True)
        self._listed = [
            each if each.id.isascii() else each._replace(id=storable(each.id))
            for each in listing.subjects
        ]
        self._skipped, self._store = listing.skipped, Store(folder)
        with read_errors(folder):
            self._record = claim(folder)
        self._last_job = self._record.get("last_job")
        # A machine without the model can still score what that model has detected.
        recorded = self._record.get("models", {})
        names = model_names(plan, detects=any(each.needs_detector for each in self._listed))
        self._revisions = {
            name: revision_at_hand(name) or recorded.get(name) or recorded.get(model_name(name))
            for name in names
        }
        self._recipe = KeyBuilder(plan, self._revisions)
        self._call = CallClips(Names(self._listed, {}), plan, self._spread)
        self._contents: dict[str, str] = {}
        self._found: set[CacheKey] = set()  # what the run held when this job began
        self._first_stamps: dict[str, str] = {}
        self._notes: list[str] = []

    def finish(self, workforce: Scheduler) -> StoredScores:
        """The scores of the call's clips. The run may hold others."""
        if unchanged := self._unchanged():
            return unchanged
        survey, incomplete = self._begin(workforce)
        retrying = self._spread.retry_failed
        for _ in range(_MOST_PASSES):
            if missing := self._missing(survey, retrying):
                self._work(missing, workforce, networks_work=self._networks_work(survey))
                self._last_job = workforce.effort()._asdict()
                self._store.tidy()
                survey, retrying = self._survey(), False
            with locked(self._store.folder):
                survey, catalog, scores, failures = self._publish(survey, is_whole=not incomplete)
            if not self._missing(survey, retrying):
                break
            survey = self._with_models(survey, workforce, retrying)
        self._note_damage()
        self._note(self._call.closing_notes(catalog, failures, incomplete))
        self._note_others(len(catalog.table))
        return replace(scores, notes=tuple(self._notes))

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._notes.append(note)
            self._progress.note(note)

    def _note_damage(self) -> None:
        self._note(f"{path}: is damaged, and is set aside" for path in self._store.take_damaged())

    def _note_others(self, total: int) -> None:
        if others := total - len(self._listed):
            self._note([f"Clips of other calls that the run holds too: {others:,}"])

    def _options(self) -> OptionSet:
        return option_set_of(self._plan, self._revisions)

    def _digest(self, stamps: Sequence[Stamp]) -> str | None:
        flags = self._spread.replace, self._spread.prune, key_of(self._options())
        return call_digest(self._listed, stamps, self._recipe.digest, self._skipped, flags)

    def _unchanged(self) -> StoredScores | None:
        if not self._record or self._spread.retry_failed:
            return None
        with read_errors(self._store.folder):
            found = unchanged_view(self._store, self._digest([*map(stamp_of, self._listed)]))
        if found is None:
            return None
        table, rows = found
        self._progress.note(f"All {len(rows):,} clips are stored already")
        self._note_others(len(table))
        scores = self._scores(table if rows == [*range(len(table))] else taken(table, rows))
        return replace(scores, notes=tuple(self._notes))

    def _scores(self, table: Table) -> StoredScores:
        """From the call's rows, with the paths that it was given."""
        table = with_texts(table, source=[each.source for each in self._listed])
        return StoredScores.of(self._store.folder, table, self._skipped)

    def _survey(self) -> RunState:
        call = self._call
        return RunState(self._store, call.subjects, self._recipe, self._contents, call.former_ids)

    def _contents_of(self, subjects: list[ClipSpec]) -> list[str]:
        find_contents(standings := [ClipState(s, stamp_of(s)) for s in subjects], self._contents)
        return [standing.content or "" for standing in standings]

    def _join(self, catalog: Catalog) -> None:
        """Gives the call's clips their ids in the run."""
        pairs = zip(catalog.column("stamp"), catalog.column("content"), strict=True)
        self._contents.update(pair for pair in pairs if pair[0])
        if self._names_clips:
            given = self._listed, catalog.stored_clips(), self._contents_of, self._spread
            names = name_clips(*given, has_manifest=self._plan.manifest is not None)
        else:
            names = Names(self._listed, {s.id: s.id for s in self._listed if s.id in catalog.rows})
        self._call = CallClips(names, self._plan, self._spread)

    def _missing(self, survey: RunState, retrying: bool) -> list[ClipState]:
        return [
            own
            for place, own in enumerate(survey.standings)
            if self._spread.owns(place) and (own.row is None or (retrying and own.has_failed))
        ]

    def _is_heavy(self, own: ClipState) -> bool:
        """Whether its video has to be decoded."""
        if not own.subject.is_footage or own.keys is None:
            return own.subject.is_footage
        is_placed = self._store.can_reuse(entry_of(own, "geometry"), "geometry")
        is_watched = self._store.can_reuse(entry_of(own, "videos"), "videos", "detections")
        return not is_watched or (is_costly(own.keys.geometry) and not is_placed)

    def _may_confirm(self, standing: ClipState) -> bool:
        """Whether it is to be tracked anew, when new events need the video and the detector."""
        confirms = standing.subject.needs_detector and self._plan.settings.tracker.confirm_events
        return confirms and not self._store.can_reuse(entry_of(standing, "tracks"), "tracks")

    def _networks_work(self, survey: RunState) -> bool:
        """Whether the networks of these settings have taken some video all the way."""
        return any(own.subject.is_footage and not self._is_heavy(own) for own in survey.standings)

    def _with_models(self, survey: RunState, workforce: Scheduler, retrying: bool) -> RunState:
        """The survey holds for the models that will run, and knows the videos that were renamed."""
        missing = self._missing(survey, retrying)
        if survey.stored_ids - survey.by_id.keys() or self._store.has_spares:
            survey.identify([own for own in missing if own.subject.is_footage])
        if not (heavy := [own.subject for own in missing if self._is_heavy(own)]):
            return survey
        revisions = self._revisions | dict(workforce.ready_models(heavy))
        if revisions == self._revisions:
            return survey
        self._revisions, self._recipe = revisions, KeyBuilder(self._plan, revisions)
        return self._survey()

    def _begin(self, workforce: Scheduler) -> tuple[RunState, set[str]]:
        """Enters the call's clips in the run. Also gives the other clips that have lost rows."""
        store, retrying = self._store, self._spread.retry_failed
        with read_errors(store.folder):
            store.verify()
            self._join(catalog := Catalog.read(store))
        # Before the lock, since hashing and fetching may take long.
        survey = self._with_models(self._survey(), workforce, retrying)
        store.folder.mkdir(parents=True, exist_ok=True)
        with locked(store.folder):
            store.sweep()
            earlier, catalog = catalog, Catalog.read(store)
            if (
                earlier.column("clip") != catalog.column("clip")
                or earlier.locations != catalog.locations
            ):
                self._join(catalog)  # another job came between
                survey = self._survey()
            incomplete = missing_rows(store, catalog.table, tables_by_clip(store, catalog.table))
            self._found = {entry for _, entry in store.entries()}
            self._first_stamps = {s.subject.id: s.stamp.text for s in survey.standings}
            self._note_damage()
            if catalog.is_recovered and catalog.rows:
                self._note(
                    [f"{store.folder / CLIPS_FILE}: is missing or damaged, and is made again"]
                )
            self._note(self._call.opening_notes(catalog, self._options(), incomplete))
            if stored := sum(standing.row is not None for standing in survey.standings):
                self._progress.note(f"{stored:,} of {len(self._listed):,} clips are stored already")
            others = self._call.others(catalog)
            if self._spread.prune:
                catalog = catalog.without(others)
            catalog, _, _ = self._write(survey, catalog)
            if self._missing(survey, retrying):
                self._tidy(survey, catalog)
        return survey, set() if self._spread.prune else others.intersection(incomplete)

    def _work(self, missing: list[ClipState], workforce: Scheduler, *, networks_work: bool) -> None:
        heavy, light = [], []
        for own in missing:
            if self._is_heavy(own) or self._may_confirm(own):
                heavy.append(own.subject)
            else:
                share = _BOXES_PER_VIDEO if own.subject.is_footage else 1
                light.append((own.subject, int(own.stamp.bytes * share)))
        job = workforce.job(self._revisions, is_heavy=bool(heavy))
        published = time.monotonic()
        try:
            with closing(workforce.work(job, heavy, light, networks_work=networks_work)) as work:
                for count, (batch, outcome) in enumerate(work, 1):
                    if outcome.mishap:
                        store_failure(self._store, job, batch.subjects[0], outcome.mishap)
                    if not count % _BATCHES_BETWEEN_MERGES:
                        self._store.tidy()
                    if time.monotonic() - published > _SECONDS_BETWEEN_PUBLICATIONS:
                        self._write_progress()
                        published = time.monotonic()
        except BaseException as stop:
            with suppress(OSError, PedraError):
                self._store.sweep()
                left = self._write_progress()
                if not isinstance(stop, Exception):
                    self._progress.note(
                        f"Stopped, with {left:,} of {len(self._listed):,} clips unfinished; "
                        "the same command goes on from here"
                    )
            raise

    def _tidy(self, survey: RunState, catalog: Catalog, failures: Collection[str] = ()) -> None:
        """Removes no row that the run lists, nor one that another job has made since this one
        began. A shard removes nothing until every clip has its result."""

        def may_go(table: str, entry: CacheKey) -> bool:
            standing = survey.by_id.get(entry.clip)
            if catalog.uses(table, entry):
                return False
            if standing is None:
                return entry.clip not in catalog.rows and entry in self._found
            if not survey.is_stale(table, entry):
                return entry.clip in failures
            return standing.stamp.text != self._first_stamps[entry.clip] or entry in self._found

        if survey.is_complete or not self._spread.shard:
            self._store.tidy(may_go)
            self._found &= {entry for _, entry in self._store.entries()}

    def _publish(
        self, survey: RunState, *, is_whole: bool
    ) -> tuple[RunState, Catalog, StoredScores, int]:
        """Also gives how many of the call's failures left a stored result in place."""
        store = self._store
        store.verify()
        # Where locks do not work, looking again keeps a job from leaving an older view.
        for attempt in range(_MOST_PUBLICATIONS):
            if survey.files != store.files():
                survey = self._survey()
            elif attempt:
                break
            catalog, table, kept = self._write(survey, Catalog.read(store))
        scores = self._scores(table)
        failures = {standing.subject.id for standing in kept if standing.has_failed}
        self._tidy(survey, catalog, () if self._missing(survey, retrying=False) else failures)
        is_settled = is_whole and survey.is_complete and not kept and not catalog.view.conflict()
        of_call = (pair for pair in store.entries() if pair[1].clip in survey.by_id)
        digest = self._digest([standing.stamp for standing in survey.standings])
        if digest and is_settled and not any(starmap(survey.is_stale, of_call)):
            rows = [catalog.rows[each.id] for each in self._call.subjects]
            last_call = last_call_record(store, digest, rows)
            write_inputs_file(store.folder, catalog.listed_locations(), last_call)
        return survey, catalog, scores, len(failures)

    def _write_progress(self) -> int:
        """Gives how many of the call's clips are unfinished."""
        with locked(self._store.folder):
            self._write(survey := self._survey(), Catalog.read(self._store))
        return sum(standing.row is None for standing in survey.standings)

    def _write(self, survey: RunState, catalog: Catalog) -> tuple[Catalog, Table, list[ClipState]]:
        """Gives the run's clips, the call's rows, and the clips whose former results stay."""
        call, options = self._call, self._options()
        view, kept = call.view(survey, options), call.kept(catalog, survey, options)
        catalog = catalog.updated(view, call.former_ids, kept)
        skipped = skipped_below_inputs(self._skipped, self._listed)
        # An older run's `skipped` has whole paths.
        if len(catalog.table) > len(view.table) and "option_sets" in self._record:
            skipped = [*dict.fromkeys([*self._record.get("skipped", ()), *skipped])]
        catalog.write(self._store.folder, options, skipped, self._last_job)
        return catalog, view.table, [survey.standings[place] for place in kept]
