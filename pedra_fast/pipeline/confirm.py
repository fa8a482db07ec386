"""The second look at a video, at the places where tracks start and end in mid-shot."""

from collections.abc import Callable

import numpy as np

from ..data import Detections, Tracks
from ..io.tensors import Reel
from ..io.video import Video
from ..kernels.arrays import Host
from ..metrics import lasting_tracks
from ..metrics.events import find_events
from ..models.detectors.closeups import Closeups, CloseupSearch
from ..models.detectors.detector import Detector
from ..settings import Settings
from ..tracking.confirmation import REACH, Confirmer
from ..tracking.occlusion import SUPPOSED, with_supposed_rows
from ..tracking.voting import half_vote_odds
from .reading import Reading
from .rewind import Rewinder, closeup_frames

# A track that goes on may end again, and is then looked at again.
_ROUNDS = 3


def _counted_ends(tracks: Tracks, cuts: Host, settings: Settings) -> list[tuple[int, bool]]:
    """Each as its track's index, and whether it is the track's last frame."""
    lasting = lasting_tracks(tracks, settings.metrics)
    if not len(lasting):
        return []
    assert tracks.size is not None
    events, ids = find_events(lasting, tracks.size, settings.metrics, cuts), np.unique(tracks.id)
    return [
        (track, ends is events.ends)
        for ends in (events.starts, events.ends)
        for track in ids.searchsorted(ends.id[ends.counted]).tolist()
    ]


def confirm_events(
    tracks: Tracks,
    reading: Reading,
    open_video: Callable[[], Video | Reel],
    detector: Callable[[], Detector],
    settings: Settings,
    closeups: Closeups,
) -> Tracks:
    """`tracks` are the people of `reading`. `closeups` has what earlier calls searched in this
    video, and gains what this one does."""
    assert isinstance(reading.rows, Detections) and tracks.size is not None
    frames, cues = tracks.frames, reading.cues
    usable = closeup_frames(frames)
    pictures = Rewinder(open_video, frames.number[usable], 2 * REACH, reading.pictures)
    search = CloseupSearch(detector, pictures, tracks.size, closeups)
    half_vote = half_vote_odds(reading.rows._people(), settings.tracker)

    tracks = tracks._where(tracks.flags & SUPPOSED != SUPPOSED)
    for _ in range(_ROUNDS):
        if not (events := _counted_ends(tracks, cues.cuts, settings)):
            break
        tracks = Confirmer(
            tracks,
            cues,
            settings.tracker,
            lambda frame, box: search(int(frames.number[frame]), box),
            usable,
            half_vote,
        ).confirmed(events)
    return with_supposed_rows(tracks, cues, settings.tracker)
