"""The second look at a video, at the places where tracks start and end in mid-shot."""

from collections.abc import Callable

import numpy as np

from ..data import Detections, Tracks
from ..io.tensors import Reel
from ..io.video import Video
from ..kernels.arrays import NDArray
from ..metrics import lasting_tracks
from ..metrics.events import find_events
from ..models.detectors.closeups import Closeups, CloseupSearch
from ..models.detectors.detector import Detector
from ..settings import Settings
from ..tracking.confirmation import REACH, Confirmer, End
from ..tracking.occlusion import SUPPOSED
from ..tracking.tracker import finished
from ..tracking.voting import half_vote_odds
from .reading import Reading
from .rewind import Rewinder, closeup_frames

# A track that goes on may end again, and is then looked at again.
_ROUNDS = 3


def _counted_ends(tracks: Tracks, cuts: NDArray, settings: Settings) -> list[End]:
    lasting = lasting_tracks(tracks, settings.metrics)
    if not len(lasting):
        return []
    assert tracks.size is not None
    events, ids = find_events(lasting, tracks.size, settings.metrics, cuts), np.unique(tracks.id)
    return [
        End(track, ends is events.ends)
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
    for rounds_done in range(_ROUNDS):
        # Supposed rows may make a brief track last, and must not spare a long one its look.
        both = tracks, finished(tracks, cues, settings.tracker)
        if not (
            events := {end for each in both for end in _counted_ends(each, cues.cuts, settings)}
        ):
            break
        tracks = Confirmer(
            tracks=tracks,
            cues=cues,
            settings=settings.tracker,
            half_vote=half_vote,
            frames=usable,
            image=lambda frame: pictures(int(frames.number[frame])).image,
            search=lambda frame, box: search(int(frames.number[frame]), box),
            follows_pixels=not rounds_done,
        ).confirmed([*events])
    return finished(tracks, cues, settings.tracker)
