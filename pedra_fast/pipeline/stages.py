"""Takes one input as far as tracks or trajectories."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..data import Detections, Notice, Tracks, Trajectories
from ..data.columns import TIME_SLACK
from ..errors import InputError, PedraError, UnmeasurableError, UsageError, first_line
from ..io.discovery import find_clips, is_footage
from ..io.options import ReadOptions
from ..io.video import Video
from ..settings import Settings
from ..tracking import track
from .progress import Progress

if TYPE_CHECKING:
    from ..models.detector import Detector

Rows = Detections | Tracks | Trajectories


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

    def __init__(self, settings: Settings, options: ReadOptions, progress: Progress) -> None:
        self._settings, self._options, self._progress = settings, options, progress
        self._detector: Detector | None = None

    def read(self, path: Path) -> tuple[Rows, list[Notice]]:
        if not is_footage(path):
            from ..io.formats import read_rows  # pandas is slow to import

            return read_rows(path, self._options)

        video = Video(path, fps=self._options.fps, rate=self._settings.video.analysis_rate)
        require_duration(video.duration, len(video), self._settings)
        from ..models.detector import Detector
        from .watching import watch

        if self._detector is None:
            self._detector = Detector.load(self._settings.detector, self._progress.note)
        return watch(video, self._detector, self._settings.video, self._progress)


def track_file(
    path: Path, out: Path, settings: Settings, options: ReadOptions, progress: Progress
) -> tuple[Tracks, list[Notice]]:
    """A video or MOT detections in, MOT tracks out."""
    from ..io.mot import write_mot

    clips = list(find_clips([path]).clips.values())
    if len(clips) > 1:
        raise UsageError(f"{path}: holds {len(clips)} clips; name one of them")
    if out.is_dir() or not out.parent.is_dir():
        raise UsageError(f"{out}: --out must name a file in a folder that exists")
    if out.exists() and (not out.is_file() or out.samefile(clips[0]) or is_footage(out)):
        raise UsageError(f"{out}: is the input, a video or a device; choose another --out")

    try:
        with clip_errors():
            rows, notices = Reader(settings, options, progress).read(clips[0])
            if not isinstance(rows, Detections):
                raise InputError(
                    "has identities already; give a video, or MOT detections with the id -1"
                )
            tracks = track(rows, settings.tracker)
    except (InputError, UnmeasurableError) as error:
        raise InputError(f"{clips[0]}: {error}", code=error.code) from error
    try:
        write_mot(out, tracks)
    except OSError as error:
        raise PedraError(
            f"{out}: cannot be written ({error.strerror}); choose another --out"
        ) from error
    return tracks, notices
