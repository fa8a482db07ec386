"""Finds the videos of the clips that are shown, and cuts pictures from those that are unchanged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import PedraError, input_errors, needs_extra
from ...kernels import get_num_threads
from ...pipeline.clip import ClipSpec
from ...pipeline.sidecars import Sidecars
from ...runs.fingerprint import content_of
from ...runs.reader import RunReader
from ...runs.redact import without_folders
from ..page.picture import Picture
from .events import Loss, Moment, moments_of

_MOST_THREADS = 8


class Wanted(NamedTuple):
    run: RunReader
    row: int
    losses: list[Loss]


class Footage(NamedTuple):
    note: str = ""
    whole: Picture | None = None
    close_ups: Sequence[list[tuple[Moment, Picture]]] = ()  # of each loss


class _Job(NamedTuple):
    subject: ClipSpec
    content: str | None  # None where it cannot be worked out again
    moments: list[list[Moment]]


def _with_tracks(run: RunReader, videos: dict[int, ClipSpec]) -> dict[int, ClipSpec]:
    """A clip's digest also covers its file in --tracks. Leaves out those whose file is gone."""
    by_place: dict[tuple[bool, Path | None], dict[int, ClipSpec]] = defaultdict(dict)
    for row, video in videos.items():
        by_place[run.saved_tracks(row)][row] = video
    found = by_place.pop((False, None), {})
    for (_, place), group in by_place.items():
        with suppress(PedraError, OSError):
            paired = zip(group, Sidecars(tracks=place).paired_with([*group.values()]), strict=True)
            found |= {row: video for row, video in paired if isinstance(video.tracks, Path)}
    return found


def _jobs(run: RunReader, wanted: dict[int, list[Loss]]) -> Iterator[tuple[int, _Job | Footage]]:
    sources = {row: run.source(row) for row in wanted}
    videos = {row: ClipSpec.of(path) for row, path in sources.items() if path}
    checkable = _with_tracks(run, {row: own for row, own in videos.items() if own.is_footage})
    for row, losses in wanted.items():
        video, tracks = run.rows("videos", row), run.rows("tracks", row)
        if video is None or not run.column("source")[row]:
            yield row, Footage()
        elif row not in videos:
            yield (
                row,
                Footage("No pictures: the video is no longer where the run can find it."),
            )
        else:
            moments = [moments_of(loss, video, tracks) for loss in losses if tracks]
            content = run.column("content")[row].partition("/")[0] if row in checkable else None
            yield row, _Job(checkable.get(row, videos[row]), content, moments)


def _cut(job: _Job | Footage) -> Footage:
    if isinstance(job, Footage):
        return job
    if job.content and content_of(job.subject).partition("/")[0] != job.content:
        what = "the video or its file in --tracks" if job.subject.tracks else "the video"
        return Footage(f"No pictures: {what} has changed since it was scored.")
    try:
        with needs_extra("video"), input_errors():
            from .stills import stills_of

            whole, pictures = stills_of(job.subject.path, job.moments)
    except PedraError as error:
        return Footage(f"No pictures: {without_folders(str(error), [job.subject.source])}")
    doubt = "Its file in --tracks is gone, so whether the video has changed cannot be checked."
    close_ups = [[*zip(*own, strict=True)] for own in zip(job.moments, pictures, strict=True)]
    return Footage("" if job.content else doubt, whole, close_ups)


def footage_of(wanted: Sequence[Wanted]) -> dict[tuple[RunReader, int], Footage]:
    by_run: dict[RunReader, dict[int, list[Loss]]] = defaultdict(dict)
    for run, row, losses in wanted:
        by_run[run][row] = losses
    # A run's tables are read on this thread only.
    jobs = {(run, row): job for run, own in by_run.items() for row, job in _jobs(run, own)}
    with ThreadPoolExecutor(min(get_num_threads(), _MOST_THREADS)) as pool:
        return dict(zip(jobs, pool.map(_cut, jobs.values()), strict=True))
