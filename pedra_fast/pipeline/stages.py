"""Takes one input as far as tracks or trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..data import Tracks
from ..data.columns import TIME_SLACK
from ..data.rows import PERSON
from ..errors import UnmeasurableError
from ..io.discovery import is_footage
from ..io.options import ReadOptions
from ..io.scene import read_scene
from ..io.tensors import Reel, TensorClip
from ..io.video import Picture, Video
from ..models.hardware import Hardware
from ..settings import Settings
from ..tracking import Cues
from .decoding import Decoders
from .progress import Progress
from .reading import Reading, Rows

if TYPE_CHECKING:
    from ..models.detector import Detector

Source = Path | Rows | TensorClip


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
            from ..models.detector import Detector

            settings = self._settings.detector
            self._detector = Detector.load(settings, self._progress.note, self.hardware)
        return self._detector

    @contextmanager
    def expecting(self, sources: Iterable[Source]) -> Iterator[None]:
        """With a GPU, videos are decoded ahead of their turn. Otherwise the cores are busy."""
        if self.hardware.gpu:
            paths = [path for path in sources if isinstance(path, Path)]
            self._decoders = Decoders(paths, self.open_video)
        try:
            yield
        finally:
            if self._decoders:
                self._decoders.close()
            self._decoders = None

    def read(self, source: Source) -> Reading:
        return self._read_opened(source, *self._open(source))

    def _read_opened(
        self, source: Source, video: Video | Reel | None, pictures: Iterable[Picture]
    ) -> Reading:
        if video is not None:
            require_duration(video.duration, len(video), self._settings)
            return self._watch(video, pictures)
        if isinstance(source, Rows):
            return Reading(source)
        assert isinstance(source, Path)
        return self._from_table(source)

    def _from_table(self, path: Path) -> Reading:
        from ..io.formats import read_rows  # pandas is slow to import

        rows, notices = read_rows(path, self._options)
        scene = read_scene(path, rows) if isinstance(rows, Tracks) else None
        return Reading(rows, notices, cues=Cues(scene=scene))

    def _open(self, source: Source) -> tuple[Video | Reel | None, Iterable[Picture]]:
        if isinstance(source, Rows):
            return None, ()
        if isinstance(source, TensorClip):
            gpu = self.hardware.gpu
            reel = source.read(self._settings.video.analysis_rate, gpu.device.id if gpu else None)
            return reel, reel
        if self._decoders and (decoding := self._decoders.take()):
            return decoding
        video = self.open_video(source) if is_footage(source) else None
        return video, video or ()

    def open_video(self, path: Path) -> Video:
        return Video(path, fps=self._options.fps, rate=self._settings.video.analysis_rate)

    def _watch(self, video: Video | Reel, pictures: Iterable[Picture]) -> Reading:
        from .watching import watch

        detector, settings = self.detector(), self._settings.video
        work = pictures, len(video), self._classes
        detections, cues, notices = watch(*work, detector, settings, self._progress)
        return Reading(detections, [*video.notices, *notices], detector.runtime.record, cues)
