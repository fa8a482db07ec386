"""Chooses the crew for some clips, and keeps count while it works."""

import time
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from ...models.hardware import Choice
from ...pipeline.clip import ClipSpec
from ...pipeline.config import ScoreConfig
from ...pipeline.progress import JobStats, Progress
from ...timing import take_seconds
from ..keys import Revisions
from ..models import ready_models
from ..options import DEFAULT_TIMEOUT, RunOptions
from .dispatch import dispatch
from .job import Batch, BatchResult, Job
from .local import Executor, InlineExecutor, ProcessExecutor
from .sizing import batches, seats, weight

if TYPE_CHECKING:
    from .dask import Cluster

# Less than this is done sooner than a worker starts.
_FEW_CLIPS, _FEW_BYTES = 64, 8 << 20
# It may still be growing, so its batches are cut for this many workers.
_FEWEST_ON_A_CLUSTER = 4


class Scheduler:
    def __init__(self, plan: ScoreConfig, spread: RunOptions, progress: Progress) -> None:
        self._plan, self._spread, self._progress = plan, spread, progress
        self._cluster: Cluster | None = None
        self._seconds: Counter[str] = Counter()
        self.clips_done = self._workers = 0
        self._start = time.monotonic()
        take_seconds()  # those of earlier calls

    def _connected(self) -> "Cluster | None":
        if self._spread.scheduler and not self._cluster:
            from .dask import Cluster

            self._cluster = Cluster(self._spread.scheduler, self._progress)
        return self._cluster

    def ready_models(self, heavy: Sequence[ClipSpec]) -> Revisions:
        detects = any(each.needs_detector for each in heavy)
        if cluster := self._connected():
            return cluster.ready_models(self._plan, detects=detects)
        self._plan.choice.cards()
        return ready_models(self._plan, detects, self._progress.note)

    def job(self, revisions: Revisions, *, is_heavy: bool) -> Job:
        """Work that decodes no video needs no GPU."""
        plan = self._plan if is_heavy else replace(self._plan, choice=Choice.of())
        timeout = self._spread.timeout or DEFAULT_TIMEOUT
        return Job(plan=plan, out=self._spread.out, revisions=revisions, timeout=timeout)

    def _crew(self, job: Job, heavy: int, sizes: list[int]) -> Executor:
        asked = self._spread.workers
        if cluster := self._connected():
            self._workers = cluster.workers
            return cluster.crew(job)
        is_little = not heavy and len(sizes) <= _FEW_CLIPS and sum(sizes) <= _FEW_BYTES
        if asked == 0 or (is_little and asked is None and not self._spread.timeout):
            self._workers = 1
            return InlineExecutor(job, self._progress)
        chosen = seats(job.plan, asked, heavy, sum(map(weight, sizes)))
        self._workers = len(chosen)
        return ProcessExecutor(job, chosen, self._progress)

    def work(
        self,
        job: Job,
        heavy: Sequence[ClipSpec],
        light: Sequence[tuple[ClipSpec, int]],
        *,
        networks_work: bool = False,
    ) -> Generator[tuple[Batch, BatchResult]]:
        """`heavy` are the videos to decode, and `light` the other clips, with their bytes."""
        done, total = 0, len(heavy) + len(light)
        with closing(self._crew(job, len(heavy), [size for _, size in light])) as crew:
            self._progress.clips(done, total)
            fewest = _FEWEST_ON_A_CLUSTER if self._cluster else 1
            dealt = batches(heavy, light, max(self._workers, fewest), on_gpu=job.plan.choice.on_gpu)
            for batch, outcome in dispatch(dealt, crew, networks_work=networks_work):
                self._seconds.update(outcome.seconds)
                done += len(batch.subjects)
                self.clips_done += len(batch.subjects)
                self._progress.clips(done, total)
                yield batch, outcome

    def effort(self) -> JobStats:
        stages = {name: round(float(own), 3) for name, own in self._seconds.most_common()}
        seconds = round(time.monotonic() - self._start, 3)
        return JobStats(self.clips_done, self._workers, seconds, stages)

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
