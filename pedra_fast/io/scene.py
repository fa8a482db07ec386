"""The file in which `pedra track` keeps a video's cuts and cameras, beside its tracks."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..data import Detections, Scene, Stretch, Tracks
from ..data.columns import checked_size, reals, wholes
from ..data.scene import Motion
from ..errors import InputError, first_line
from ..kernels.arrays import NDArray
from .output import write_atomically
from .text import read_text

_VERSION = 1
_LARGEST_FILE = 1 << 28


def scene_path(tracks: Path) -> Path:
    return tracks.with_name(tracks.name + ".camera.json")


def scene_document(scene: Scene, size: tuple[int, int] | None) -> str:
    stretches = list(map(asdict, scene.stretches))
    document = {"version": _VERSION, "size": size, "cuts": scene.cuts, "stretches": stretches}
    return json.dumps(document, default=np.ndarray.tolist)


def write_scene(path: Path, tracks: Tracks, scene: Scene | None) -> None:
    """With no scene, that of the tracks which were there before goes."""
    if scene is None:
        scene_path(path).unlink(missing_ok=True)
    else:
        write_atomically(scene_path(path), scene_document(scene, tracks.size) + "\n")


def _positive(name: str, value: Any) -> float:
    if not 1e-6 < float(value) < 1e9:
        raise InputError(f"{name}: expected a positive number, got {value}")
    return float(value)


def _stretch(entry: dict[str, Any], shrunk: NDArray) -> Stretch:
    """`shrunk` takes the pixels that the boxes are now in to those of the file."""
    to_rays, spread = reals("to_rays", entry["to_rays"], ("S", 3, 3)), entry["focal_spread"]
    if entry["motion"] not in get_args(Motion) or not (np.linalg.det(to_rays) > 1e-30).all():
        raise InputError("a stretch has no known motion, or no camera")
    return Stretch(
        first=int(entry["first"]),
        motion=entry["motion"],
        to_rays=to_rays * np.r_[shrunk, 1],
        centres=reals("centres", entry["centres"], (len(to_rays), 3)),
        focal=_positive("focal", entry["focal"]) / float(np.sqrt(shrunk.prod())),
        focal_spread=None if spread is None else _positive("focal_spread", spread),
        lines=reals("lines", entry["lines"], ("L", 2, 3)),
        points=reals("points", entry["points"], ("P", 8)),
        misfit=float(reals("misfit", [entry["misfit"]], (1,))[0]),
    )


def parse_scene(text: str, rows: Detections | Tracks) -> Scene:
    document = json.loads(text)
    if document["version"] != _VERSION:
        raise InputError(f"its version is {document['version']}, which needs a newer pedra_fast")
    cuts, size = wholes("cuts", document["cuts"], ("C",)), checked_size("size", document["size"])
    shrunk = np.divide(size, rows.size or size)
    stretches = tuple(_stretch(entry, shrunk) for entry in document["stretches"])
    firsts, ends = np.array([(s.first, s.end) for s in stretches]).T
    after_cut = firsts[1:] == ends[:-1]
    fits = (
        (firsts[0], ends[-1]) == (0, len(rows.frames))
        and (firsts < ends).all()
        and (after_cut | (firsts[1:] == ends[:-1] - 1)).all()
        and np.array_equal(firsts[1:][after_cut], cuts)
    )
    if not fits:
        raise InputError("it is of other frames")
    return Scene(cuts=cuts, solve=lambda: stretches)


def read_scene(path: Path, rows: Tracks) -> Scene | None:
    """That of the MOT file at `path`, if it has one."""
    if not (beside := scene_path(path)).is_file():
        return None
    try:
        return parse_scene(read_text(beside, _LARGEST_FILE), rows)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{beside.name} beside it cannot be read ({cause}); "
            "track the video again, or remove that file",
            code="bad_sequence_info",
        ) from None
