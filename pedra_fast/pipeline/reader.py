"""Takes one input as far as tracks or trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..data import Tracks
from ..data.columns import TIME_SLACK
from ..data.rows import PERSON
from ..errors import UnmeasurableError
from ..io.options import ReadOptions
from ..io.scene import read_scene
from ..io.tensors import Reel, TensorClip
from ..io.video import Frame, Video
from ..models.detectors.closeups import Closeups
from ..models.hardware import Hardware
from ..settings import Settings
from ..timing import timed
from ..tracking import Cues
from .clip import ClipSpec
from .prefetch import Decoders
from .progress import Progress
from .reading import Reading, Rows
from .rewind import closeup_frames

if TYPE_CHECKING:
    from ..models.detectors.detector import Detector


def require_duration(seconds: float, frames: int, settings: Settings) -> None:
    needed = settings.metrics.min_duration
    if seconds < needed - TIME_SLACK:
        length = "one frame" if frames == 1 else f"{frames} frames in {seconds:.3g} s"
        raise UnmeasurableError(
            f"has only {length}, and a track must span {needed:g} s; "
            "use a longer clip, or check --fps",
            code="too_short",
        )


class Reader:
    """Loads each network when the first sound video needs it, and keeps it."""

    def __init__(
        self,
        settings: Settings,
        options: ReadOptions,
        hardware: Hardware,
        progress: Progress,
        classes: Sequence[str] = (PERSON,),
    ) -> None:
        self._classes = classes
        self._settings, self._options, self._progress = settings, options, progress
        self.hardware = hardware
        self._detector: Detector | None = None
        self._decoders: Decoders | None = None

    def detector(self) -> "Detector":
        if self._detector is None:
            with timed("loading"):
                from ..models.detectors.detector import Detector

                settings = self._settings.detector
                self._detector = Detector.load(settings, self._progress.note, self.hardware)
        return self._detector

    @contextmanager
    def expecting(self, subjects: Iterable[ClipSpec]) -> Iterator[None]:
        """With a GPU, videos are decoded ahead of their turn. Otherwise the cores are busy."""
        if self.hardware.gpu:
            videos = [subject for subject in subjects if subject.is_footage]
            self._decoders = Decoders(partial(self.open_video, v.path, v.fps) for v in videos)
        try:
            yield
        finally:
            if self._decoders:
                self._decoders.close()
            self._decoders = None

    def read(self, source: Path | Rows | TensorClip) -> Reading:
        subject = ClipSpec.of(source)
        return self._read_opened(subject, *self._open(subject))

    def _read_opened(
        self, subject: ClipSpec, video: Video | Reel | None, pictures: Iterable[Frame]
    ) -> Reading:
        if video is not None:
            require_duration(video.duration, len(video), self._settings)
            return self.watch(video, pictures)
        if isinstance(subject.data, Rows):
            return Reading(subject.data)
        return self._from_table(subject.path, subject.fps)

    def _from_table(self, path: Path, fps: float | None) -> Reading:
        from ..io.formats import read_rows  # a video needs no table parser

        rows, notices = read_rows(path, replace(self._options, fps=fps) if fps else self._options)
        scene = read_scene(path, rows) if isinstance(rows, Tracks) else None
        return Reading(rows, notices, cues=Cues(scene=scene))

    def _open(self, subject: ClipSpec) -> tuple[Video | Reel | None, Iterable[Frame]]:
        if not (subject.is_footage or isinstance(subject.data, TensorClip)):
            return None, ()
        if self._decoders and subject.is_footage:
            return self._decoders.take()
        video = self._video_of(subject)
        return video, video

    def _video_of(self, subject: ClipSpec) -> Video | Reel:
        if isinstance(subject.data, TensorClip):
            gpu, rate = self.hardware.gpu, self._settings.video.analysis_rate
            return subject.data.read(rate, gpu.device.id if gpu else None)
        return self.open_video(subject.path, subject.fps)

    def confirmed(
        self, people: Tracks, subject: ClipSpec, reading: Reading, closeups: Closeups
    ) -> Tracks:
        """The tracks of `reading`, once their events have been checked in the pixels."""
        if not (reading.is_detected and self._settings.tracker.confirm_events):
            return people
        from .track import confirm_events

        video = cache(partial(self._video_of, subject))
        people = confirm_events(people, reading, video, self.detector, self._settings, closeups)
        reading.pictures.clear()
        return people

    def open_video(self, path: Path, fps: float | None = None) -> Video:
        return Video(path, fps=fps or self._options.fps, rate=self._settings.video.analysis_rate)

    def watch(self, video: Video | Reel, pictures: Iterable[Frame]) -> Reading:
        from .detect import detect_video

        confirms = self._settings.tracker.confirm_events
        keep = video.frames.number[closeup_frames(video.frames)].tolist() if confirms else []
        work = self._classes, self.detector(), self._progress
        reading = detect_video(pictures, len(video), *work, keep=set(keep))
        notices = [*video.notices, *reading.notices]
        return replace(reading, notices=notices, span=(video.duration, len(video)))
