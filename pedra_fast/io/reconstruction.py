"""Cameras and depth from another tool, in an .npz file. docs/inputs.md gives its keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data import Views
from ..data.columns import checked_size, wholes
from ..kernels.arrays import NDArray
from .archive import Stored, refusal, stored_arrays
from .cameras import decoded_poses, inverted, resized
from .convention import are_inverted, is_known

VERSION = 1
MOST_FRAMES, MOST_MAP_PIXELS = 1_000_000, 4096 * 4096
# Our name for each array, and then those of VGGT, MegaSaM and Depth Anything 3.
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
# Half precision leaves a rotation this far from one.
_ROTATION_SLACK = 0.03
# The principal point is at most this share of the picture from its centre.
_OFF_CENTRE = 0.15
# One that is off by over this factor and so many pixels, alike on both axes, is for another size.
_OTHER_SIZE, _OTHER_PIXELS, _ALIKE = 0.04, 2, 0.025
# The poses are tried on the first map and this one, which still show the same scene.
_LATER_MAP = 20


@dataclass(frozen=True)
class Maps:
    """[count, h, w], left in the file."""

    stored: Stored
    count: int
    shape: tuple[int, int]

    @classmethod
    def of(cls, stored: Stored) -> "Maps":
        # VGGT puts a batch of one before the frames, and a channel of one after the pixels.
        *frames, height, width = [1, 1, *(side for side in stored.shape if side != 1)][-3:]
        if np.not_equal(stored.shape, 1).sum() not in (2, 3) or min(height, width, *frames) < 1:
            raise refusal(f"{stored.name} has the shape {list(stored.shape)}; save [S, h, w]")
        if frames[0] > MOST_FRAMES or height * width > MOST_MAP_PIXELS:
            raise refusal(
                f"{stored.name} has {frames[0]:,} maps of {width}x{height}; the limits are "
                f"{MOST_FRAMES:,} maps and 4096x4096 pixels in all, so split or scale it",
                "too_large",
            )
        return cls(stored, frames[0], (height, width))

    def read(self, indices: NDArray, *, verify: bool = True) -> Iterator[NDArray]:
        """`indices` increase. A single map serves them all."""
        if self.count == 1:
            return iter([self.stored.whole().reshape(self.shape)] * len(indices))
        return self.stored.parts(indices.tolist(), self.shape, verify=verify)


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    count: int  # of frames; 1 where one camera and one map serve them all
    numbers: NDArray | None  # [count], where the file names its frames
    intrinsics: NDArray  # [count, 3, 3], in the pixels of `depth`
    extrinsics: NDArray  # [count, 3, 4]
    depth: Maps
    confidence: Maps | None
    metres_per_unit: float | None
    metric_depth: Maps | None
    metric_entries: NDArray  # which of the `count` frames each map of `metric_depth` shows


def _small(stored: Stored, *shapes: tuple[int, ...]) -> NDArray:
    """[S, *shape], for one of `shapes`, from an array that may lack S or have a batch before it."""
    for shape in shapes:
        before = stored.shape[: len(stored.shape) - len(shape)]
        fits = (*before, *shape) == stored.shape and np.not_equal(before, 1).sum() <= 1
        if fits and 0 < stored.size <= MOST_FRAMES * np.prod(shape):
            values = stored.whole().astype(float).reshape(-1, *shape)
            if len(bad := np.argwhere(~(np.abs(values) < 1e12))):
                raise refusal(
                    f"{stored.name}[{bad[0, 0]}] is not finite; "
                    "leave that frame out, and name the others in `frames`"
                )
            return values
    wanted = " or ".join(str(["S", *shape]).replace("'", "") for shape in shapes)
    raise refusal(f"{stored.name} has the shape {list(stored.shape)}; save {wanted}")


def _number(stored: Stored) -> float:
    if stored.size != 1 or not 0 < (value := float(stored.whole().item())) < np.inf:
        raise refusal(f"{stored.name} is not one positive number; mend it or leave it out")
    return value


def _frame_numbers(stored: Stored, count: int) -> NDArray:
    numbers = wholes(stored.name, _small(stored, ()), ("S",))
    if len(numbers) != count or numbers[0] < 1 or (np.diff(numbers) <= 0).any():
        raise refusal(
            f"{stored.name} must hold {count} frame numbers that increase and are counted from 1, "
            f"but holds {len(numbers)}, starting with {numbers[0]}; mend it"
        )
    return numbers


def _meant_size(centre: NDArray, size: NDArray) -> NDArray:
    """The size that intrinsics are for, by their principal point, counted from the corner."""
    factors = 2 * centre / size
    is_off = np.abs(factors - 1) > np.maximum(_OTHER_SIZE, 2 * _OTHER_PIXELS / size)
    return 2 * centre if is_off.all() and np.ptp(factors) <= _ALIKE else size


def _intrinsics(arrays: dict[str, Stored], map_size: NDArray) -> NDArray:
    k, size = _small(arrays["intrinsics"], (3, 3)), map_size
    if "intrinsics_size" in arrays:
        size = np.array(checked_size("intrinsics_size", _small(arrays["intrinsics_size"], (2,))[0]))
    if (k[:, [0, 1], [0, 1]] <= 0).any() or (k[:, 2] != (0, 0, 1)).any() or k[:, 1, 0].any():
        raise refusal(
            "intrinsics are no camera matrices; save [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
        )
    if (np.abs((k[:, :2, 2] + 0.5) / size - 0.5) > _OFF_CENTRE).any():
        raise refusal(
            f"intrinsics put the centre at ({k[0, 0, 2]:.4g}, {k[0, 1, 2]:.4g}) of "
            f"{size[0]}x{size[1]} pixels; save the [width, height] that they are for "
            "as `intrinsics_size`"
        )
    if "intrinsics_size" not in arrays:
        size = _meant_size(np.median(k[:, :2, 2], axis=0) + 0.5, size)
    return resized(k, map_size / size)


def _extrinsics(stored: Stored) -> NDArray:
    poses = _small(stored, (3, 4), (4, 4))
    left, stretch, right = np.linalg.svd(poses[:, :3, :3])
    bad = (np.abs(stretch - 1) > _ROTATION_SLACK).any(axis=1) | (np.linalg.det(left @ right) < 0)
    bad |= (np.abs(poses[:, 3:] - (0, 0, 0, 1)) > _ROTATION_SLACK).any(axis=(1, 2))
    if bad.any():
        raise refusal(
            f"{stored.name}[{bad.argmax()}] is no rotation and translation; save matrices [R | t]"
        )
    return np.dstack([left @ right, poses[:, :3, 3]])


def _cameras(arrays: dict[str, Stored], size: NDArray) -> tuple[NDArray, NDArray]:
    """For maps of `size`."""
    if "intrinsics" in arrays and (poses := arrays.get("extrinsics") or arrays.get("cam_c2w")):
        intrinsics, given = _intrinsics(arrays, size), _extrinsics(poses)
        return intrinsics, given if "extrinsics" in arrays else inverted(given)
    if cameras := decoded_poses(_small(arrays["pose_enc"], (9,)), size.tolist(), size.tolist()):
        return cameras
    raise refusal("pose_enc is not VGGT's; save intrinsics and extrinsics instead")


def _arrays(path: Path) -> dict[str, Stored]:
    """By our names."""
    version = stored_arrays(path, ["version"])[0].get("version")
    if version and (number := _number(version)) > VERSION:
        raise refusal(f"its version is {number:g}, which needs a newer pedra_fast")
    ours = {name: key for key, others in _NAMES.items() for name in (*others, key)}
    found, names = stored_arrays(path, ours)
    arrays = {ours[name]: stored for name, stored in found.items()}
    for key, stored in arrays.items():
        if stored.dtype.kind == "b" and key != "confidence":
            raise refusal(f"{stored.name} holds bool; save it as one array of numbers")
    poses = "cam_c2w" if "cam_c2w" in arrays else "extrinsics"
    needed = ["depth"] if "pose_enc" in arrays else ["depth", "intrinsics", poses]
    if missing := [name for name in needed if name not in arrays]:
        raise refusal(
            f"has no array `{missing[0]}`, only {', '.join(names)[:200] or 'nothing'}; "
            "save depth, intrinsics and extrinsics under those names"
        )
    return arrays


def _metric_entries(
    arrays: dict[str, Stored], maps: Maps, numbers: NDArray | None, count: int
) -> NDArray:
    if "metric_frames" not in arrays:
        if maps.count != count:
            raise refusal(
                f"metric_depth has {maps.count} maps for {count} frames; "
                "name their frames in `metric_frames`"
            )
        return np.arange(count)
    own = _frame_numbers(arrays["metric_frames"], maps.count)
    if numbers is None or not np.isin(own, numbers).all():
        raise refusal("metric_frames must be among `frames`; save both")
    return np.asarray(numbers.searchsorted(own))


def _check_depth(depth: Maps, intrinsics: NDArray, extrinsics: NDArray, *, by_name: bool) -> None:
    """`by_name` is whether the file calls its poses extrinsics."""
    if not any(is_known(own).any() for own in depth.read(np.arange(depth.count), verify=False)):
        raise refusal(
            f"{depth.stored.name} has no positive, finite value; "
            "save distances along the camera's z, which points forward"
        )
    pair = np.array([0, min(_LATER_MAP, depth.count - 1)])
    maps = np.array(list(depth.read(pair, verify=False)), float)
    cameras = {"intrinsics": intrinsics[pair], "extrinsics": extrinsics[pair]}
    if are_inverted(Views(**cameras, depth=maps, confidence=None)):
        cause = "extrinsics are world-from-camera" if by_name else "its poses are inverted"
        raise refusal(f"by its depth, {cause}; save their inverses")


def read_reconstruction(path: Path) -> Reconstruction:
    """The maps stay in the file until they are needed."""
    arrays = _arrays(path)
    maps = {n: Maps.of(arrays[n]) for n in ("depth", "confidence", "metric_depth") if n in arrays}
    intrinsics, extrinsics = _cameras(arrays, np.array(maps["depth"].shape[::-1]))

    count = maps["depth"].count
    counts = {"intrinsics": len(intrinsics), "extrinsics": len(extrinsics)}
    counts |= {"confidence": maps.get("confidence", maps["depth"]).count}
    if odd := [name for name, own in counts.items() if own not in (1, count)]:
        raise refusal(
            f"has depth for {count} frames but {odd[0]} for {counts[odd[0]]}; "
            "save one for each frame, or one for all"
        )
    if {"metres_per_unit", "metric_depth"} <= set(arrays):
        raise refusal("has both metres_per_unit and metric_depth; leave one out")
    numbers = _frame_numbers(arrays["frames"], count) if "frames" in arrays else None
    intrinsics = np.broadcast_to(intrinsics, (count, 3, 3))
    extrinsics = np.broadcast_to(extrinsics, (count, 3, 4))
    _check_depth(maps["depth"], intrinsics, extrinsics, by_name="extrinsics" in arrays)
    metric, unit = maps.get("metric_depth"), arrays.get("metres_per_unit")
    return Reconstruction(
        count=count,
        numbers=numbers,
        intrinsics=intrinsics,
        extrinsics=extrinsics,
        depth=maps["depth"],
        confidence=maps.get("confidence"),
        metres_per_unit=_number(unit) if unit else None,
        metric_depth=metric,
        metric_entries=_metric_entries(arrays, metric, numbers, count) if metric else np.arange(0),
    )
