"""Which tracks appear or vanish, also in a clip that was scored without the image's size."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import Trajectories
from ..data.columns import TIME_SLACK
from ..kernels.arrays import NDArray
from ..runs.reader import RunReader
from ..runs.store.arrow import to_numpy
from ..settings import MetricSettings
from .clips import Clips
from .stored_tracks import StoredTracks, stored_rows, stored_tracks

# Of a box's width and height, within which it touches the farthest place where any box was seen.
_EDGE_MARGIN = np.array([0.5, 0.1])


class TrackEnds(NamedTuple):
    """Both are [2, tracks]: the starts, then the ends."""

    time: NDArray  # from the clip's first frame
    in_view: NDArray  # false where the track is known to cross the image's edge

    def totals(self, seconds: float, settings: MetricSettings) -> dict[str, tuple[float, int]]:
        """The sums and counts of the two metrics, in the clip's first `seconds`."""
        start, end = self.time[0], np.minimum(self.time[1], seconds)
        lasting = end - start >= settings.min_duration - TIME_SLACK
        in_mid_clip = np.array([start, seconds - end]) > settings.event_margin + TIME_SLACK
        counts = (in_mid_clip & self.in_view & lasting).sum(axis=1).tolist()
        names = "appearance", "disappearance"
        return {n: (100.0 * c, int(lasting.sum())) for n, c in zip(names, counts, strict=True)}


def _end_rows(offsets: NDArray) -> NDArray:
    return np.array([offsets[:-1], offsets[1:] - 1])


def known_ends(run: RunReader, row: int) -> TrackEnds:
    events = stored_rows(run, "events", row)
    order = np.lexsort((to_numpy(events["track"]), np.equal(events["kind"].to_pylist(), "end")))
    time, counted = to_numpy(events["time"]), np.array(events["counted"].to_pylist())
    return TrackEnds(time[order].reshape(2, -1), counted[order].reshape(2, -1))


def worst_case_ends(
    trajectories: Trajectories,
    tracks: StoredTracks | None,
    extent: NDArray,
    settings: MetricSettings,
) -> TrackEnds:
    """`extent` is how far right and down the model's boxes reach, so the image is at least that
    large. Without boxes, nothing shows that a track left the view."""
    first = trajectories.frames.time[0]
    if tracks is None:
        time = trajectories.time[_end_rows(trajectories.offsets)]
        return TrackEnds(time - first, np.ones(time.shape, bool))
    rows = _end_rows(tracks.offsets)
    corner, size = tracks.box[rows, :2], tracks.box[rows, 2:]
    at_top_or_left = corner + size * (0.5, 1) < (1 - settings.central_share) / 2 * extent
    at_bottom_or_right = corner + size * (1 + _EDGE_MARGIN) >= extent
    return TrackEnds(tracks.time[rows] - first, ~(at_top_or_left | at_bottom_or_right).any(axis=-1))


def extent_of(clips: Clips) -> NDArray:
    """Of clips that have boxes."""
    boxes = (stored_tracks(clips.run, row).box for row in clips.row.tolist())
    return np.asarray(np.max([(0, 0), *((b[:, :2] + b[:, 2:]).max(axis=0) for b in boxes)], axis=0))


def _digest(run: RunReader, row: int) -> bytes:
    tracks = stored_tracks(run, row)
    return hashlib.sha256(np.c_[tracks.track, tracks.time, tracks.box].tobytes()).digest()


def _box_counts(clips: Clips, chosen: NDArray) -> Iterator[tuple[int, tuple[float, float]]]:
    """Clips that differ in these cannot have the same boxes, and need not be read."""
    sums, counts = clips.totals("population")
    return ((place, (sums[place], counts[place])) for place in np.flatnonzero(chosen).tolist())


def with_sized_copies(models: Sequence[Clips]) -> list[Clips]:
    """A clip that lacks the image's size takes its events from the same boxes in another run."""
    sizeless = [dict(_box_counts(clips, clips.has_boxes & ~clips.has_events)) for clips in models]
    wanted = {counts for of_model in sizeless for counts in of_model.values()}
    sized = {
        _digest(clips.run, row := int(clips.row[place])): (clips.run, row)
        for clips in models
        for place, counts in _box_counts(clips, clips.has_events)
        if counts in wanted
    }
    found = []
    for clips, places in zip(models, sizeless, strict=True):
        copies = clips.sized_copy.copy()
        for place in places if sized else ():
            copies[place] = sized.get(_digest(clips.run, int(clips.row[place])))
        found.append(replace(clips, sized_copy=copies))
    return found
