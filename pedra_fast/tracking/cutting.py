"""Cuts the frame-to-frame chains wherever they may have gone wrong, for the linker to decide."""

import numpy as np

from ..data.boxes import height_at_foot
from ..data.columns import TIME_SLACK
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .pieces import Pieces

# In its own heights, for a thing that stays where it is.
_CLUTTER_TRAVEL = 1.5


def cut_at_doubts(
    chains: Pieces, lead: NDArray, settings: TrackerSettings
) -> tuple[Pieces, NDArray]:
    """The pieces, which hold the chains' rows in the same order, and whether each lasts long enough
    to be linked by. A run of shorter ones is kept whole, and must last twice as long. One that the
    clip cuts short may be all that is seen of someone who comes out of hiding."""

    def cut(starts: NDArray) -> Pieces:
        starts[chains.first] = True
        return Pieces(chains.seen, chains.rows, np.r_[np.flatnonzero(starts), len(starts)])

    starts = lead[chains.rows] < settings.min_lead
    pieces = cut(starts)
    brief = (pieces.duration < settings.min_piece - TIME_SLACK)[pieces.owner]
    pieces = cut(starts & ~(brief & np.roll(brief, 1)))
    needed = settings.min_piece * (1 + brief[pieces.first])
    frame = chains.seen.frame[chains.rows]
    cut_short = (frame[pieces.first] == 0) | (frame[pieces.last] == len(chains.seen.times) - 1)
    return pieces, (cut_short | (pieces.duration >= needed - TIME_SLACK)) & (
        pieces.last > pieces.first
    )


def is_clutter(pieces: Pieces, box: NDArray, certain: float, settings: TrackerSettings) -> NDArray:
    """A cone or a sign stays put, is far too short for a person at its place, and leaves the
    detector in some doubt. It takes all three. `box` is in each frame's own pixels."""
    seen, rows = pieces.seen, pieces.rows
    trust = 0.01 + ((seen.score >= certain) & ~seen.edges[:, 3])
    short = pieces.mean((box[:, 3] < settings.min_height_share * height_at_foot(box, trust))[rows])
    way = seen.centre[rows[pieces.last]] - seen.centre[rows[pieces.first]]
    still = np.hypot(*way.T) < _CLUTTER_TRAVEL * pieces.mean(seen.box[rows, 3])
    return np.asarray((short > 0.5) & still & (pieces.mean(seen.score[rows]) < certain))


def with_loose_ends(tracks: Pieces, chains: Pieces, usable: NDArray, *, forwards: bool) -> Pieces:
    """Gives each track the unclaimed, usable rows with which its chain goes on beyond one end."""
    ids, order = tracks.ids(), slice(None, None, 1 if forwards else -1)
    rows, chain, is_end = chains.rows[order], chains.owner[order], np.zeros(len(ids), bool)
    is_end[tracks.rows[tracks.last if forwards else tracks.first]] = True
    loose = (ids[rows] < 0) & usable[rows]
    anchor = np.maximum.accumulate(np.where(loose, 0, np.arange(len(rows))))
    joins = loose & is_end[rows[anchor]] & (chain[anchor] == chain)
    ids[rows[joins]] = ids[rows[anchor[joins]]]
    return Pieces.of(tracks.seen, ids)
