"""Holds a file's cameras against its own depth, and against the video."""

import numpy as np

from ..data import Detections, Notice, Scene, Stretch, Tracks, Views
from ..io.archive import refusal
from ..io.cameras import inverted
from ..io.convention import better_factor, is_known
from ..kernels.arrays import Host
from .blame import naming
from .saved_views import SavedViews

_PAIRS, _PAIR_SECONDS, _MAP_SIDE = 6, 2, 400
# In radians. The video must move by over the first, and by so many times the file's motion.
_NOTABLE_MOTION, _CLEARLY_MORE = 0.03, 4
_PLACES = np.array([[0.2, 0.2], [0.8, 0.2], [0.2, 0.8], [0.8, 0.8]])


def _pairs(frames: Host, time: Host, cuts: Host) -> Host:
    """[P, 2], spread over the clip. Each is of one shot."""
    found: list[tuple[int, int]] = []
    for shot in np.split(frames, frames.searchsorted(cuts)):
        if len(shot) > 1:
            apart = min(time[shot].searchsorted(time[shot[0]] + _PAIR_SECONDS), 2 * len(shot) // 3)
            found += zip(shot[:-apart], shot[apart:], strict=True)
    picks = np.unique(np.linspace(0, len(found) - 1, min(_PAIRS, len(found))).astype(int))
    return np.array([found[pick] for pick in picks], np.int64)


def _background(file: SavedViews, rows: Detections | Tracks, frames: Host) -> Views:
    """Small maps without the people, who would vouch for a still camera if it follows them."""
    assert rows.size
    saved, entries = file.saved, file.entries[frames]
    stride = -(-max(saved.depth.shape) // _MAP_SIDE)
    with naming(file.path):
        maps = saved.depth.read(entries, verify=False)
        depth = np.array([own[::stride, ::stride].astype(float) for own in maps])
    zoom = np.divide(saved.depth.shape[::-1], rows.size) / stride
    for own, frame in zip(depth, frames, strict=True):
        for box in rows.box[rows._frame_index == frame]:
            left, top = (box[:2] * zoom - 1).clip(0).astype(int)
            right, bottom = ((box[:2] + box[2:]) * zoom + 2).clip(0).astype(int)
            own[top:bottom, left:right] = np.nan
    return Views(
        intrinsics=saved.intrinsics[entries] / [[stride], [stride], [1]],
        extrinsics=saved.extrinsics[entries],
        depth=depth,
        confidence=None,
    )


def check_unit(file: SavedViews, rows: Detections | Tracks, cuts: Host) -> list[Notice]:
    """Refuses poses whose translations are clearly not in the unit of the depth."""
    pairs = _pairs(np.flatnonzero(file.entries >= 0), rows.frames.time, cuts)
    if file.saved.count == 1 or not len(pairs):
        return []
    frames = np.unique(pairs)
    seen = _background(file, rows, frames)
    k, poses, depth = seen.intrinsics, seen.extrinsics, seen.depth
    views = [
        Views(intrinsics=k[pair], extrinsics=poses[pair], depth=depth[pair], confidence=None)
        for pair in frames.searchsorted(pairs)
    ]
    if (better := better_factor(views)) is None:
        return []
    factor, is_clear = better
    message = (
        f"its depth fits better with translations {factor:g} times as long; "
        "save camera-from-world poses in the unit of the depth"
    )
    if is_clear:
        with naming(file.path):
            raise refusal(message)
    return [Notice("doubtful_poses", f"{file.path}: {message}")]


def _motion(to_rays: Host, centres: Host, nearness: float, size: tuple[int, int]) -> float:
    """About how far the background strays in the picture, in radians, by turning and by travel."""
    rays = np.c_[_PLACES * size, np.ones(len(_PLACES))] @ to_rays.mT
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    turn = np.linalg.norm(rays - rays[0], axis=-1).mean(axis=1)
    return float((turn + nearness * np.linalg.norm(centres - centres[0], axis=1)).max())


def _is_unexplained(file: SavedViews, stretch: Stretch, size: tuple[int, int]) -> bool:
    entries = file.entries[stretch.first : stretch.end]
    if stretch.motion not in ("rotating", "travelling") or (known := entries >= 0).sum() < 2:
        return False
    nearness = float(np.median(stretch.points[:, 6])) if len(stretch.points) else 0
    in_video = _motion(stretch.to_rays[known], stretch.centres[known], nearness, size)
    if in_video < _NOTABLE_MOTION:
        return False
    saved, entries = file.saved, entries[known]
    with naming(file.path):
        depth = next(saved.depth.read(entries[:1], verify=False))
    if not len(depth := depth[is_known(depth)]):
        return False
    poses = inverted(saved.extrinsics[entries])
    to_rays = poses[..., :3] @ np.linalg.inv(saved.intrinsics[entries])
    nearness = 1 / float(np.median(depth.astype(float)))
    in_file = _motion(to_rays, poses[..., 3], nearness, saved.depth.shape[::-1])
    return in_video > _CLEARLY_MORE * in_file


def unexplained_motion(
    file: SavedViews, rows: Detections | Tracks, scene: Scene | None
) -> list[Notice]:
    """No refusal, since a crowd that fills the picture can pass for a moving background."""
    assert rows.size
    if scene is None or not any(_is_unexplained(file, s, rows.size) for s in scene.stretches):
        return []
    message = (
        f"{file.path}: its cameras hardly move where the video's does, so that motion reads as "
        "walking; save each frame's own pose, in the unit of the depth"
    )
    return [Notice("still_cameras", message)]
