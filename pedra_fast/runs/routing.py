"""Scores a call's clips here, on workers, or into a run folder."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from ..pipeline import ClipScore, Progress, Scores
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..pipeline.inputs import Input, Listing, list_clips
from ..pipeline.planned import PlannedReader
from ..pipeline.score import score_subjects
from .options import RunOptions

# From here on, the command starts workers even where it stores nothing.
_MANY_VIDEOS, _MANY_CLIPS = 8, 1000


def score_inputs(
    items: list[Input],
    plan: ScoreConfig,
    spread: RunOptions,
    progress: Progress,
    *,
    may_spread: bool = False,
) -> Scores:
    """`may_spread` lets a large call take the whole machine unasked."""
    if not (spread.out or spread.scheduler):
        plan.choice.cards()  # a missing GPU is refused at once, unless it may not be needed here
    listing = list_clips(items, plan)
    plan = plan.for_clips(listing.subjects)
    scores = score_listed(listing, plan, spread, progress, may_spread=may_spread, names_clips=True)
    return replace(scores, protocol=plan.protocol_record())


def score_listed(
    listing: Listing,
    plan: ScoreConfig,
    spread: RunOptions,
    progress: Progress,
    *,
    may_spread: bool,
    names_clips: bool = False,
) -> Scores:
    """Unless the run `names_clips`, their ids are final, and they replace all that it holds."""
    own = [each for place, each in enumerate(listing.subjects) if spread.owns(place)]
    others = tuple(s.id for place, s in enumerate(listing.subjects) if not spread.owns(place))
    is_large = len(own) >= _MANY_CLIPS or sum(each.is_footage for each in own) >= _MANY_VIDEOS
    is_asked = spread.workers or spread.scheduler or spread.timeout
    if not (spread.out or is_asked or (may_spread and is_large and spread.workers is None)):
        return Scores(clips=_here(own, plan, progress), skipped=listing.skipped, unfinished=others)

    # These bring in pyarrow's Parquet.
    from .executors.scheduler import Scheduler
    from .resume import RunWriter
    from .store.store import disk_errors
    from .unstored import score_unstored

    with closing(Scheduler(plan, spread, progress)) as workforce:
        if spread.out:
            with disk_errors(spread.out):
                run = RunWriter(
                    spread.out, listing, plan, spread, progress, names_clips=names_clips
                )
                scores: Scores = run.finish(workforce)
        else:
            clips = score_unstored(own, workforce)
            scores = Scores(clips=clips, skipped=listing.skipped, unfinished=others)
        if workforce.clips_done:
            progress.spent(workforce.effort())
    return scores


def _here(
    subjects: Sequence[ClipSpec], plan: ScoreConfig, progress: Progress
) -> tuple[ClipScore, ...]:
    reader = PlannedReader(plan, progress)
    if any(each.needs_detector for each in subjects) and not subjects[0].is_footage:
        reader.detector()  # a missing one fails before the first clip
    return score_subjects(subjects, reader, plan.settings, progress)
