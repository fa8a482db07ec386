"""Takes each world to metres, and accounts for the whole clip."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data import Camera, Notice, Tracks, Trajectories
from ...data.columns import group_of_rows
from ...errors import UnmeasurableError
from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..feet import hidden_feet, touches_edges, whole_boxes
from ..placement import SPREAD_PER_DEVIATION, Placement, nearest_known, placement_of, scale_interval
from ..steadying import steadied
from .chunks import Source
from .scale import Scale, choose_scale
from .standing import Standing, stand
from .survey import Survey
from .worlds import merged, worlds_of

# What the error of a reconstruction's focal length does to the logarithm of a mean speed.
FOCAL_BIAS = 0.02
# The spread of independent errors, for the median size of their second differences.
_SPREAD_PER_BEND = SPREAD_PER_DEVIATION / np.sqrt(6)
_MEND = "use a view that shows whole people and the ground at their feet, or --geometry people"


@dataclass(frozen=True)
class _World:
    survey: Survey
    chunks: int
    standing: Standing
    scale: Scale

    def details(self, tracks: Tracks, source: Source) -> dict[str, Any]:
        frames, given = self.survey.frames, source.metres_per_unit is not None
        metric = "reconstruction" if given else "metric_depth"
        return {
            "first_frame": int(tracks.frames.number[frames[0]]),
            "last_frame": int(tracks.frames.number[frames[-1]]),
            "chunks": self.chunks,
            "keyframes": 0 if given else len(self.survey.scales),
            "scale_from": "people" if self.scale.from_people else metric,
            "mean_height": self.scale.mean_height,
            "focal_length": float(np.median(self.survey.intrinsics[:, 0, 0])),
            "camera_height": float(np.median(self.survey.centres[:, 2]))
            * self.scale.metres_per_unit,
        }


def _scaled_worlds(
    tracks: Tracks, hidden: NDArray, source: Source, cuts: NDArray, settings: Settings
) -> list[_World]:
    whole = whole_boxes(tracks, hidden, touches_edges(tracks, settings.geometry))
    worlds, has_ground = [], False
    for chunks in worlds_of(source, tracks, hidden, cuts, settings.depth.chunk_overlap):
        world, has_ground = merged(chunks), True
        standing = stand(world, tracks)
        telling = whole[world.rows] & np.isfinite(standing.stature)
        people = standing.stature[telling], tracks.id[world.rows[telling]]
        if scale := choose_scale(world.scales, *people, settings):
            worlds.append(_World(world, len(chunks), standing, scale))
    if has_ground and not worlds:
        raise UnmeasurableError(
            "has no metric depth, and nobody is in view from head to foot to give the scale; "
            "use a wider view, or add metric depth",
            code="no_whole_people",
        )
    if not worlds and not hidden.all():
        raise UnmeasurableError(
            f"its depth shows no ground that the people stand on; {_MEND}", code="no_ground"
        )
    return worlds


def _home_of_rows(tracks: Tracks, worlds: list[_World]) -> NDArray:
    """Each track stays in the world that holds most of it. Two worlds share no origin."""
    track = group_of_rows(tracks.offsets)
    home, most = np.full(len(tracks.offsets) - 1, -1), np.zeros(len(tracks.offsets) - 1)
    for index, world in enumerate(worlds):
        held = np.bincount(track[world.survey.rows], minlength=len(home))
        home[held > most], most = index, np.maximum(held, most)
    return np.asarray(home[track])


def _camera(worlds: list[_World], count: int) -> Camera:
    """A frame that has no camera gets the one before it."""
    frames = np.concatenate([world.survey.frames for world in worlds])
    known, first = np.unique(frames, return_index=True)
    pick = first[nearest_known(known, count)]
    k = np.concatenate([world.survey.intrinsics for world in worlds])[pick]
    rotation = np.concatenate([world.survey.rotations for world in worlds])[pick]
    centre = np.concatenate([w.survey.centres * w.scale.metres_per_unit for w in worlds])[pick]
    extrinsics = np.dstack([rotation, -rotation @ centre[..., None]])
    to_boxes = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    homography = np.linalg.pinv(to_boxes @ k @ extrinsics[..., [0, 1, 3]])
    return Camera(homography=homography, intrinsics=k, extrinsics=extrinsics)


def _steadied(tracks: Tracks, xy: NDArray, away: NDArray, step: NDArray) -> NDArray:
    """By the noise that the clip shows: a box's bottom jitters by a share of its height."""
    track, per_height = group_of_rows(tracks.offsets), step * tracks.box[:, 3]
    bends = np.vecdot(np.diff(xy, 2, axis=0), away[1:-1]) / per_height[1:-1]
    if not len(bends := bends[track[2:] == track[:-2]]):
        return xy
    jitter = _SPREAD_PER_BEND * np.median(np.abs(bends))
    return steadied(tracks.time, xy, tracks.offsets, away, jitter * per_height)


def _restlessness(paths: Trajectories, tau: float) -> float:
    """The logarithm of the share of the speed that stronger smoothing takes away. Noise reads as
    speed, and this is about as much of it as may be left."""
    smoothed = (smooth_tracks(paths.time, paths.xy, paths.offsets, tau=t) for t in (tau, 4 * tau))
    lively, calm = (np.linalg.norm(path.velocity, axis=1).mean() for path in smoothed)
    # Where everyone stands still, a ratio of two speeds near zero means nothing.
    return float(np.log((lively + 0.1) / (calm + 0.1)))


def _rescaled_notices(worlds: list[_World], settings: Settings) -> list[Notice]:
    heights = [w.scale.mean_height for w in worlds if w.scale.from_people and w.scale.mean_height]
    if not heights:
        return []
    message = (
        f"by the metric depth, people are {heights[0]:.3g} m tall on average, so it was rescaled "
        f"to make them {settings.geometry.person_height:g} m"
    )
    return [Notice("rescaled_to_height", message)]


def _unused_metric_notices(worlds: list[_World], source: Source) -> list[Notice]:
    if not len(source.keyframes) or all(len(world.survey.scales) for world in worlds):
        return []
    where = " in a part of the clip" if any(len(world.survey.scales) for world in worlds) else ""
    message = (
        f"the metric depth is unknown or unlike the reconstruction{where}, so people's heights "
        "give the scale; check `metric_depth` or --depth-model"
    )
    return [Notice("no_metric_depth", message)]


def place_by_depth(tracks: Tracks, source: Source, cuts: NDArray, settings: Settings) -> Placement:
    """`cuts` are the indices of the analysed frames that follow one."""
    hidden = hidden_feet(tracks, settings.geometry)
    worlds = _scaled_worlds(tracks, hidden, source, cuts, settings)
    home = _home_of_rows(tracks, worlds)
    xy, away = np.zeros((2, len(tracks), 2))
    step, spread, confidence = np.full((3, len(tracks)), np.nan)
    for index, world in enumerate(worlds):
        own, metres = home[world.survey.rows] == index, world.scale.metres_per_unit
        rows, standing = world.survey.rows[own], world.standing
        xy[rows], away[rows] = metres * standing.xy[own], standing.away[own]
        step[rows], spread[rows] = metres * standing.step[own], world.scale.spread
        confidence[rows] = world.survey.confidence[own]

    left_out = {
        "feet_hidden": hidden,
        "too_far": step > settings.geometry.max_ground_step,
        "no_camera": np.isnan(step),
    }
    placed = ~np.any(list(left_out.values()), axis=0)
    xy[placed] = _steadied(tracks._where(placed), xy[placed], away[placed], step[placed])
    complete = len(source.frames) == len(tracks.frames)
    mend = _MEND if complete else "reconstruct every frame that is analysed"
    placement = placement_of(tracks, xy, left_out, settings.geometry, mend)

    doubts = spread[placed].mean(), _restlessness(placement.trajectories, settings.metrics.tau)
    notices, sure = _rescaled_notices(worlds, settings), confidence[placed]
    details = {
        "scale_interval": scale_interval(
            float(np.linalg.norm([*doubts, FOCAL_BIAS])), settings.geometry, _MEND
        ),
        "rescaled_to_height": bool(notices),
        "worlds": [world.details(tracks, source) for world in worlds],
    }
    return replace(
        placement,
        camera=_camera(worlds, len(tracks.frames)),
        details=details | placement.details,
        notices=placement.notices + notices + _unused_metric_notices(worlds, source),
        confidence=sure[np.isfinite(sure)],
    )
