"""The Stanford Drone Dataset: id, a box's corners, frame, lost, occluded, generated, label."""

import math
import os
import re
from pathlib import Path

import numpy as np

from ...data import PERSON, Notice, Trajectories
from ...errors import InputError
from ..options import ReadOptions, missing_fps_error
from ..text import read_text
from .filters import is_person
from .table import TextTable

WIDTH = 10
SCALES_FILE = "estimated_scales.yaml"

_FPS = 30
_CLASSES = (PERSON, "biker", "skater", "cart", "car", "bus")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FRAME, _LOST, _LABEL = 5, 6, 9
_MAX_SCALES_BYTES = 1 << 20
# As hyang_video7.txt, or as the data set has it: hyang/video7/annotations.txt.
_SCENE = re.compile(r"([a-z]+)[-_/](video\d+)(?:/annotations)?$", re.IGNORECASE)


def is_sdd(table: TextTable) -> bool:
    if table.width != WIDTH or table.has_numbers(_LABEL):
        return False
    return all(
        np.isin(table.numbers(column, "a flag"), (0, 1)).all() for column in range(_LOST, _LABEL)
    )


def _match_scene(path: Path) -> re.Match[str] | None:
    return _SCENE.search(path.absolute().as_posix().removesuffix(path.suffix))


def find_scales_file(path: str) -> str | None:
    """OpenTraj's scales file, searched up to the folder above `annotations/hyang/video7`."""
    if "video" not in path.lower() and "annotations" not in path.lower():
        return None
    if not _match_scene(Path(path)):
        return None
    files = (str(folder / SCALES_FILE) for folder in Path(path).absolute().parents[:4])
    return next(filter(os.path.isfile, files), None)


def _listed_scale(path: Path) -> tuple[float, str] | None:
    """The metres per pixel, and a description of their source."""
    if not (file := find_scales_file(str(path))) or not (scene := _match_scene(path)):
        return None
    import yaml

    try:
        listed = yaml.safe_load(read_text(Path(file), _MAX_SCALES_BYTES))
        entry = {str(name).lower(): videos for name, videos in listed.items()}[scene[1].lower()]
        entry = entry[scene[2].lower()]
        scale, certainty = float(str(entry["scale"])), float(entry.get("certainty", "nan"))
        cause = None if 0 < scale < math.inf else f"gives the scale {scale:g}"
    except (yaml.YAMLError, InputError, OSError, RecursionError):
        cause = "cannot be read as YAML"
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        cause = "gives no scale"
    if cause:
        raise InputError(
            f"{file} {cause} for {scene[1]} {scene[2]}; fix it, or pass a pixel's length, "
            "such as --unit 37mm",
            code="bad_unit",
        )
    return scale, SCALES_FILE + ("" if math.isnan(certainty) else f", certainty {certainty:g}")


def read_sdd(
    path: Path, table: TextTable, options: ReadOptions
) -> tuple[Trajectories, list[Notice]]:
    """The camera looks straight down, so a position is a box's centre."""
    if table.width < WIDTH:
        raise InputError(
            f"has {table.width} columns, but sdd needs {WIDTH}; check --format",
            code="missing_column",
        )
    scale, listed, notices = options.pixel_length(), None, []
    if scale is None:
        if (listed := _listed_scale(path)) is None:
            raise InputError(
                "is in pixels; pass the length of one, such as --unit 37mm, or name the file like "
                f"hyang_video7.txt and put OpenTraj's {SCALES_FILE} beside it",
                code="bad_unit",
            )
        scale = listed[0]
        notices.append(Notice("unit_of_data_set", f"a pixel is {scale:.4g} m, by {listed[1]}"))
    if options.fps is None:
        # Other data sets were annotated with the same tool, at other rates.
        if not listed and options.format != "sdd":
            raise missing_fps_error()
        message = f"read at the Stanford Drone Dataset's {_FPS} frames a second; --fps overrides it"
        notices.append(Notice("fps_of_data_set", message))

    corners = [table.numbers(column, name) for column, name in enumerate(_CORNERS, 1)]
    lost = table.numbers(_LOST, "lost")
    table.reject_rows(~np.isin(lost, (0, 1)), _LOST, "lost", "expected 0 or 1")
    for column, name in enumerate(_CORNERS, 1):
        table.reject_rows(
            np.isnan(corners[column - 1]), column, name, "expected a number of pixels"
        )
    if not (visible := lost == 0).any():
        raise InputError("every row is marked as lost; check the seventh column", code="no_rows")
    names, label = np.unique(table.words(_LABEL, "label")[visible], return_inverse=True)
    classes = [PERSON if is_person(name) else name for name in names.tolist()]
    if (other := ~np.isin(classes, _CLASSES)[label]).any():
        first = int(other.argmax())
        message = (
            f"{other.sum()} rows have a label that the data set does not use, and are not scored, "
            f"as {str(names[label[first]])!r} on line {table.lines[visible][first]}; "
            "label people Pedestrian"
        )
        notices.append(Notice("unknown_labels", message))
    box = np.column_stack(corners)[visible]
    trajectories = Trajectories(
        frame=table.integers(_FRAME, "frame")[visible],
        id=table.ids(0)[visible],
        xy=(box[:, :2] + box[:, 2:]) / 2 * scale,
        fps=options.fps or _FPS,
        label=label,
        classes=classes,
    )
    return trajectories, notices
