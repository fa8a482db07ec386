"""Finds the boxes whose bottom is not the foot."""

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import edges_reached, height_at_foot
from ..kernels.arrays import NDArray
from ..settings import GeometrySettings
from ..tracking.boxes import running_median

# A box is compared with those of its track over these seconds to either side.
_REACH = 1.5


def touches_edges(tracks: Tracks, settings: GeometrySettings) -> NDArray:
    """[N, 4]: whether each box reaches the left, top, right and bottom of the image."""
    if tracks.size is None:
        return np.zeros((len(tracks), 4), bool)
    # A detector stops short of the edge by a share of the box, so the margin grows with it.
    margin = settings.edge_margin * np.maximum(tracks.box[:, 2:], min(tracks.size) / 4)
    return edges_reached(tracks.box, tracks.size, margin)


def hidden_feet(tracks: Tracks, settings: GeometrySettings) -> NDArray:
    """Legs that are hidden shorten a box, and a box that takes in someone else grows. Either way
    its bottom jumps, and a few pixels there are a long way on the ground. A box that is far too
    short for where it stands is a head above an obstacle, or no person at all."""
    usual = running_median(tracks.box[:, 3], tracks.time, tracks.offsets, _REACH)
    change = np.abs(np.log(tracks.box[:, 3] / usual))
    return np.asarray(
        touches_edges(tracks, settings)[:, 3]
        | (change > np.log1p(settings.max_height_change))
        | (tracks.box[:, 3] < settings.min_height_share * height_at_foot(tracks.box))
        | (tracks.flags & RowFlag.FEET_HIDDEN > 0)
    )


def whole_boxes(tracks: Tracks, hidden: NDArray, edges: NDArray) -> NDArray:
    """Those that were detected from head to foot, by `hidden_feet` and `touches_edges`."""
    return np.asarray(~hidden & ~edges.any(axis=1) & (tracks.flags & RowFlag.FILLED == 0))
