"""Scores a job's batches, in whichever process it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import ModelError
from ..pipeline.clip import ClipSpec
from ..pipeline.models import Models, Revisions, local_revision
from ..pipeline.progress import Progress
from ..pipeline.results import ClipScore
from ..pipeline.score import score_batch
from .executors.job import Batch, Job, Runner


@dataclass(frozen=True, kw_only=True)
class ScoreJob(Job):
    out: Path | None  # without a run folder, the scores come back from the workers
    revisions: Revisions

    def runner(self, progress: Progress) -> Runner:
        return BatchRunner(self, progress)


class BatchRunner(Runner):
    def __init__(self, job: ScoreJob, progress: Progress) -> None:
        self._job, self._models = job, Models(job.config, progress)
        self._cache = None
        if job.out:
            from .cache import RunCache  # Parquet is slow to import

            self._cache = RunCache.for_worker(job.out, job.config, job.revisions)

    @cached_property
    def _local_revisions(self) -> Revisions:
        return {name: local_revision(self._job.config, name) for name in self._job.revisions}

    def warm_up(self, batch: Batch) -> None:
        if not batch.is_heavy:
            return
        for name, revision in self._job.revisions.items():
            if (local := self._local_revisions[name]) not in (None, revision):
                raise ModelError(
                    f"{name}: one worker has the revision {local}, and another {revision}; "
                    "give all the same cache, from `pedra fetch`"
                )
        # Without the model, stored detections can still be tracked anew, until an event is new.
        has_model = self._local_revisions.get(self._job.config.settings.detector.model)
        if has_model and any(clip.needs_detector for clip in batch.items):
            _ = self._models.detector

    def compute(self, items: list[ClipSpec]) -> Sequence[ClipScore]:
        if self._cache is None:
            return score_batch(items, self._models)
        with self._cache.around(items, self._models) as (caches, scores):
            scores += score_batch(items, self._models, caches)
        return ()
