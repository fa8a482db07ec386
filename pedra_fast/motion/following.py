"""Follows corners of the background from each frame to the next."""

from dataclasses import dataclass

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import NDArray
from .looks import WINDOW, Look

with needs_extra("video"):
    import cv2

FEWEST_CORNERS = 12
_FLOW = {
    "winSize": (WINDOW, WINDOW),
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
}
_THERE = _FLOW | {"maxLevel": 3}
# The way back starts where it should end, and so needs no pyramid.
_BACK = _FLOW | {"maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
# Followed there and back, a corner must return to within so many pixels.
_ROUND_TRIP = 0.7
# Its two windows must differ by under this share of their contrast, which noise alone does not.
_MOST_DIFFERENCE = 0.6
# In levels: a change of brightness that would drag corners along the slopes around them.
_FLICKER = 1.0
_MOST_IN_A_CELL = 2
# Less motion than this is noise.
_STILL = 0.08
# A step that fewer corners agree on, or that zooms or turns by more, is a failure.
_LEAST_AGREEMENT, _WILDEST_STEP = 0.4, 0.25
# Across a cut, under this share of the corners go on; a watermark's do.
_SURVIVORS = 0.15


@dataclass(frozen=True, slots=True)
class Followed:
    """One frame's corners, and the step that led to it."""

    ids: NDArray  # rising
    points: NDArray  # [N, 2]
    lines: NDArray
    thumbnail: NDArray
    born: int  # the corners with ids from here on are new
    lost: bool | None = None  # whether nearly all of the last ones were, where there were enough
    travel: float | None = None  # of the typical corner, where that was seen
    # Pixel z = x + iy of this frame shows what scale z + shift does in the one before.
    scale: complex = 1
    shift: complex = 0


def _relit(first: Look, second: Look, before: NDArray, after: NDArray) -> NDArray | None:
    """The second picture with the first one's levels, if those around the points have changed."""
    shares = np.linspace(0.05, 0.95, 7)
    old, new = (
        np.quantile(look.level_at(at), shares) for look, at in ((first, before), (second, after))
    )
    if np.abs(old - new).mean() < _FLICKER:
        return None
    table = np.arange(256) + np.interp(np.arange(256), new, old - new)
    return np.asarray(cv2.LUT(second.gray, table.round().clip(0, 255).astype(np.uint8)))


def _flow(first: Look, second: Look, points: NDArray) -> tuple[NDArray, NDArray]:
    """Where each point goes, and whether that is sure."""
    if not len(points):
        return points, np.zeros(0, bool)
    gray = second.gray
    moved, there, difference = cv2.calcOpticalFlowPyrLK(first.gray, gray, points, None, **_THERE)
    if (relit := _relit(first, second, points, np.where(there, moved, points))) is not None:
        gray = relit
        moved, there, difference = cv2.calcOpticalFlowPyrLK(
            first.gray, gray, points, None, **_THERE
        )
    returned, back, _ = cv2.calcOpticalFlowPyrLK(gray, first.gray, moved, points.copy(), **_BACK)
    alike = difference.ravel() < _MOST_DIFFERENCE * first.contrast_at(points)
    comes_back = (there & back > 0).ravel() & (np.hypot(*(returned - points).T) < _ROUND_TRIP)
    return moved, comes_back & alike


def _step(before: NDArray, after: NDArray) -> tuple[float | None, complex, complex]:
    if len(before) < FEWEST_CORNERS:
        return None, 1, 0
    travel = float(np.median(np.hypot(*(after - before).T)))
    if travel >= _STILL:
        fit, agreeing = cv2.estimateAffinePartial2D(after, before, ransacReprojThreshold=3)
        found = fit is not None and agreeing.mean() >= _LEAST_AGREEMENT
        if found and abs(complex(*fit[:, 0]) - 1) < _WILDEST_STEP:
            return travel, complex(*fit[:, 0]), complex(*fit[:, 2])
    return travel, 1, 0


def _uncrowded(cells: NDArray) -> NDArray:
    """Corners draw together as a camera backs away. The oldest in each cell stay."""
    order = np.argsort(cells, kind="stable")
    keep = np.empty(len(cells), bool)
    keep[order] = np.arange(len(cells)) - cells[order].searchsorted(cells[order]) < _MOST_IN_A_CELL
    return keep


def first_frame(look: Look) -> Followed:
    return Followed(np.arange(len(look.corners)), look.corners, look.lines, look.thumbnail, born=0)


def follow(last: Followed, first: Look, second: Look) -> Followed:
    moved, found = _flow(first, second, last.points)
    # Corners in noise never last, and those that someone now covers could not.
    proven = (last.ids < last.born) | (last.born == 0) | bool(last.lost)
    survived = found[proven & second.shows_background(last.points)]
    lost = bool(survived.mean() < _SURVIVORS) if len(survived) >= FEWEST_CORNERS else None
    keep = found & second.shows_background(moved) & (not lost)
    step = _step(last.points[keep], moved[keep])
    keep[keep] = _uncrowded(second.cells(moved[keep]))
    fresh = second.corners[~np.isin(second.cells(second.corners), second.cells(moved[keep]))]
    born = last.born + int((last.ids >= last.born).sum())
    ids = np.r_[last.ids[keep], born + np.arange(len(fresh))]
    return Followed(
        ids, np.vstack([moved[keep], fresh]), second.lines, second.thumbnail, born, lost, *step
    )
