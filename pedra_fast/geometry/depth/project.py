"""Projects a clip's tracks to the ground through a reconstruction that is scaled to metres."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data import Camera, Notice, Tracks, Trajectories
from ...data.columns import group_of_rows
from ...errors import UnmeasurableError
from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..projection import (
    MAD_TO_STD,
    GroundProjection,
    build_projection,
    checked_scale_interval,
    feet_hidden,
    forward_fill_index,
    is_full_body,
    touches_border,
)
from ..range_smoothing import smooth_range
from .chunks import merge_submaps, reconstruct_worlds
from .scale import MetricScale, estimate_scale
from .submap import DepthSource, FootPositions, Submap, backproject_feet

# The assumed standard deviation of log velocity from the error of a reconstruction's focal length.
_FOCAL_STD = 0.02
# The standard deviation of white noise, over the median size of its second differences.
_SECOND_DIFFERENCE_TO_STD = MAD_TO_STD / np.sqrt(6)
_HINT = "use a view that shows whole people and the ground at their feet, or --geometry people"


@dataclass(frozen=True)
class _ScaledWorld:
    submap: Submap  # of all its chunks
    chunk_count: int
    feet: FootPositions
    scale: MetricScale

    def details(self, tracks: Tracks, source: DepthSource) -> dict[str, Any]:
        """An entry of the clip's `geometry.worlds`."""
        submap, unit_is_known = self.submap, source.metres_per_unit is not None
        metric_source = "reconstruction" if unit_is_known else "metric_depth"
        return {
            "first_frame": int(tracks.frames.number[submap.frames[0]]),
            "last_frame": int(tracks.frames.number[submap.frames[-1]]),
            "chunks": self.chunk_count,
            "keyframes": 0 if unit_is_known else len(submap.keyframe_scales),
            "scale_from": "people" if self.scale.from_people else metric_source,
            "mean_height": self.scale.mean_height,
            "focal_length": float(np.median(submap.intrinsics[:, 0, 0])),
            "camera_height": float(np.median(submap.centres[:, 2])) * self.scale.metres_per_unit,
        }


def project_with_depth(
    tracks: Tracks, source: DepthSource, cuts: NDArray, settings: Settings
) -> GroundProjection:
    """`cuts` are the indices of the analysed frames that follow a cut."""
    hidden = feet_hidden(tracks, settings.geometry)
    worlds = _scaled_worlds(tracks, hidden, source, cuts, settings)
    world_index = _assign_rows(tracks, worlds)
    xy, radial = np.zeros((2, len(tracks), 2))
    metres_per_pixel, scale_std, confidence = np.full((3, len(tracks)), np.nan)
    for index, world in enumerate(worlds):
        assigned = world_index[world.submap.rows] == index
        rows, feet, scale = world.submap.rows[assigned], world.feet, world.scale
        xy[rows], radial[rows] = scale.metres_per_unit * feet.xy[assigned], feet.radial[assigned]
        metres_per_pixel[rows] = scale.metres_per_unit * feet.units_per_pixel[assigned]
        scale_std[rows], confidence[rows] = scale.log_std, world.submap.confidence[assigned]

    left_out = {
        "feet_hidden": hidden,
        "too_far": metres_per_pixel > settings.geometry.max_ground_step,
        "no_camera": np.isnan(metres_per_pixel),
    }
    placed = ~np.any(list(left_out.values()), axis=0)
    xy[placed] = _smooth(
        tracks._where(placed), xy[placed], radial[placed], metres_per_pixel[placed]
    )
    has_all_frames = len(source.frames) == len(tracks.frames)
    hint = _HINT if has_all_frames else "reconstruct every frame that is analysed"
    projection = build_projection(tracks, xy, left_out, settings.geometry, hint)

    noise_bias = _speed_noise_bias(projection.trajectories, settings.metrics.tau)
    log_velocity_std = float(np.linalg.norm([scale_std[placed].mean(), noise_bias, _FOCAL_STD]))
    rescaled = _rescaled_notices(worlds, settings)
    details = {
        "scale_interval": checked_scale_interval(log_velocity_std, settings.geometry, _HINT),
        "rescaled_to_height": bool(rescaled),
        "worlds": [world.details(tracks, source) for world in worlds],
    }
    return replace(
        projection,
        camera=_metric_cameras(worlds, len(tracks.frames)),
        details=details | projection.details,
        notices=projection.notices + rescaled + _no_metric_depth_notices(worlds, source),
        confidence=confidence[placed & np.isfinite(confidence)],
    )


def _scaled_worlds(
    tracks: Tracks, hidden: NDArray, source: DepthSource, cuts: NDArray, settings: Settings
) -> list[_ScaledWorld]:
    full_body = is_full_body(tracks, hidden, touches_border(tracks, settings.geometry))
    worlds, has_ground = [], False
    for submaps in reconstruct_worlds(source, tracks, hidden, cuts, settings.depth.chunk_overlap):
        submap, has_ground = merge_submaps(submaps), True
        feet = backproject_feet(submap, tracks)
        has_height = full_body[submap.rows] & np.isfinite(feet.person_height)
        heights, track = feet.person_height[has_height], tracks.id[submap.rows[has_height]]
        if scale := estimate_scale(submap.keyframe_scales, heights, track, settings):
            worlds.append(_ScaledWorld(submap, len(submaps), feet, scale))
    if has_ground and not worlds:
        raise UnmeasurableError(
            "has no metric depth, and nobody is in view from head to foot to give the scale; "
            "use a wider view, or add metric depth",
            code="no_whole_people",
        )
    if not worlds and not hidden.all():
        raise UnmeasurableError(
            f"its depth shows no ground that the people stand on; {_HINT}", code="no_ground"
        )
    return worlds


def _assign_rows(tracks: Tracks, worlds: list[_ScaledWorld]) -> NDArray:
    """[N]: the index of the world that holds most of each row's track, or -1. A track stays in one
    world, since two worlds share no origin."""
    track, track_count = group_of_rows(tracks.offsets), len(tracks.offsets) - 1
    best_world, best_count = np.full(track_count, -1), np.zeros(track_count)
    for index, world in enumerate(worlds):
        count = np.bincount(track[world.submap.rows], minlength=track_count)
        best_world[count > best_count], best_count = index, np.maximum(count, best_count)
    return np.asarray(best_world[track])


def _smooth(tracks: Tracks, xy: NDArray, radial: NDArray, metres_per_pixel: NDArray) -> NDArray:
    """Smooths the range. A box's bottom jitters by a fraction of its height, which is estimated
    from the clip's second differences."""
    track, metres_per_box = group_of_rows(tracks.offsets), metres_per_pixel * tracks.box[:, 3]
    differences = np.vecdot(np.diff(xy, 2, axis=0), radial[1:-1]) / metres_per_box[1:-1]
    if not len(differences := differences[track[2:] == track[:-2]]):
        return xy
    jitter = _SECOND_DIFFERENCE_TO_STD * np.median(np.abs(differences))
    return smooth_range(tracks.time, xy, tracks.offsets, radial, jitter * metres_per_box)


def _speed_noise_bias(trajectories: Trajectories, tau: float) -> float:
    """log(mean speed / mean speed under four times the smoothing), which estimates how much of the
    speed is noise."""
    columns = trajectories.time, trajectories.xy, trajectories.offsets
    speed, smoother_speed = (
        np.linalg.norm(smooth_tracks(*columns, tau=t).velocity, axis=1).mean()
        for t in (tau, 4 * tau)
    )
    # Where everyone stands still, a ratio of two speeds near zero means nothing.
    return float(np.log((speed + 0.1) / (smoother_speed + 0.1)))


def _metric_cameras(worlds: list[_ScaledWorld], frame_count: int) -> Camera:
    """A frame that has no camera takes the last one before it, or else the first."""
    frames = np.concatenate([world.submap.frames for world in worlds])
    known, first = np.unique(frames, return_index=True)
    index = first[forward_fill_index(known, frame_count)]
    intrinsics = np.concatenate([world.submap.intrinsics for world in worlds])[index]
    rotation = np.concatenate([world.submap.rotations for world in worlds])[index]
    centres = [world.submap.centres * world.scale.metres_per_unit for world in worlds]
    extrinsics = np.dstack([rotation, -rotation @ np.concatenate(centres)[index][..., None]])
    to_box_coordinates = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    homography = np.linalg.pinv(to_box_coordinates @ intrinsics @ extrinsics[..., [0, 1, 3]])
    return Camera(homography=homography, intrinsics=intrinsics, extrinsics=extrinsics)


def _rescaled_notices(worlds: list[_ScaledWorld], settings: Settings) -> list[Notice]:
    scales = (world.scale for world in worlds)
    heights = [scale.mean_height for scale in scales if scale.from_people and scale.mean_height]
    if not heights:
        return []
    message = (
        f"by the metric depth, people are {heights[0]:.3g} m tall on average, so it was rescaled "
        f"to make them {settings.geometry.person_height:g} m"
    )
    return [Notice("rescaled_to_height", message)]


def _no_metric_depth_notices(worlds: list[_ScaledWorld], source: DepthSource) -> list[Notice]:
    has_scales = [len(world.submap.keyframe_scales) > 0 for world in worlds]
    if not len(source.keyframes) or all(has_scales):
        return []
    where = " in a part of the clip" if any(has_scales) else ""
    message = (
        f"the metric depth is unknown or unlike the reconstruction{where}, so people's heights "
        "give the scale; check `metric_depth` or --depth-model"
    )
    return [Notice("no_metric_depth", message)]
