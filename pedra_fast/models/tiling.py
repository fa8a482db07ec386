"""Cuts a frame into overlapping tiles, and joins what is found in them.

Boxes here are [N, 4] as left, top, right, bottom.
"""

import numpy as np

from ..kernels.arrays import Host

# A box this near to a tile's inner edge, as a share of the tile, is taken to be cut by it.
_CUT_MARGIN = 0.01


def tile_grid(width: int, height: int, per_side: int, overlap: float) -> Host:
    """Tiles of one size that cover the frame, and overlap by `overlap` of that size."""
    share = 1 / (per_side - (per_side - 1) * overlap)
    size = np.ceil(np.multiply((width, height), share)).astype(int)
    xs, ys = np.linspace(0, (width, height) - size, per_side).round().astype(int).T
    corners = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    return np.hstack([corners, corners + size])


def _inner_bounds(tiles: Host, margin: float) -> Host:
    """The tiles shrunk by `margin`, and open where they end with the frame."""
    inset = np.tile(tiles[:, 2:] - tiles[:, :2], 2) * (margin, margin, -margin, -margin)
    frame = np.r_[tiles[:, :2].min(axis=0), tiles[:, 2:].max(axis=0)]
    return np.where(tiles == frame, (-np.inf, -np.inf, np.inf, np.inf), tiles + inset)


def _inside(boxes: Host, bounds: Host) -> Host:
    return np.asarray(
        ((boxes[..., :2] > bounds[..., :2]) & (boxes[..., 2:] < bounds[..., 2:])).all(-1)
    )


def whole_in_own_tile(boxes: Host, tiles: Host) -> Host:
    """Whether each of boxes [tiles, N, 4] keeps clear of the inner edges of its tile."""
    return _inside(boxes, _inner_bounds(tiles, _CUT_MARGIN)[:, None])


def too_large_for_tiles(boxes: Host, tiles: Host) -> Host:
    """Whether no tile is sure to hold the box whole, so that the whole frame must supply it."""
    return np.asarray(~_inside(boxes[:, None], _inner_bounds(tiles, 3 * _CUT_MARGIN)).any(axis=1))
