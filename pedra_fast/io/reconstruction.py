"""Reads cameras and depth from another tool's .npz file. docs/inputs.md lists its arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data import Views
from ..data.columns import checked_integers, checked_size
from ..kernels.arrays import NDArray
from .npz import NpzArray, open_arrays, reconstruction_error
from .poses import (
    decode_vggt_poses,
    invert_poses,
    is_valid_depth,
    poses_are_inverted,
    resize_intrinsics,
)

VERSION = 1
MAX_FRAMES, MAX_MAP_PIXELS = 1_000_000, 4096 * 4096
# Each array's canonical name, and its aliases in VGGT, MegaSaM and Depth Anything 3.
_NAMES = {
    "depth": ("depth_map", "depths"),
    "confidence": ("depth_conf", "conf"),
    "intrinsics": ("intrinsic",),
    "extrinsics": ("extrinsic",),
    "cam_c2w": (),
    "pose_enc": (),
    "intrinsics_size": (),
    "frames": (),
    "metres_per_unit": ("meters_per_unit",),
    "metric_depth": (),
    "metric_frames": (),
    "version": (),
}
# In half precision, a rotation's singular values are up to this far from 1.
_ROTATION_TOLERANCE = 0.03
# The largest offset of the principal point from the centre, as a fraction of the image.
_MAX_CENTRE_OFFSET = 0.15
# A principal point that is off by over this fraction and this many pixels, by the same factor on
# both axes, belongs to another image size.
_RESIZE_FRACTION, _RESIZE_PIXELS, _RESIZE_ANISOTROPY = 0.04, 2, 0.025
# The poses are checked on the first map and this one, whose views still overlap.
_CHECKED_MAP = 20


@dataclass(frozen=True)
class MapStack:
    """Depth or confidence maps [count, h, w], read from the file on demand."""

    array: NpzArray
    count: int
    shape: tuple[int, int]

    @classmethod
    def of(cls, array: NpzArray) -> "MapStack":
        # VGGT puts a batch of one before the frames, and a channel of one after the pixels.
        *frames, height, width = [1, 1, *(side for side in array.shape if side != 1)][-3:]
        if np.not_equal(array.shape, 1).sum() not in (2, 3) or min(height, width, *frames) < 1:
            raise reconstruction_error(
                f"{array.name} has the shape {list(array.shape)}; save [S, h, w]"
            )
        if frames[0] > MAX_FRAMES or height * width > MAX_MAP_PIXELS:
            raise reconstruction_error(
                f"{array.name} has {frames[0]:,} maps of {width}x{height}; the limits are "
                f"{MAX_FRAMES:,} maps and 4096x4096 pixels in all, so split or scale it",
                "too_large",
            )
        return cls(array, frames[0], (height, width))

    def read(self, indices: NDArray, *, verify: bool = True) -> Iterator[NDArray]:
        """`indices` increase. A single map serves them all."""
        if self.count == 1:
            return iter([self.array.read().reshape(self.shape)] * len(indices))
        return self.array.read_slices(indices.tolist(), self.shape, verify=verify)


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    count: int  # of frames; 1 where one camera and one map serve them all
    numbers: NDArray | None  # [count], where the file names its frames
    intrinsics: NDArray  # [count, 3, 3], in the pixels of `depth`
    extrinsics: NDArray  # [count, 3, 4]
    depth: MapStack
    confidence: MapStack | None
    metres_per_unit: float | None
    metric_depth: MapStack | None
    metric_entries: NDArray  # which of the `count` frames each map of `metric_depth` shows


def _read_batch(array: NpzArray, *shapes: tuple[int, ...]) -> NDArray:
    """Reads [S, *shape] for one of `shapes`. The array may lack S, or have a batch axis of 1."""
    for shape in shapes:
        before = array.shape[: len(array.shape) - len(shape)]
        fits = (*before, *shape) == array.shape and np.not_equal(before, 1).sum() <= 1
        if fits and 0 < array.size <= MAX_FRAMES * np.prod(shape):
            values = array.read().astype(float).reshape(-1, *shape)
            if len(bad := np.argwhere(~(np.abs(values) < 1e12))):
                raise reconstruction_error(
                    f"{array.name}[{bad[0, 0]}] is not finite; "
                    "leave that frame out, and name the others in `frames`"
                )
            return values
    wanted = " or ".join(str(["S", *shape]).replace("'", "") for shape in shapes)
    raise reconstruction_error(f"{array.name} has the shape {list(array.shape)}; save {wanted}")


def _read_scalar(array: NpzArray) -> float:
    if array.size != 1 or not 0 < (value := float(array.read().item())) < np.inf:
        raise reconstruction_error(
            f"{array.name} is not one positive number; fix it or leave it out"
        )
    return value


def _frame_numbers(array: NpzArray, count: int) -> NDArray:
    numbers = checked_integers(array.name, _read_batch(array, ()), ("S",))
    if len(numbers) != count or numbers[0] < 1 or (np.diff(numbers) <= 0).any():
        raise reconstruction_error(
            f"{array.name} must hold {count} frame numbers that increase and are counted from 1, "
            f"but holds {len(numbers)}, starting with {numbers[0]}; fix it"
        )
    return numbers


def _implied_image_size(centre: NDArray, size: NDArray) -> NDArray:
    """The image size that the intrinsics are for, given their principal point from the corner."""
    factors = 2 * centre / size
    is_off = np.abs(factors - 1) > np.maximum(_RESIZE_FRACTION, 2 * _RESIZE_PIXELS / size)
    return 2 * centre if is_off.all() and np.ptp(factors) <= _RESIZE_ANISOTROPY else size


def _read_intrinsics(arrays: dict[str, NpzArray], map_size: NDArray) -> NDArray:
    k, size = _read_batch(arrays["intrinsics"], (3, 3)), map_size
    if "intrinsics_size" in arrays:
        size = np.array(
            checked_size("intrinsics_size", _read_batch(arrays["intrinsics_size"], (2,))[0])
        )
    if (k[:, [0, 1], [0, 1]] <= 0).any() or (k[:, 2] != (0, 0, 1)).any() or k[:, 1, 0].any():
        raise reconstruction_error(
            "intrinsics are no camera matrices; save [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
        )
    if (np.abs((k[:, :2, 2] + 0.5) / size - 0.5) > _MAX_CENTRE_OFFSET).any():
        raise reconstruction_error(
            f"intrinsics put the centre at ({k[0, 0, 2]:.4g}, {k[0, 1, 2]:.4g}) of "
            f"{size[0]}x{size[1]} pixels; save the [width, height] that they are for "
            "as `intrinsics_size`"
        )
    if "intrinsics_size" not in arrays:
        size = _implied_image_size(np.median(k[:, :2, 2], axis=0) + 0.5, size)
    return resize_intrinsics(k, map_size / size)


def _read_extrinsics(array: NpzArray) -> NDArray:
    poses = _read_batch(array, (3, 4), (4, 4))
    u, singular_values, vt = np.linalg.svd(poses[:, :3, :3])
    bad = (np.abs(singular_values - 1) > _ROTATION_TOLERANCE).any(axis=1) | (
        np.linalg.det(u @ vt) < 0
    )
    bad |= (np.abs(poses[:, 3:] - (0, 0, 0, 1)) > _ROTATION_TOLERANCE).any(axis=(1, 2))
    if bad.any():
        raise reconstruction_error(
            f"{array.name}[{bad.argmax()}] is no rotation and translation; save matrices [R | t]"
        )
    return np.dstack([u @ vt, poses[:, :3, 3]])


def _read_cameras(arrays: dict[str, NpzArray], size: NDArray) -> tuple[NDArray, NDArray]:
    """The intrinsics, for maps of `size`, and the camera-from-world extrinsics."""
    if "intrinsics" in arrays and (poses := arrays.get("extrinsics") or arrays.get("cam_c2w")):
        intrinsics, given = _read_intrinsics(arrays, size), _read_extrinsics(poses)
        return intrinsics, given if "extrinsics" in arrays else invert_poses(given)
    if cameras := decode_vggt_poses(
        _read_batch(arrays["pose_enc"], (9,)), size.tolist(), size.tolist()
    ):
        return cameras
    raise reconstruction_error("pose_enc is not VGGT's; save intrinsics and extrinsics instead")


def _find_arrays(path: Path) -> dict[str, NpzArray]:
    """The file's arrays, by canonical name."""
    version = open_arrays(path, ["version"])[0].get("version")
    if version and (number := _read_scalar(version)) > VERSION:
        raise reconstruction_error(f"its version is {number:g}, which needs a newer pedra_fast")
    canonical = {name: key for key, others in _NAMES.items() for name in (*others, key)}
    present, names = open_arrays(path, canonical)
    arrays = {canonical[name]: array for name, array in present.items()}
    for key, array in arrays.items():
        if array.dtype.kind == "b" and key != "confidence":
            raise reconstruction_error(f"{array.name} holds bool; save it as one array of numbers")
    poses = "cam_c2w" if "cam_c2w" in arrays else "extrinsics"
    needed = ["depth"] if "pose_enc" in arrays else ["depth", "intrinsics", poses]
    if missing := [name for name in needed if name not in arrays]:
        raise reconstruction_error(
            f"has no array `{missing[0]}`, only {', '.join(names)[:200] or 'nothing'}; "
            "save depth, intrinsics and extrinsics under those names"
        )
    return arrays


def _metric_entries(
    arrays: dict[str, NpzArray], maps: MapStack, numbers: NDArray | None, count: int
) -> NDArray:
    if "metric_frames" not in arrays:
        if maps.count != count:
            raise reconstruction_error(
                f"metric_depth has {maps.count} maps for {count} frames; "
                "name their frames in `metric_frames`"
            )
        return np.arange(count)
    metric_numbers = _frame_numbers(arrays["metric_frames"], maps.count)
    if numbers is None or not np.isin(metric_numbers, numbers).all():
        raise reconstruction_error("metric_frames must be among `frames`; save both")
    return np.asarray(numbers.searchsorted(metric_numbers))


def _check_depth(
    depth: MapStack, intrinsics: NDArray, extrinsics: NDArray, *, named_extrinsics: bool
) -> None:
    """Rejects empty depth and inverted poses. `named_extrinsics` only chooses the message."""
    if not any(
        is_valid_depth(values).any() for values in depth.read(np.arange(depth.count), verify=False)
    ):
        raise reconstruction_error(
            f"{depth.array.name} has no positive, finite value; "
            "save distances along the camera's z, which points forward"
        )
    pair = np.array([0, min(_CHECKED_MAP, depth.count - 1)])
    maps = np.array(list(depth.read(pair, verify=False)), float)
    cameras = {"intrinsics": intrinsics[pair], "extrinsics": extrinsics[pair]}
    if poses_are_inverted(Views(**cameras, depth=maps, confidence=None)):
        cause = "extrinsics are world-from-camera" if named_extrinsics else "its poses are inverted"
        raise reconstruction_error(f"by its depth, {cause}; save their inverses")


def read_reconstruction(path: Path) -> Reconstruction:
    """Reads and checks the cameras. The maps stay in the file until they are needed."""
    arrays = _find_arrays(path)
    maps = {
        n: MapStack.of(arrays[n]) for n in ("depth", "confidence", "metric_depth") if n in arrays
    }
    intrinsics, extrinsics = _read_cameras(arrays, np.array(maps["depth"].shape[::-1]))

    count = maps["depth"].count
    counts = {"intrinsics": len(intrinsics), "extrinsics": len(extrinsics)}
    counts |= {"confidence": maps.get("confidence", maps["depth"]).count}
    if mismatched := [name for name, length in counts.items() if length not in (1, count)]:
        raise reconstruction_error(
            f"has depth for {count} frames but {mismatched[0]} for {counts[mismatched[0]]}; "
            "save one for each frame, or one for all"
        )
    if {"metres_per_unit", "metric_depth"} <= set(arrays):
        raise reconstruction_error("has both metres_per_unit and metric_depth; leave one out")
    numbers = _frame_numbers(arrays["frames"], count) if "frames" in arrays else None
    intrinsics = np.broadcast_to(intrinsics, (count, 3, 3))
    extrinsics = np.broadcast_to(extrinsics, (count, 3, 4))
    _check_depth(maps["depth"], intrinsics, extrinsics, named_extrinsics="extrinsics" in arrays)
    metric, unit = maps.get("metric_depth"), arrays.get("metres_per_unit")
    return Reconstruction(
        count=count,
        numbers=numbers,
        intrinsics=intrinsics,
        extrinsics=extrinsics,
        depth=maps["depth"],
        confidence=maps.get("confidence"),
        metres_per_unit=_read_scalar(unit) if unit else None,
        metric_depth=metric,
        metric_entries=_metric_entries(arrays, metric, numbers, count) if metric else np.arange(0),
    )
