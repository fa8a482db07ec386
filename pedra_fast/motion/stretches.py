"""Splits a clip into shots and stretches, and gives each its cameras."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from ..data import CameraSegment
from ..data.columns import run_offsets
from ..kernels.arrays import NDArray
from .cameras import USUAL_FOCAL, Recovered, recover
from .following import Followed
from .looks import working_size

# A travelling camera's errors add up, so the people fix its height and scale anew this often.
_LONGEST_SECONDS = 10.5
_MOST_FRAMES = 400
# The longest that is believed, in long sides of the picture.
_LONGEST_FOCAL = 7
# Corners drift together and lenses bend, which the fit's own spread does not know.
_OVERCONFIDENCE, _LEAST_FOCAL_SPREAD, _USEFUL_FOCAL_SPREAD = 5, 0.04, 0.3
# Only a turn shows the focal length, and drift can pass for one of this many radians.
_FALSE_TURN = 0.012
_MOST_LINES = 600
_IN_PLACE = ("static", "rotating", "unseen")


def _stretch(
    first: int, frames: Sequence[Followed], found: Recovered, size: tuple[int, int]
) -> CameraSegment:
    cameras, working = found.cameras, np.array(working_size(*size))
    axes = cameras.rotation[:, 2]
    views = cameras.centre if found.motion == "travelling" else axes
    typical = np.linalg.norm(views - views.mean(axis=0), axis=1).argmin()
    doubts = _OVERCONFIDENCE * found.log_focal_std, _FALSE_TURN / (cameras.turn + 1e-9)
    spread = math.hypot(*doubts, _LEAST_FOCAL_SPREAD)
    focal = cameras.focal[typical]
    shown = spread < _USEFUL_FOCAL_SPREAD and focal < _LONGEST_FOCAL * working.max()
    lens = focal if shown else USUAL_FOCAL * working.max()
    into_view = np.diag([focal / lens, focal / lens, 1]) @ cameras.rotation[typical]

    from_pixels = np.tile(np.eye(3), (len(frames), 1, 1))
    from_pixels[:, :2, 2] = -working / 2
    from_pixels[:, :2] /= cameras.focal[:, None, None]
    to_rays = into_view @ cameras.rotation.swapaxes(1, 2) @ from_pixels
    ends = np.concatenate([frame.lines for frame in frames]) + 0.5
    seen_in = np.repeat(np.arange(len(frames)), [len(frame.lines) for frame in frames])
    lines = np.dstack([ends, np.ones((len(ends), 2))]) @ to_rays[seen_in].swapaxes(1, 2)
    points = np.zeros((0, 8)) if found.points is None else found.points.copy()
    points[:, :3] = (points[:, :3] - cameras.centre[typical]) @ into_view.T
    points[:, 3:6] = points[:, 3:6] @ into_view.T
    return CameraSegment(
        first=first,
        motion=found.motion,
        to_rays=to_rays * np.r_[working / size, 1],
        centres=(cameras.centre - cameras.centre[typical]) @ into_view.T,
        focal=float(lens * max(size) / working.max()),
        log_focal_std=spread if shown else None,
        lines=lines,
        points=points,
        reprojection_error=found.reprojection_error,
    )


def _joined(parts: Sequence[CameraSegment]) -> CameraSegment:
    """Of a camera that stays in its place, in the axes of the part that knows its lens best."""
    turns = [np.eye(3)]
    for earlier, later in pairwise(parts):
        turns.append(turns[-1] @ earlier.to_rays[-1] @ np.linalg.inv(later.to_rays[0]))
    best = int(np.argmin([part.log_focal_std or np.inf for part in parts]))
    turned = list(zip(np.linalg.inv(turns[best]) @ turns, parts, strict=True))
    to_rays = np.concatenate(
        [(turn @ part.to_rays)[part is not parts[0] :] for turn, part in turned]
    )
    lines = np.concatenate([part.lines @ turn.T for turn, part in turned])
    kinds = [part.motion for part in parts]
    return replace(
        parts[best],
        first=parts[0].first,
        motion=next(kind for kind in ("rotating", "static", "unseen") if kind in kinds),
        to_rays=to_rays,
        centres=np.zeros((len(to_rays), 3)),
        lines=lines[:: len(lines) // _MOST_LINES + 1],
    )


def _bounds(frames: Sequence[Followed], times: NDArray) -> list[int]:
    """The frames that stretches share. Where the corners are lost, as in a flash, nothing joins the
    cameras on either side, and those steps are a stretch of their own."""
    lost = np.array([frame.travel is None for frame in frames[1:]])
    bounds = [0]
    for first, last in pairwise(run_offsets(lost).tolist()):
        count = max((times[last] - times[first]) / _LONGEST_SECONDS, (last - first) / _MOST_FRAMES)
        bounds += (
            np.linspace(first, last, min(int(count) + 1, last - first) + 1)[1:].astype(int).tolist()
        )
    return bounds if len(frames) > 1 else [0, 0]


def _of_shot(
    first: int, frames: Sequence[Followed], times: NDArray, size: tuple[int, int]
) -> Iterator[CameraSegment]:
    stretches, working = [], np.array(working_size(*size))
    for start, last in pairwise(_bounds(frames, times)):
        part = slice(start, last + 1)
        found = recover(frames[part], times[part], working)
        stretches.append(_stretch(first + start, frames[part], found, size))
    if any(stretch.motion in ("rotating", "travelling") for stretch in stretches):
        # A camera that moves while it is seen is not taken to be still while it is not.
        stretches = [
            replace(s, motion="unsteady") if s.motion == "unseen" else s for s in stretches
        ]
    for in_place, run in groupby(stretches, lambda stretch: stretch.motion in _IN_PLACE):
        parts = list(run)
        yield from [_joined(parts)] if in_place else parts


def solve_stretches(
    frames: Sequence[Followed], times: NDArray, cuts: NDArray, size: tuple[int, int]
) -> tuple[CameraSegment, ...]:
    bounds = [0, *cuts.tolist(), len(frames)]
    shots = (
        _of_shot(first, frames[first:end], times[first:end], size)
        for first, end in pairwise(bounds)
    )
    return tuple(stretch for shot in shots for stretch in shot)
