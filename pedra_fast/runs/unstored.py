"""Workers without a run folder."""

from collections.abc import Sequence
from contextlib import closing

from ..pipeline import ClipScore
from ..pipeline.clip import ClipSpec
from .executors.scheduler import Scheduler
from .fingerprint import stamp_of
from .runner import failure_of


def score_unstored(subjects: Sequence[ClipSpec], workforce: Scheduler) -> tuple[ClipScore, ...]:
    heavy = [each for each in subjects if each.is_footage]
    light = [(each, stamp_of(each).bytes) for each in subjects if not each.is_footage]
    job = workforce.job(workforce.ready_models(heavy) if heavy else {}, is_heavy=bool(heavy))
    scores: dict[str, ClipScore] = {}
    with closing(workforce.work(job, heavy, light)) as work:
        for batch, outcome in work:
            own = (
                [failure_of(batch.subjects[0], outcome.mishap)]
                if outcome.mishap
                else outcome.scores
            )
            scores |= {score.id: score for score in own}
    return tuple(scores[each.id] for each in subjects)
