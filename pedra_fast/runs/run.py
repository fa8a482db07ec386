"""One job on a run folder: finds what is missing, has it done, and publishes the result."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import starmap
from pathlib import Path

from ..errors import PedraError
from ..models.readiness import revision_at_hand
from ..pipeline.listing import Listing
from ..pipeline.plan import Plan
from ..pipeline.progress import Progress
from .arrow import storable
from .desk import store_failure
from .fingerprint import Stamp, digest, stamp_of
from .keys import Recipe, camera_of, is_costly
from .models import model_names
from .part import Entry
from .record import describe
from .spread import Spread
from .store import Store, claim, write_run_file
from .stored import StoredScores
from .survey import Standing, Survey, entry_of
from .view import View, read_view, view_of, write_view
from .workforce import Workforce

# Work is left over where an input changed meanwhile, or a job with other settings removed it.
_MOST_PASSES = 4
_MOST_PUBLICATIONS = 5
_BATCHES_BETWEEN_MERGES, _SECONDS_BETWEEN_PUBLICATIONS = 32, 300
# A video's stored boxes take about this share of its bytes.
_BOXES_PER_VIDEO = 1 / 16


class Run:
    def __init__(
        self, folder: Path, listing: Listing, plan: Plan, spread: Spread, progress: Progress
    ) -> None:
        self._plan, self._spread, self._progress = plan, spread, progress
        self._subjects = [
            each if each.id.isascii() else each._replace(id=storable(each.id))
            for each in listing.subjects
        ]
        self._skipped, self._store = listing.skipped, Store(folder)
        self._record = claim(folder)
        self._last_job = self._record.get("last_job")
        # A machine without the model can still score what that model has detected.
        recorded = self._record.get("models", {})
        names = model_names(plan, detects=any(each.needs_detector for each in self._subjects))
        self._revisions = {name: revision_at_hand(name) or recorded.get(name) for name in names}
        self._recipe = Recipe(plan, self._revisions)
        self._contents: dict[str, str] = {}
        self._found: set[Entry] = set()  # what the run held when this job began
        self._first_stamps: dict[str, str] = {}

    def finish(self, workforce: Workforce) -> StoredScores:
        if view := read_view(self._store.folder):
            if self._is_current(view):
                self._progress.note(f"All {len(self._subjects):,} clips are stored already")
                return StoredScores.of(self._store.folder, view.table, self._skipped)
            pairs = zip(*(view.table[n].to_pylist() for n in ("stamp", "content")), strict=True)
            self._contents = {stamp: content for stamp, content in pairs if stamp}
            del view, pairs
        survey, retrying = self._survey(), self._spread.retry_failed
        self._found = {entry for _, entry in self._store.entries()}
        self._first_stamps = {own.subject.id: own.stamp.text for own in survey.standings}
        survey = self._with_models(survey, workforce, retrying)
        self._begin(survey, is_done=not self._missing(survey, retrying))
        for _ in range(_MOST_PASSES):
            if missing := self._missing(survey, retrying):
                self._work(missing, workforce, networks_work=self._networks_work(survey))
                self._last_job = workforce.effort()._asdict()
                self._store.tidy()
                survey, retrying = self._survey(), False
            survey, scores = self._publish(survey)
            if not self._missing(survey, retrying):
                break
            survey = self._with_models(survey, workforce, retrying)
        return scores

    def _state(self, stamps: Sequence[Stamp], files: list[tuple[str, int]]) -> str | None:
        if not all(stamp.is_settled for stamp in stamps):
            return None
        clips = (
            f"{each.id} {stamp.text} {each.labels} {each.fps} {digest(camera_of(each))}"
            for each, stamp in zip(self._subjects, stamps, strict=True)
        )
        return digest("\n".join([self._recipe.digest, str(files), str(self._skipped), *clips]))

    def _is_current(self, view: View) -> bool:
        if not view.state or not self._record or self._spread.retry_failed:
            return False
        return view.state == self._state([*map(stamp_of, self._subjects)], self._store.files())

    def _survey(self) -> Survey:
        return Survey(self._store, self._subjects, self._recipe, self._contents)

    def _missing(self, survey: Survey, retrying: bool) -> list[Standing]:
        return [
            own
            for place, own in enumerate(survey.standings)
            if self._spread.owns(place) and (own.row is None or (retrying and own.has_failed))
        ]

    def _is_heavy(self, own: Standing) -> bool:
        """Whether its video has to be decoded."""
        if not own.subject.is_footage or own.keys is None:
            return own.subject.is_footage
        is_placed = self._store.can_reuse(entry_of(own, "geometry"), "geometry")
        is_watched = self._store.can_reuse(entry_of(own, "videos"), "videos", "detections")
        return not is_watched or (is_costly(own.keys.geometry) and not is_placed)

    def _may_confirm(self, standing: Standing) -> bool:
        """Whether it is to be tracked anew, when new events need the video and the detector."""
        confirms = standing.subject.needs_detector and self._plan.settings.tracker.confirm_events
        return confirms and not self._store.can_reuse(entry_of(standing, "tracks"), "tracks")

    def _networks_work(self, survey: Survey) -> bool:
        """Whether the networks of these settings have taken some video all the way."""
        return any(own.subject.is_footage and not self._is_heavy(own) for own in survey.standings)

    def _with_models(self, survey: Survey, workforce: Workforce, retrying: bool) -> Survey:
        """The survey holds for the models that will run, and knows the videos that were renamed."""
        missing = self._missing(survey, retrying)
        if survey.stored_ids - survey.by_id.keys() or self._store.has_spares:
            survey.identify([own for own in missing if own.subject.is_footage])
        if not (heavy := [own.subject for own in missing if self._is_heavy(own)]):
            return survey
        revisions = self._revisions | dict(workforce.ready_models(heavy))
        if revisions == self._revisions:
            return survey
        self._revisions, self._recipe = revisions, Recipe(self._plan, revisions)
        return self._survey()

    def _begin(self, survey: Survey, *, is_done: bool) -> None:
        """From here on the folder shows no score that is out of date, whenever the job is
        killed."""
        self._store.folder.mkdir(parents=True, exist_ok=True)
        self._store.sweep()
        if stored := sum(own.row is not None for own in survey.standings):
            self._progress.note(f"{stored:,} of {len(self._subjects):,} clips are stored already")
        if gone := len(survey.stored_ids - survey.by_id.keys()):
            self._progress.note(f"Clips of the run that are no longer among the inputs: {gone:,}")
        if not is_done:
            self._write(survey)
            self._tidy(survey)

    def _work(self, missing: list[Standing], workforce: Workforce, *, networks_work: bool) -> None:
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
                        self._write(self._survey())
                        published = time.monotonic()
        except BaseException as stop:
            with suppress(OSError, PedraError):
                self._store.sweep()
                left = len(self._write(self._survey()).unfinished)
                if not isinstance(stop, Exception):
                    self._progress.note(
                        f"Stopped, with {left:,} of {len(self._subjects):,} clips unfinished; "
                        "the same command goes on from here"
                    )
            raise

    def _tidy(self, survey: Survey) -> None:
        """Removes no result that another job has made since this one began. A shard removes
        nothing until every clip has its result."""

        def may_go(table: str, entry: Entry) -> bool:
            own = survey.by_id.get(entry.clip)
            has_changed = own is not None and own.stamp.text != self._first_stamps[entry.clip]
            return survey.is_stale(table, entry) and (has_changed or entry in self._found)

        if survey.is_complete or not self._spread.shard:
            self._store.tidy(may_go)
            self._found &= {entry for _, entry in self._store.entries()}

    def _publish(self, survey: Survey) -> tuple[Survey, StoredScores]:
        """Looks again after writing. So of jobs that end together, none leaves an older view."""
        for _ in range(_MOST_PUBLICATIONS):
            self._tidy(survey)
            was_complete = survey.is_complete
            if survey.files != self._store.files():
                survey = self._survey()
            is_clean = survey.is_complete and not any(
                starmap(survey.is_stale, self._store.entries())
            )
            stamps = [own.stamp for own in survey.standings]
            scores = self._write(survey, self._state(stamps, survey.files) if is_clean else None)
            if survey.files == self._store.files() and was_complete == survey.is_complete:
                break
        return survey, scores

    def _write(self, survey: Survey, state: str | None = None) -> StoredScores:
        table = view_of(survey)
        scores = StoredScores.of(self._store.folder, table, self._skipped)
        record = describe(self._plan, self._revisions, scores)
        record["sources_from"] = os.path.relpath(Path.cwd(), self._store.folder.resolve())
        write_run_file(self._store.folder, record | {"last_job": self._last_job})
        write_view(self._store.folder, View(table, state))
        return scores
