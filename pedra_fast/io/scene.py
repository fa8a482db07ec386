"""The file in which `pedra track` keeps a video's cuts and cameras, beside its tracks."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..data import CameraMotion, CameraSegment, Detections, Tracks
from ..data.columns import checked_floats, checked_integers, checked_size
from ..data.scene import MotionType
from ..errors import InputError, first_line
from ..kernels.arrays import NDArray
from .output import write_atomically
from .text import read_text

_CAMERA_VERSION = 1
_MAX_JSON_BYTES = 1 << 28
# The fields of CameraSegment that the file stores under another name.
_JSON_KEYS = {"log_focal_std": "focal_spread", "reprojection_error": "misfit"}


def camera_sidecar_path(tracks: Path) -> Path:
    return tracks.with_name(tracks.name + ".camera.json")


def camera_motion_json(motion: CameraMotion, size: tuple[int, int] | None) -> str:
    segments = [
        {_JSON_KEYS.get(field, field): value for field, value in asdict(segment).items()}
        for segment in motion.segments
    ]
    document = {
        "version": _CAMERA_VERSION,
        "size": size,
        "cuts": motion.cuts,
        "stretches": segments,
    }
    return json.dumps(document, default=np.ndarray.tolist)


def write_camera_motion(path: Path, tracks: Tracks, motion: CameraMotion | None) -> None:
    """Writes the sidecar of the MOT file at `path`. Without `motion`, removes a stale one."""
    if motion is None:
        camera_sidecar_path(path).unlink(missing_ok=True)
    else:
        write_atomically(camera_sidecar_path(path), camera_motion_json(motion, tracks.size) + "\n")


def _positive(name: str, value: Any) -> float:
    if not 1e-6 < float(value) < 1e9:
        raise InputError(f"{name}: expected a positive number, got {value}")
    return float(value)


def _parse_segment(entry: dict[str, Any], pixel_scale: NDArray) -> CameraSegment:
    """`pixel_scale` [2] takes the boxes' present pixels to those of the file."""
    to_rays, log_focal_std = (
        checked_floats("to_rays", entry["to_rays"], ("S", 3, 3)),
        entry["focal_spread"],
    )
    if entry["motion"] not in get_args(MotionType) or not (np.linalg.det(to_rays) > 1e-30).all():
        raise InputError("a segment has no known motion, or no camera")
    return CameraSegment(
        first=int(entry["first"]),
        motion=entry["motion"],
        to_rays=to_rays * np.r_[pixel_scale, 1],
        centres=checked_floats("centres", entry["centres"], (len(to_rays), 3)),
        focal=_positive("focal", entry["focal"]) / float(np.sqrt(pixel_scale.prod())),
        log_focal_std=None if log_focal_std is None else _positive("focal_spread", log_focal_std),
        lines=checked_floats("lines", entry["lines"], ("L", 2, 3)),
        points=checked_floats("points", entry["points"], ("P", 8)),
        reprojection_error=float(checked_floats("misfit", [entry["misfit"]], (1,))[0]),
    )


def parse_camera_motion(text: str, rows: Detections | Tracks) -> CameraMotion:
    document = json.loads(text)
    if document["version"] != _CAMERA_VERSION:
        raise InputError(f"its version is {document['version']}, which needs a newer pedra_fast")
    cuts, size = (
        checked_integers("cuts", document["cuts"], ("C",)),
        checked_size("size", document["size"]),
    )
    pixel_scale = np.divide(size, rows.size or size)
    segments = tuple(_parse_segment(entry, pixel_scale) for entry in document["stretches"])
    firsts, ends = np.array([(s.first, s.end) for s in segments]).T
    after_cut = firsts[1:] == ends[:-1]
    fits = (
        (firsts[0], ends[-1]) == (0, len(rows.frames))
        and (firsts < ends).all()
        and (after_cut | (firsts[1:] == ends[:-1] - 1)).all()
        and np.array_equal(firsts[1:][after_cut], cuts)
    )
    if not fits:
        raise InputError("it is of other frames")
    return CameraMotion(cuts=cuts, solve=lambda: segments)


def read_camera_motion(path: Path, rows: Tracks) -> CameraMotion | None:
    """Reads the sidecar of the MOT file at `path`, if there is one."""
    if not (sidecar := camera_sidecar_path(path)).is_file():
        return None
    try:
        return parse_camera_motion(read_text(sidecar, _MAX_JSON_BYTES), rows)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{sidecar.name} beside it cannot be read ({cause}); "
            "track the video again, or remove that file",
            code="bad_sequence_info",
        ) from None
