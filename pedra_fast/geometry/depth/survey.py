"""Reduces a chunk's maps to the little that placing its people needs."""

from dataclasses import dataclass

import numpy as np

from ...data import Tracks, Views
from ...io.poses import resize_intrinsics
from ...kernels import fit_scale
from ...kernels.arrays import NDArray
from .chunks import Source
from .pixels import Samples, StaticPixels, read_at
from .plane import Cloud, fit_ground

# Metric depth is compared up to this many times the people's distance. Further on it is poor.
_FARTHEST = 3
_LEAST_AGREEMENT = 0.2
FEWEST_VALUES = 8


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A run of frames in a world with z up and the ground at 0. Its unit is not yet known."""

    frames: NDArray  # [S]
    intrinsics: NDArray  # [S, 3, 3], OpenCV's, in the picture's pixels
    rotations: NDArray  # [S, 3, 3], camera-from-world
    centres: NDArray  # [S, 3]
    rows: NDArray  # [N], of the tracks
    rise: NDArray  # [N], of the ground at each foot; NaN where it is hidden
    confidence: NDArray  # [N], NaN where there is none
    scales: NDArray  # [K], metres per unit by each keyframe


def agreed_scales(relative: NDArray, metric: NDArray) -> NDArray:
    """For those frames in which the two depths show the same scene."""
    fit = fit_scale(relative, metric)
    return np.asarray(fit.scale[fit.inlier_ratio >= _LEAST_AGREEMENT])


def _keyframe_scales(
    source: Source,
    frames: NDArray,
    keyframes: NDArray,
    grid: Samples,
    reach: float,
    size: tuple[int, int],
) -> NDArray:
    if source.metres_per_unit is not None:
        return np.array([source.metres_per_unit])
    if not len(keyframes):
        return np.empty(0)
    first = np.zeros(1, np.int64)
    metric = [read_at(source.metres(k, size)[None], first, grid.places[0]) for k in keyframes]
    relative = grid.depth[frames.searchsorted(keyframes)]
    return agreed_scales(np.where(relative < reach, relative, np.nan), np.array(metric, float))


def densest_half(values: NDArray) -> NDArray:
    """The middle of the narrowest half of each row. Unlike a median, it is not drawn towards
    outliers that all lie to one side. NaN where too few are known."""
    known, ordered = np.isfinite(values).sum(axis=1), np.sort(values, axis=1)
    ends = np.arange(values.shape[1]) + known[:, None] // 2
    upper = np.take_along_axis(ordered, ends.clip(max=values.shape[1] - 1), axis=1)
    best = np.where(ends < known[:, None], upper - ordered, np.inf).argmin(axis=1)
    middle = (ordered + upper)[np.arange(len(values)), best] / 2
    return np.where(known >= FEWEST_VALUES, middle, np.nan)


def survey(
    source: Source,
    frames: NDArray,
    views: Views,
    tracks: Tracks,
    hidden: NDArray,
    keyframes: NDArray,
) -> tuple[Survey, NDArray] | None:
    """Also gives a grid of each frame's depth, to join chunks by. None where no ground is found."""
    assert tracks.size is not None
    intrinsics, extrinsics = views.intrinsics.astype(float), views.extrinsics.astype(float)
    finite = np.isfinite(intrinsics).all() and np.isfinite(extrinsics).all()
    if not (finite and (intrinsics[:, [0, 1], [0, 1]] > 0).all()):
        return None
    rows = np.flatnonzero(np.isin(tracks._frame_index, frames))
    frame = frames.searchsorted(tracks._frame_index[rows])
    static = StaticPixels(views, frame, tracks.box[rows], tracks.size)
    grid, patches = static.grid(), static.before_feet()
    patches.depth[hidden[rows]] = np.nan

    rotations, underfoot = extrinsics[..., :3], patches.points(views)
    centres = -np.einsum("sij,si->sj", rotations, extrinsics[..., 3])
    rng = np.random.default_rng(0)
    clouds = Cloud.of(grid.points(views), centres, rng), Cloud.of(underfoot, centres[frame], rng)
    if (ground := fit_ground(*clouds, rotations, rng)) is None:
        return None
    axes, level = ground

    confidence = np.full(len(rows), np.nan)
    if views.confidence is not None:
        confidence[:] = read_at(views.confidence, frame, tracks.foot[rows] / tracks.size)
    map_size = views.depth.shape[2], views.depth.shape[1]
    reach = _FARTHEST * float(np.nanmedian(patches.depth))
    surveyed = Survey(
        frames=frames,
        intrinsics=resize_intrinsics(intrinsics, np.divide(tracks.size, map_size)),
        rotations=rotations @ axes.T,
        centres=centres @ axes.T - (0, 0, level),
        rows=rows,
        rise=densest_half(underfoot @ axes[2] - level),
        confidence=confidence,
        scales=_keyframe_scales(source, frames, keyframes, grid, reach, map_size),
    )
    return surveyed, grid.depth
