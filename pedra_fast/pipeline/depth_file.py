"""Checks a reconstruction file: against its clip's frames and size, its depth, and the video."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..data import CameraMotion, CameraSegment, Detections, Tracks, Views
from ..errors import InputError, naming_file
from ..io.npz import reconstruction_error
from ..io.poses import better_translation_scale, is_valid_depth
from ..io.reconstruction import Reconstruction, read_reconstruction
from ..kernels import backproject_points
from ..kernels.arrays import NDArray

# Pixels that are further from square than this show that the maps are cropped or padded.
_MAX_PIXEL_ASPECT = 1.15
_MAX_MAPS_PER_FRAME = 1.5
_PAIRS, _PAIR_SECONDS, _MAP_SIDE = 6, 2, 400
# The file's and the video's optical flow may differ by this fraction of the longer one, and by
# this fraction of the frame.
_FLOW_ERROR, _NOTABLE_FLOW = 0.35, 0.008
_GRID = np.dstack(np.meshgrid(*[np.linspace(0.05, 0.95, 12)] * 2)).reshape(-1, 2)


def _entries(
    saved: Reconstruction, wanted: NDArray, analysed: NDArray, total: int | None
) -> NDArray:
    """The file's entry for each of the frames that are numbered `wanted`, or -1."""
    if saved.count == 1 and saved.numbers is None:
        return np.zeros(len(wanted), np.int64)
    numbers = saved.numbers
    if numbers is None:
        if saved.count == total or (total is None and saved.count >= wanted[-1] and wanted[0] > 0):
            numbers = np.arange(1, saved.count + 1)
        elif saved.count == len(analysed):
            numbers = analysed
        else:
            clip = f"the video has {total}, of which {len(analysed)} are analysed"
            clip = clip if total else f"the boxes are in {len(wanted)}, up to frame {wanted[-1]}"
            raise reconstruction_error(
                f"has {saved.count} frames, but {clip}; name its frames in an array `frames`"
            )
    if total is not None and numbers[-1] > total:
        raise reconstruction_error(
            f"names frame {numbers[-1]}, but the video has {total}; give the video's file"
        )
    if not (shared := np.isin(wanted, numbers)).any():
        raise reconstruction_error(
            "has none of the frames that are analysed; reconstruct those, or all"
        )
    return np.where(shared, numbers.searchsorted(wanted), -1)


def _refuse_spare_maps(saved: Reconstruction, last: int, total: int | None) -> None:
    """Without a video, nothing else shows that the maps are at another rate than the boxes."""
    if not total and saved.numbers is None and saved.count > _MAX_MAPS_PER_FRAME * (last + 1):
        raise reconstruction_error(
            f"has {saved.count} maps, but the boxes end at frame {last}, so their rates may "
            "differ; name each map's frame in an array `frames`"
        )


@dataclass(frozen=True)
class DepthFile:
    """A reconstruction file that is known to fit its clip."""

    path: Path
    saved: Reconstruction
    entries: NDArray  # for each analysed frame, or -1

    @classmethod
    def open(
        cls, path: Path, rows: Detections | Tracks, analysed: NDArray, total: int | None
    ) -> Self:
        """`analysed` numbers the frames that are usually analysed, of a video's `total`."""
        frame_numbers, size = rows.frames.number, rows.size
        if size is None:
            raise InputError(
                "the depth method needs the image's size; pass --size WxH", code="missing_size"
            )
        with naming_file(path):
            saved = read_reconstruction(path)
            (height, width), k = saved.depth.shape, saved.intrinsics
            stretch = np.median(k[:, 0, 0] / k[:, 1, 1]) * (size[0] / width) / (size[1] / height)
            if not 1 / _MAX_PIXEL_ASPECT < stretch < _MAX_PIXEL_ASPECT:
                raise reconstruction_error(
                    f"its {width}x{height} maps do not cover the {size[0]}x{size[1]} image; "
                    "save maps that are neither cropped nor padded"
                )
            entries = _entries(saved, frame_numbers, analysed, total)
            _refuse_spare_maps(saved, frame_numbers[-1], total)
        return cls(path, saved, entries)


def _pairs(frames: NDArray, time: NDArray, cuts: NDArray) -> NDArray:
    """[P, 2], spread over the clip. Each is of one shot."""
    pairs: list[tuple[int, int]] = []
    for shot in np.split(frames, frames.searchsorted(cuts)):
        if len(shot) > 1:
            apart = min(time[shot].searchsorted(time[shot[0]] + _PAIR_SECONDS), 2 * len(shot) // 3)
            pairs += zip(shot[:-apart], shot[apart:], strict=True)
    picks = np.unique(np.linspace(0, len(pairs) - 1, min(_PAIRS, len(pairs))).astype(int))
    return np.array([pairs[pick] for pick in picks], np.int64)


def _background(file: DepthFile, rows: Detections | Tracks, frames: NDArray) -> Views:
    """Small maps without the people, who would vouch for a still camera if it follows them."""
    assert rows.size
    saved, entries = file.saved, file.entries[frames]
    stride = -(-max(saved.depth.shape) // _MAP_SIDE)
    with naming_file(file.path):
        maps = saved.depth.read(entries, verify=False)
        depth = np.array([full[::stride, ::stride].astype(float) for full in maps])
    zoom = np.divide(saved.depth.shape[::-1], rows.size) / stride
    for depth_map, frame in zip(depth, frames, strict=True):
        for box in rows.box[rows._frame_index == frame]:
            left, top = (box[:2] * zoom - 1).clip(0).astype(int)
            right, bottom = ((box[:2] + box[2:]) * zoom + 2).clip(0).astype(int)
            depth_map[top:bottom, left:right] = np.nan
    return Views(
        intrinsics=saved.intrinsics[entries] / [[stride], [stride], [1]],
        extrinsics=saved.extrinsics[entries],
        depth=depth,
        confidence=None,
    )


def check_unit(file: DepthFile, rows: Detections | Tracks, cuts: NDArray) -> None:
    """Refuses poses whose translations are not in the unit of the depth."""
    pairs = _pairs(np.flatnonzero(file.entries >= 0), rows.frames.time, cuts)
    if file.saved.count == 1 or not len(pairs):
        return
    frames = np.unique(pairs)
    background = _background(file, rows, frames)
    k, poses, depth = background.intrinsics, background.extrinsics, background.depth
    views = [
        Views(intrinsics=k[pair], extrinsics=poses[pair], depth=depth[pair], confidence=None)
        for pair in frames.searchsorted(pairs)
    ]
    if (factor := better_translation_scale(views)) is not None:
        with naming_file(file.path):
            raise reconstruction_error(
                f"its depth fits better with translations {factor:g} times as long; "
                "save camera-from-world poses in the unit of the depth"
            )


def _pixels(points: NDArray) -> NDArray:
    """Of homogeneous points. NaN behind the camera."""
    return np.asarray(points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan))


def _background_in_video(
    stretch: CameraSegment, pair: NDArray, size: tuple[int, int]
) -> list[NDArray]:
    """Where points of the background are in both frames."""
    to_rays, centres = stretch.to_rays[pair - stretch.first], stretch.centres[pair - stretch.first]
    if len(stretch.points):
        origin, ray, inverse_depth = np.hsplit(stretch.points[:, :7], [3, 6])
    else:
        ray = np.c_[_GRID * size, np.ones(len(_GRID))] @ to_rays[0].T
        origin = inverse_depth = np.zeros_like(ray)
    views = zip(np.linalg.inv(to_rays), centres, strict=True)
    return [_pixels((ray + inverse_depth * (origin - c)) @ to_pixels.T) for to_pixels, c in views]


def _flows(
    file: DepthFile, rows: Detections | Tracks, stretch: CameraSegment, pair: NDArray
) -> NDArray:
    """[2, P, 2]: by the video and by the file, as fractions of the frame's longer side."""
    assert rows.size
    start, end = _background_in_video(stretch, pair, rows.size)
    inside = ((start >= 0) & (start < rows.size)).all(axis=1)
    start, end, views = start[inside], end[inside], _background(file, rows, pair)
    zoom = np.divide(views.depth.shape[:0:-1], rows.size)
    depth = views.depth[0, *(start * zoom).astype(int).T[::-1]]
    known = is_valid_depth(depth) & (depth < 1e12)
    first = np.zeros(known.sum(), np.int64)
    start, end, cameras = start[known], end[known], (views.intrinsics, views.extrinsics)
    world = backproject_points(start * zoom - 0.5, depth[known], first, *cameras)
    pose = views.extrinsics[1]
    by_file = (_pixels((world @ pose[:, :3].T + pose[:, 3]) @ views.intrinsics[1].T) + 0.5) / zoom
    flows = (np.array([end, by_file]) - start) / max(rows.size)
    return np.asarray(flows[:, np.isfinite(flows).all(axis=(0, 2))])


def check_motion(file: DepthFile, rows: Detections | Tracks, scene: CameraMotion) -> None:
    """Refuses cameras that move the background otherwise than the video shows, since the difference
    would read as walking."""
    known, flows = np.flatnonzero(file.entries >= 0), []
    moving = [s for s in scene.segments if s.motion in ("rotating", "travelling")]
    for stretch in moving[:: len(moving) // _PAIRS + 1]:
        frames = known[(known >= stretch.first) & (known < stretch.end)]
        pairs = _pairs(frames, rows.frames.time, np.arange(0))
        flows += [_flows(file, rows, stretch, pair) for pair in pairs[:: 1 + (len(moving) > 1)]]
    if not sum(flow.size for flow in flows):
        return
    video, saved = np.concatenate(flows, axis=1)
    in_video, in_file, error = np.median(np.linalg.norm([video, saved, video - saved], axis=2), 1)
    if error > max(_FLOW_ERROR * max(in_video, in_file), _NOTABLE_FLOW):
        with naming_file(file.path):
            raise reconstruction_error(
                f"its cameras move the background {in_file / max(in_video, 1e-9):.2f} times as far "
                "as the video's does, or another way; save each frame's pose in OpenCV's axes "
                "and the depth's unit, or set geometry.still_camera if the camera does stand still"
            )
