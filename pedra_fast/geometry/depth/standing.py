"""Where the people of one world stand, and how tall they are, in that world's unit."""

from dataclasses import dataclass

import numpy as np

from ...data import Tracks
from ...data.columns import group_of_rows, run_offsets
from ...kernels import backproject_points
from ...kernels.arrays import NDArray
from .survey import FEWEST_VALUES, Survey, densest_half

# The ground under a row is taken from so many of its track's readings.
_READINGS = 25
# A rise is believed from this many times the readings' own scatter, and from this share of the
# camera's height. To follow the depth's errors would move people who stand still.
_CLEAR, _FLAT = 2.5, 0.02
# Seen from nearly overhead, a box says little of a person's height.
_LEAST_FORESHORTENING = 0.25


@dataclass(frozen=True)
class Standing:
    xy: NDArray  # [N, 2]
    away: NDArray  # [N, 2], unit vectors from the camera
    step: NDArray  # [N], the length that one pixel spans there; inf where the ray meets no ground
    stature: NDArray  # [N], NaN where the box cannot tell


def _steady_rise(world: Survey, tracks: Tracks, eye: NDArray) -> NDArray:
    """How far the ground under each row is above the plane: on steps, a ramp or a platform."""
    offsets = run_offsets(tracks.id[world.rows])
    track, known = group_of_rows(offsets), np.isfinite(world.rise)
    known &= np.bincount(track, known)[track] >= FEWEST_VALUES
    if not known.any():
        return np.zeros(len(track))
    # Each row's window is of the nearest readings, so it reaches past where the ground is hidden.
    readings, rows = world.rise[known], np.flatnonzero(known)
    first, end = rows.searchsorted(offsets[:-1])[track], rows.searchsorted(offsets[1:])[track]
    centred = rows.searchsorted(np.arange(len(track))) - _READINGS // 2
    window = np.maximum(np.minimum(centred, end - _READINGS), first)[:, None] + np.arange(_READINGS)
    nearest = np.where(window < end[:, None], readings.take(window, mode="clip"), np.nan)
    rise = np.nan_to_num(densest_half(nearest))

    scatter = np.median(np.abs(readings - rise[known]))
    doubt = np.maximum(_CLEAR * scatter, _FLAT * np.abs(eye)).clip(1e-300)
    return np.asarray(rise * (np.abs(rise) / doubt - 1).clip(0, 1))


def stand(world: Survey, tracks: Tracks) -> Standing:
    """Each foot gets the depth of the ground on its ray. Depth on people is never used, since
    networks reconstruct what moves poorly."""
    frame = world.frames.searchsorted(tracks._frame_index[world.rows])
    k, rotation, centre = world.intrinsics[frame], world.rotations[frame], world.centres[frame]
    foot, tall = tracks.foot[world.rows] - 0.5, tracks.box[world.rows, 3]
    turns = np.dstack([world.rotations, np.zeros((len(world.frames), 3))])
    ray = backproject_points(foot, np.ones(len(foot)), frame, world.intrinsics, turns)

    drop = _steady_rise(world, tracks, centre[:, 2]) - centre[:, 2]
    meets = drop * ray[:, 2] > 1e-9 * np.abs(drop)
    slope = np.where(meets, ray[:, 2], 1)
    depth = np.where(meets, drop / slope, 0)
    down = rotation[:, 1] / k[:, 1, 1:2]  # how the ray turns with one pixel
    sweep = down[:, :2] - ray[:, :2] * (down[:, 2] / slope)[:, None]
    step = np.where(meets, depth * np.linalg.norm(sweep, axis=1), np.inf)

    # For a level camera this is pixel height x depth / fy. A raised one sees people foreshortened.
    up, head = rotation[:, :, 2], (foot[:, 1] - tall - k[:, 1, 2]) / k[:, 1, 1]
    foreshortening = head * up[:, 2] - up[:, 1]
    telling = meets & (foreshortening > _LEAST_FORESHORTENING)
    stature = tall * depth / k[:, 1, 1] / np.where(telling, foreshortening, np.nan)
    away = ray[:, :2] / np.linalg.norm(ray[:, :2], axis=1, keepdims=True).clip(1e-12)
    return Standing(centre[:, :2] + depth[:, None] * ray[:, :2], away, step, stature)
