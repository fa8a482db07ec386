"""An output's tracks, in the frame of its scenario's picture."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...io.video import frames_at_rate
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..readers.tracks import Rows

_MOST_TRACKS, _MOST_CELLS = 2000, 4_000_000
# A track with fewer rows is a detector's slip.
_FEWEST_ROWS = 3


class Framing(NamedTuple):
    """Where an output lies in the observed picture."""

    map: NDArray  # [2, 2]: the scales, and then the shifts, from its pixels
    view: NDArray
    likeness: float | None

    @staticmethod
    def stretched(size: tuple[int, int], extent: NDArray) -> "Framing":
        return Framing(np.array([extent / size, (0, 0)]), np.r_[0, 0, extent], None)

    def placed(self, box: NDArray) -> NDArray:
        """From its pixels."""
        return np.asarray(box * np.tile(self.map[0], 2) + np.tile(self.map[1], 2))


@dataclass(frozen=True, kw_only=True)
class Sightings:
    number: NDArray  # [F], the frames' own
    time: NDArray  # [F]
    box: NDArray  # [T, F, 4], NaN where a track is not seen
    is_detected: NDArray  # [T, F]; the other boxes were followed in the pixels
    ids: list[str]
    kinds: list[str | None]
    view: NDArray  # the box that the output shows

    @property
    def is_seen(self) -> NDArray:
        return np.asarray(~np.isnan(self.box[..., 0]))

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / max(len(self.time) - 1, 1)


def sightings_of(rows: Rows, framing: Framing, horizon: float, settings: Settings) -> Sightings:
    rows, time = rows.without_ignored(settings.traffic), rows.frames.time
    is_used = frames_at_rate(time, settings.video.analysis_rate) & (time <= horizon + 1e-6)
    is_used[0] = True
    if is_used.sum() < max(_FEWEST_ROWS, horizon):
        raise InputError(f"has only {is_used.sum()} frames in {horizon:g} s; check --fps")
    box = framing.placed(rows.box)
    keep = is_used[rows.frame] & ~rows.is_filled & (box[:, 2:] > box[:, :2] + 1e-9).all(axis=1)
    is_lasting = np.bincount(rows.track[keep], minlength=len(rows.ids)) >= _FEWEST_ROWS
    keep &= is_lasting[rows.track]
    shape = int(is_lasting.sum()), int(is_used.sum())
    if shape[0] > _MOST_TRACKS or shape[0] * shape[1] > _MOST_CELLS:
        raise InputError(
            f"has {shape[0]:,} tracks in {shape[1]:,} frames, and the limits are {_MOST_TRACKS:,} "
            f"tracks and {_MOST_CELLS:,} for their product; check the ids",
            code="too_large",
        )
    cell = (is_lasting.cumsum() - 1)[rows.track[keep]], (is_used.cumsum() - 1)[rows.frame[keep]]
    dense = np.full((*shape, 4), np.nan)
    dense[cell] = box[keep]
    is_seen = ~np.isnan(dense[..., 0])
    if is_seen.sum() < keep.sum():
        row = np.flatnonzero(keep)[
            np.bincount(flat := np.ravel_multi_index(cell, shape))[flat] > 1
        ][0]
        raise InputError(
            f"id {rows.ids[rows.track[row]]} has two rows in frame "
            f"{rows.frames.number[rows.frame[row]]}; give each actor one row a frame",
            code="duplicate_rows",
        )
    kinds, lasting = rows.kinds(settings.traffic, needed=False), np.flatnonzero(is_lasting).tolist()
    return Sightings(
        number=rows.frames.number[is_used],
        time=time[is_used],
        box=dense,
        is_detected=is_seen,
        ids=[rows.ids[at] for at in lasting],
        kinds=[kinds[at] for at in lasting],
        view=framing.view,
    )
