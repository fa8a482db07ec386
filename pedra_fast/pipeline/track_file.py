"""`pedra track`."""

from collections.abc import Sequence
from pathlib import Path

from ..data import Detections, Tracks
from ..errors import InputError, UsageError
from ..io.discovery import is_footage
from ..io.scene import write_scene
from ..settings import Settings
from ..tracking.classes import track_classes
from .reader import Reader
from .reading import Reading
from .single import blaming, one_clip, writing
from .subject import Subject


def track_file(
    path: Path, out: Path, settings: Settings, reader: Reader, classes: Sequence[str] | None
) -> tuple[Tracks, Reading]:
    """A video or MOT detections in, MOT tracks out."""
    from ..io.mot import write_mot  # pyarrow is slow to import

    source = one_clip(path, out)
    if out.exists() and is_footage(out):
        raise UsageError(f"{out}: is a video; choose another --out")
    with blaming(source):
        reading = reader.read(source)
        if not isinstance(reading.rows, Detections):
            raise InputError(
                "has identities already; give a video, or MOT detections with the id -1"
            )
        if classes is None:
            tracks = reading.people(settings)
        elif is_footage(source):
            tracks = track_classes(reading.rows, classes, settings.tracker, reading.cues)
        else:
            raise UsageError("--classes needs a video, since MOT detections name no class")
        people = reader.confirmed(tracks._people(), Subject.of(source), reading, {})
        tracks = tracks._where(~tracks._is_person())._joined(people)
    with writing(out):
        write_scene(out, tracks, reading.cues.scene)
        write_mot(out, tracks)
    return tracks, reading
