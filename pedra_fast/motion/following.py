"""Follows corners of the background from each frame to the next, and notices cuts."""

from dataclasses import dataclass

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import Host
from .looks import Look

with needs_extra("video"):
    import cv2

FEWEST_CORNERS = 12
_FLOW = {
    "winSize": (16, 16),
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
}
_THERE = _FLOW | {"maxLevel": 3}
# The way back starts where it should end, and so needs no pyramid.
_BACK = _FLOW | {"maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
# Followed there and back, a corner must return to within so many pixels.
_ROUND_TRIP = 0.7
_MOST_IN_A_CELL = 2
# Less motion than this is noise.
_STILL = 0.08
# A step that fewer corners agree on, or that zooms or turns by more, is a failure.
_LEAST_AGREEMENT, _WILDEST_STEP = 0.4, 0.25
# Across a cut, under this share of the corners go on; a watermark's do. A flash loses them too, but
# leaves the thumbnails correlated.
_SURVIVORS_OF_A_CUT, _SAME_PICTURE = 0.15, 0.9
# With no corners to go by, the picture must change by so many levels, to a quite different one.
_PLAIN_CHANGE, _OTHER_PICTURE = 25, 0.5


@dataclass(frozen=True)
class Followed:
    """One frame's corners, and the step that led to it."""

    ids: Host  # rising
    points: Host  # [N, 2]
    lines: Host
    born: int  # the corners with ids from here on are new
    after_cut: bool = False
    travel: float | None = None  # of the typical corner, where that was seen
    # Pixel z = x + iy of this frame shows what scale z + shift does in the one before.
    scale: complex = 1
    shift: complex = 0


def _flow(first: Look, second: Look, points: Host) -> tuple[Host, Host]:
    """Where each point goes, and whether it comes back."""
    if not len(points):
        return points, np.zeros(0, bool)
    moved, there, _ = cv2.calcOpticalFlowPyrLK(first.gray, second.gray, points, None, **_THERE)
    returned, back, _ = cv2.calcOpticalFlowPyrLK(
        second.gray, first.gray, moved, points.copy(), **_BACK
    )
    return moved, (there & back > 0).ravel() & (np.hypot(*(returned - points).T) < _ROUND_TRIP)


def _is_cut(first: Look, second: Look, survived: Host) -> bool:
    if len(survived) >= FEWEST_CORNERS and survived.mean() >= _SURVIVORS_OF_A_CUT:
        return False
    both = ~np.isnan(first.thumbnail + second.thumbnail)
    if both.mean() < 0.1:
        return False
    a, b = first.thumbnail[both], second.thumbnail[both]
    likeness = (np.mean((a - a.mean()) * (b - b.mean())) + 1) / (a.std() * b.std() + 1)
    if len(survived) >= FEWEST_CORNERS:
        return bool(likeness < _SAME_PICTURE)
    return bool(likeness < _OTHER_PICTURE and np.abs(a - b).mean() > _PLAIN_CHANGE)


def _step(before: Host, after: Host) -> tuple[float | None, complex, complex]:
    if len(before) < FEWEST_CORNERS:
        return None, 1, 0
    travel = float(np.median(np.hypot(*(after - before).T)))
    if travel >= _STILL:
        fit, agreeing = cv2.estimateAffinePartial2D(after, before, ransacReprojThreshold=3)
        found = fit is not None and agreeing.mean() >= _LEAST_AGREEMENT
        if found and abs(complex(*fit[:, 0]) - 1) < _WILDEST_STEP:
            return travel, complex(*fit[:, 0]), complex(*fit[:, 2])
    return travel, 1, 0


def _uncrowded(cells: Host) -> Host:
    """Corners draw together as a camera backs away. The oldest in each cell stay."""
    order = np.argsort(cells, kind="stable")
    keep = np.empty(len(cells), bool)
    keep[order] = np.arange(len(cells)) - cells[order].searchsorted(cells[order]) < _MOST_IN_A_CELL
    return keep


def first_frame(look: Look) -> Followed:
    return Followed(np.arange(len(look.corners)), look.corners, look.lines, born=0)


def follow(last: Followed, first: Look, second: Look) -> Followed:
    moved, found = _flow(first, second, last.points)
    # Corners in noise never last, and those that someone now covers could not.
    proven = (last.ids < last.born) | (last.born == 0) | last.after_cut
    cut = _is_cut(first, second, found[proven & second.shows_background(last.points)])
    keep = found & second.shows_background(moved) & (not cut)
    step = _step(last.points[keep], moved[keep])
    keep[keep] = _uncrowded(second.cells(moved[keep]))
    fresh = second.corners[~np.isin(second.cells(second.corners), second.cells(moved[keep]))]
    born = last.born + int((last.ids >= last.born).sum())
    ids = np.r_[last.ids[keep], born + np.arange(len(fresh))]
    return Followed(ids, np.vstack([moved[keep], fresh]), second.lines, born, cut, *step)
