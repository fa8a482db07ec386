"""Takes one input as far as tracks or trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..data import Tracks, Trajectories
from ..data.columns import TIME_SLACK
from ..data.rows import PERSON
from ..errors import UnmeasurableError
from ..io.discovery import is_footage
from ..io.footage import damaged
from ..io.options import ReadOptions
from ..io.reconstruction import read_reconstruction
from ..io.scene import read_scene
from ..io.tensors import Reel, TensorClip
from ..io.video import Picture, Video
from ..models.hardware import Hardware
from ..settings import Settings
from ..tracking import Cues
from .blame import naming
from .by_depth import with_depth
from .companions import Companions
from .decoding import Decoders
from .depth_sources import Networks
from .plan import Plan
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
        plan: Plan | None = None,
    ) -> None:
        """Without a `plan` it reads for tracking alone."""
        self._classes, self._plan = classes, plan
        self._companions = plan.companions if plan else Companions()
        self._networks = Networks(settings.depth, hardware, progress)
        self._settings, self._options, self._progress = settings, options, progress
        self.hardware = hardware
        self._detector: Detector | None = None
        self._decoders: Decoders | None = None

    @classmethod
    def following(cls, plan: Plan, progress: Progress) -> Self:
        return cls(plan.settings, plan.options, plan.hardware, progress, plan=plan)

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
        path = source if isinstance(source, Path) else None
        video, pictures = self._open(source)
        if video is not None:
            require_duration(video.duration, len(video), self._settings)
            saved = path and self._companions.tracks_of(path)
            if file := self._companions.reconstruction_of(path):
                with naming(file):
                    read_reconstruction(file)  # a bad one fails before the detector's long run
            reading = (
                self._beside(saved, video, pictures) if saved else self._watch(video, pictures)
            )
        elif isinstance(source, Rows):
            reading = Reading(source)
        else:
            assert path
            reading = self._from_table(path)
        by_depth = self._settings.geometry.method == "depth"
        if not (self._plan and by_depth) or isinstance(reading.rows, Trajectories):
            return reading
        work = reading, video, self._companions.reconstruction_of(path), self._networks
        return with_depth(*work, self._settings, names_depth_model=self._plan.names_depth_model)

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

    def _beside(self, saved: Path, video: Video | Reel, pictures: Iterable[Picture]) -> Reading:
        """The boxes come from a file, and the video still shows how its camera moves."""
        from ..io.paired_tracks import read_paired
        from .watching import watch_beside

        assert isinstance(video, Video)
        pictures = iter(pictures)
        first = next(pictures)
        with naming(saved):
            size = first.image.shape[1], first.image.shape[0]
            rows, notices = read_paired(saved, video, size, self._options)
        shown = _one_for_each(rows.frames.number.tolist(), chain([first], pictures))
        cues = watch_beside(shown, rows, self._progress)
        return Reading(rows, [*video.notices, *notices], cues=cues)


def _one_for_each(numbers: list[int], pictures: Iterator[Picture]) -> Iterator[Picture]:
    for number in numbers:
        picture = next((picture for picture in pictures if picture.number >= number), None)
        if picture is None or picture.number != number:
            raise damaged(f"frame {number} does not come out")
        yield picture
