"""Takes one input as far as tracks or trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.columns import TIME_SLACK
from ..data.rows import PERSON
from ..errors import InputError, UnmeasurableError, first_line
from ..io.discovery import is_footage
from ..io.options import ReadOptions
from ..io.tensors import Reel, TensorClip
from ..io.video import Picture, Video
from ..models.hardware import Hardware
from ..settings import Settings
from .decoding import Decoders
from .progress import Progress
from .reading import Reading, Rows

if TYPE_CHECKING:
    from ..models.detector import Detector

Source = Path | Rows | TensorClip


@contextmanager
def clip_errors() -> Iterator[None]:
    """Makes the system's errors about one clip into ours."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"cannot be read ({cause}); check the file", code="unreadable") from error
    except MemoryError as error:
        raise InputError("does not fit in memory; split it", code="too_large") from error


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
    """Loads the detector when the first sound video needs it, and keeps it."""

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
        if isinstance(source, Rows):
            return Reading(source)
        if isinstance(source, TensorClip):
            gpu = self.hardware.gpu
            reel = source.read(self._settings.video.analysis_rate, gpu.device.id if gpu else None)
            return self._watch(reel, reel.pictures)
        if self._decoders and (decoding := self._decoders.take()):
            return self._watch(*decoding)
        if not is_footage(source):
            from ..io.formats import read_rows  # pandas is slow to import

            return Reading(*read_rows(source, self._options))
        video = self.open_video(source)
        return self._watch(video, video)

    def open_video(self, path: Path) -> Video:
        return Video(path, fps=self._options.fps, rate=self._settings.video.analysis_rate)

    def _watch(self, video: Video | Reel, pictures: Iterable[Picture]) -> Reading:
        require_duration(video.duration, len(video), self._settings)
        from .watching import watch

        detector, settings = self.detector(), self._settings.video
        work = pictures, len(video), self._classes
        detections, cues, notices = watch(*work, detector, settings, self._progress)
        return Reading(detections, [*video.notices, *notices], detector.runtime.record, cues)
