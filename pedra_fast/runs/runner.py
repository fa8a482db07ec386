"""Does a job's batches, in whichever process it is, and stores what they give."""

import json
from collections import defaultdict
from collections.abc import Sequence

from .. import __version__
from ..errors import ModelError, PedraError, UsageError
from ..models.readiness import revision_at_hand
from ..pipeline.clip import ClipSpec
from ..pipeline.measure import ClipRecord
from ..pipeline.planned import PlannedReader
from ..pipeline.progress import Progress
from ..pipeline.results import ClipScore
from ..pipeline.score import score_subjects
from ..timing import take_seconds, timed
from .cache import StoredStages, score_piece, stage_pieces
from .executors.job import Batch, BatchResult, Job
from .fingerprint import content_of, stamp_of, stamp_to_store
from .keys import KeyBuilder, Keys
from .redact import model_name, paths_of, warnings_without_folders, without_folders
from .store.parquet import CacheKey
from .store.schema import RUN_FILE, TABLES
from .store.store import Columns, Store, disk_errors


class BatchRunner:
    def __init__(self, job: Job, progress: Progress) -> None:
        if job.version != __version__:
            raise UsageError(
                f"a worker has pedra_fast {__version__}, and this is {job.version}; "
                "install the same on all"
            )
        self._job, self._progress = job, progress
        self._reader = PlannedReader(job.plan, progress)
        self._recipe, self._has_models = KeyBuilder(job.plan, job.revisions), False
        self._store = Store(job.out) if job.out else None
        if self._store:
            if not (self._store.folder / RUN_FILE).exists():
                raise UsageError(
                    f"{job.out}: a worker cannot see it; put the run and its inputs on a file "
                    "system that all workers share"
                )
            with disk_errors(self._store.folder):
                self._store.refresh()

    def warm_up(self, batch: Batch) -> None:
        """What goes wrong here is no clip's fault."""
        if not batch.is_heavy:
            return
        # Without the model, stored detections can still be tracked anew, until an event is new.
        has_model = revision_at_hand(self._job.plan.settings.detector.model) is not None
        if has_model and any(each.needs_detector for each in batch.subjects):
            self._reader.detector()
        for name, revision in {} if self._has_models else self._job.revisions.items():
            if (own := revision_at_hand(name)) not in (None, revision):
                raise ModelError(
                    f"{name}: one worker has the revision {own}, and another {revision}; "
                    "give all the same cache, from `pedra fetch`"
                )
        self._has_models = True

    def do(self, batch: Batch) -> BatchResult:
        try:
            if self._store is None:
                return BatchResult(self._scores(batch.subjects), take_seconds())
            with disk_errors(self._store.folder):
                self._score_and_store(batch.subjects, self._store)
        except ModelError as error:
            return BatchResult(mishap=error.with_traceback(None))
        return BatchResult(seconds=take_seconds())

    def _scores(
        self, subjects: Sequence[ClipSpec], kept: Sequence[StoredStages] = ()
    ) -> tuple[ClipScore, ...]:
        return score_subjects(subjects, self._reader, self._job.plan.settings, self._progress, kept)

    @timed("storing")
    def _score_and_store(self, subjects: list[ClipSpec], store: Store) -> None:
        stamps, contents = [*map(stamp_of, subjects)], [*map(content_of, subjects)]
        all_keys = [*map(self._recipe.keys, subjects, contents)]
        kept = [StoredStages(store, s.id, keys) for s, keys in zip(subjects, all_keys, strict=True)]
        scores: Sequence[ClipScore | None]
        try:
            with timed("other"):
                scores, mishap = self._scores(subjects, kept), None
        except ModelError as error:
            # The stages that were finished are stored all the same, since networks made some.
            scores, mishap = [None] * len(subjects), error.with_traceback(None)

        pieces: dict[str, dict[CacheKey, Columns]] = defaultdict(dict)
        for subject, stamp, content, keys, stages, score in zip(
            subjects, stamps, contents, all_keys, kept, scores, strict=True
        ):
            if stamp_of(subject).text != stamp.text:
                continue  # it changed while it was read
            if score:
                keys = _keys_of(score, keys, self._job, subject, is_read=bool(stages.reading))
            made_by = stages.made_by or _made_by(self._job, subject)
            makers = dict(stage_pieces(stages, score, made_by))
            for table, make in makers.items():
                entry = CacheKey(subject.id, getattr(keys, TABLES[table].stage))
                if not store.holds(table, entry) or (
                    table == "closeups" and stages.has_new_closeups
                ):
                    pieces[table][entry] = _redacted(make(), subject, self._job)
            if score:
                piece = _redacted(score_piece(score), subject, self._job)
                pieces["scores"][CacheKey(subject.id, keys.score)] = piece | {
                    "made_by": made_by,
                    # Close-ups are a cache, on which no stored result rests.
                    "tables": " ".join(table for table in makers if table != "closeups"),
                    "content": content,
                    "stamp": stamp_to_store(stamp, content),
                }
        for table in TABLES:
            store.add(table, pieces[table])
        if mishap:
            store.refresh()  # the batch's clips may come back one by one
            raise mishap


def _redacted(piece: Columns, subject: ClipSpec, job: Job) -> Columns:
    for name, redact in (("reason", without_folders), ("warnings", warnings_without_folders)):
        if piece.get(name):
            piece[name] = redact(piece[name], paths_of(subject, job.plan))
    return piece


def _made_by(job: Job, subject: ClipSpec) -> str:
    name, made_by = job.plan.settings.detector.model, {"pedra_fast": __version__}
    if subject.needs_detector:
        made_by |= {"detector": model_name(name), "revision": job.revisions.get(name) or ""}
    return json.dumps(made_by)


def _keys_of(score: ClipScore, keys: Keys, job: Job, subject: ClipSpec, *, is_read: bool) -> Keys:
    """A start frame and the depth method's inputs are checked first, so with those a failure need
    not be the video's."""
    has_other_inputs = subject.start_frame or job.plan.places_by_depth(subject)
    is_unwatched = subject.is_footage and not is_read and not has_other_inputs
    if score.status == "failed":
        return keys.of_failed_video() if is_unwatched else keys.of_failure()
    if is_unwatched and score.reason_code == "too_short":
        return keys.of_short_video(job.plan.settings.metrics.min_duration)
    return keys


def failure_of(subject: ClipSpec, error: PedraError) -> ClipScore:
    return ClipRecord(
        id=subject.id, source=subject.source, labels=subject.labels, error=error
    ).result()


def store_failure(store: Store, job: Job, subject: ClipSpec, error: PedraError) -> None:
    """For a clip whose worker could not."""
    stamp, content = stamp_of(subject), content_of(subject)
    piece = _redacted(score_piece(score := failure_of(subject, error)), subject, job)
    piece |= {"made_by": _made_by(job, subject), "tables": "", "content": content}
    piece["stamp"] = stamp_to_store(stamp, content)
    keys = KeyBuilder(job.plan, job.revisions).keys(subject, content)
    store.refresh()
    is_read = store.can_reuse(CacheKey(subject.id, keys.detections), "videos")
    keys = _keys_of(score, keys, job, subject, is_read=is_read)
    store.add("scores", {CacheKey(subject.id, keys.score): piece})
