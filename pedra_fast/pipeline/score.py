"""Takes clips to their scores, in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from ..data import Detections
from ..metrics import measure_trajectories
from ..settings import Settings
from ..timing import timed
from .clip import ClipSpec
from .measure import ClipRecord
from .planned import PlannedReader
from .progress import Progress
from .reading import Reading, Stages
from .results import ClipScore

# Clips wait for the metrics until they have this many rows together, which bounds the memory.
_ROWS_PER_BATCH = 1 << 20


@timed("metrics")
def _measure(waiting: list[ClipRecord], settings: Settings) -> None:
    placed = [clip for clip in waiting if clip.error is None]
    trajectories = [clip.trajectories for clip in placed if clip.trajectories is not None]
    measured = measure_trajectories(trajectories, settings.metrics)
    for clip, totals in zip(placed, measured, strict=True):
        clip.add_motion(totals, settings.metrics)
    waiting.clear()


@timed("tracking")
def _track_video(
    subject: ClipSpec, reading: Reading, stages: Stages, reader: PlannedReader, settings: Settings
) -> None:
    """Confirming events runs the network, so it stays on the thread that detects."""
    if isinstance(reading.rows, Detections) and reading.is_detected:
        stages.tracks = stages.known_tracks(reading.rows)
        if stages.tracks is None:
            people = reading.people(settings)
            stages.tracks = reader.confirmed(people, subject, reading, stages.closeups)


def score_subjects(
    subjects: Sequence[ClipSpec],
    reader: PlannedReader,
    settings: Settings,
    progress: Progress,
    kept: Sequence[Stages] = (),
) -> tuple[ClipScore, ...]:
    """`kept` has what is known of each clip already, and gets what is made of it."""

    def prepare(clip: ClipRecord, subject: ClipSpec, reading: Reading, stages: Stages) -> None:
        with clip.keeping_errors():
            clip.prepare(reading, subject.camera, settings, stages)

    clips = [ClipRecord(id=each.id, source=each.source, labels=each.labels) for each in subjects]
    unread = (each for place, each in enumerate(subjects) if not (kept and kept[place].reading))
    waiting: list[ClipRecord] = []
    waiting_rows = 0
    # A GPU goes on to the next video while this one's people are placed.
    with reader.expecting(unread), _Helper() as helper:
        for done, (clip, subject) in enumerate(zip(clips, subjects, strict=True)):
            progress.clips(done, len(clips))
            stages = kept[done] if kept else Stages()
            with clip.keeping_errors(), timed("reading"):
                reading = reader.read_subject(subject, stages)
                _track_video(subject, reading, stages, reader, settings)
            if clip.error:
                continue
            # The depth method runs networks too, and those all stay on this thread.
            if reading.runtime and reading.runtime.gpu and not reading.place_by_depth:
                helper.start(partial(prepare, clip, subject, reading, stages))
            else:
                prepare(clip, subject, reading, stages)
            waiting.append(clip)
            waiting_rows += len(reading.rows)
            if waiting_rows >= _ROWS_PER_BATCH:
                helper.finish()
                _measure(waiting, settings)
                waiting_rows = 0
        helper.finish()
    _measure(waiting, settings)
    progress.clips(len(clips), len(clips))
    return tuple(clip.result() for clip in clips)


class _Helper(ThreadPoolExecutor):
    """Does one job at a time beside the caller."""

    _job: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        self.finish()
        self._job = self.submit(job)

    def finish(self) -> None:
        if self._job:
            self._job.result()
