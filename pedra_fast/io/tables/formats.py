"""Detects a table's format and the roles of its columns, and calls the format's reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data import Detections, Notice, Tracks, Trajectories
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..options import FORMATS, ReadOptions
from . import mot, sdd
from .edinburgh import is_edinburgh, read_edinburgh
from .header import TableHeader, parse_header
from .table import TextTable, parse_table, plain_numbers, read_table_text
from .trajectories import read_trajectories

Columns = dict[str, int]  # the index of each role, such as "frame" or "x"

_BOX = ("left", "top", "width", "height")
LAYOUTS = {
    "mot": {role: column for column, role in enumerate(("frame", "id", *_BOX, "score"))},
    "obsmat": {"frame": 0, "id": 1, "x": 2, "y": 4},
    "sgan": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "csv": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "petrack": {"id": 0, "frame": 1, "x": 2, "y": 3},
    # MOT15's ground truth. MOT16 and later have nine columns, with class and visibility here.
    "mot-world": {"frame": 0, "id": 1, "valid": 6, "x": 7, "y": 8, "z": 9},
}
# Layouts are inferred from at most this many rows.
_SAMPLE_ROWS = 2000
# Frame and id are swapped if that makes the tracks this many times smoother.
_MIN_SMOOTHNESS_RATIO = 3
_MAX_CLASSES, _MIN_HEIGHT_CM = 100, 90
_MIN_TRAVEL_FRACTION = 0.1


def has_boxes(columns: Columns) -> bool:
    return "x" not in columns


def _unknown_format_error(cause: str, fix: str = "name the columns frame,id,x,y") -> InputError:
    return InputError(
        f"{cause}; {fix}, or pass --format with one of {', '.join(FORMATS)}, or with the columns' "
        "names in order",
        code="unknown_format",
    )


def _ambiguous_error(cause: str, one: str, other: str) -> InputError:
    return InputError(f"{cause}; if so pass {one}, and if not {other}", code="ambiguous_columns")


def _sample(table: TextTable, column: int) -> NDArray:
    """The first rows of a column as floats; all NaN if the column is not numeric."""
    cells = table.columns[column][:_SAMPLE_ROWS]
    values = plain_numbers(cells)
    if values is None:
        try:
            return table.numbers(column, "")[:_SAMPLE_ROWS]
        except InputError:
            return np.full(len(cells), np.nan)
    return values


def _columns_by_name(header: TableHeader, format_name: str | None) -> Columns:
    columns = dict(header.columns)
    names = columns.keys()
    is_sized = names >= {"width", "height"}
    if is_sized and "left" not in names and names >= {"x", "y"}:
        if format_name is None:
            raise _unknown_format_error(
                "x and y could be a box's corner or a position on the ground",
                "name a box's columns left,top,width,height",
            )
        if format_name == "mot":
            columns |= {"left": columns["x"], "top": columns["y"]}
    substitutes = [("longitude", "latitude")]
    substitutes += [("centre_x", "centre_y")] * (not is_sized or format_name not in (None, "mot"))
    for x, y in substitutes:
        if names >= {x, y} and not names >= {"x", "y"}:
            columns |= {"x": columns[x], "y": columns[y]}

    needed = ["time" if "time" in names and "frame" not in names else "frame"]
    is_box_first = "left" in names and (is_sized or not names >= {"x", "y"})
    if format_name == "mot" or (format_name is None and is_box_first) or not names & {"x", "y"}:
        is_centred = "left" not in names and "centre_x" in names
        needed += ["centre_x", "centre_y"] if is_centred else ["left", "top"]
        needed += ["right", "bottom"] if "right" in names and not is_sized else ["width", "height"]
        columns = {role: column for role, column in columns.items() if role not in ("x", "y")}
    else:
        needed += ["id", "x", "y"]
    if missing := [role for role in needed if role not in names]:
        raise InputError(
            f"the header has no column {missing[0]}; add it, or rename the one that holds it",
            code="missing_column",
        )
    return columns


def _columns_by_position(table: TextTable, name: str) -> Columns:
    columns = LAYOUTS[name]
    needed = max(column for role, column in columns.items() if role != "score") + 1
    if table.width < needed:
        raise InputError(
            f"has {table.width} columns, but {name} needs {needed}; check --format",
            code="missing_column",
        )
    return columns


def _is_yolo(table: TextTable) -> bool:
    if table.width not in (5, 6, 7) or (table.cell(0, 1) or "").isdigit():
        return False
    boxes = np.array([_sample(table, column) for column in range(1, 5)])
    return bool(((boxes >= 0) & (boxes <= 1)).all() and (boxes[0] % 1).any())


def _format_by_shape(table: TextTable) -> str:
    if table.unknown_header is not None:
        raise _unknown_format_error(
            f"the header {table.unknown_header[:80]!r} is not one that is known"
        )
    if _is_yolo(table):
        raise InputError(
            "holds YOLO labels, which are one frame's boxes as fractions of the image; score the "
            "video, or save one MOT file for it, with frame,id,left,top,width,height in pixels",
            code="unknown_format",
        )
    if table.width in (4, 5):
        return "sgan" if table.width == 4 else "petrack"
    if 6 <= table.width <= 10:
        if table.width == 8 and not table.numbers(3, "z").any():
            return "obsmat"
        if table.has_numbers(4) and table.has_numbers(5):
            sizes = table.numbers(4, "width"), table.numbers(5, "height")
            is_last_known = table.width < 10 or table.has_numbers(9)
            if is_last_known and ((sizes[0] > 0) & (sizes[1] > 0)).mean() > 0.9:
                return "mot"
    raise _unknown_format_error(f"its {table.width} unnamed columns fit no known format")


def _track_differences(values: NDArray, frame: NDArray, ids: NDArray) -> tuple[NDArray, NDArray]:
    """The magnitudes of the first and second differences along each track."""
    order = np.lexsort((frame, ids))
    same, steps = np.diff(ids[order]) == 0, np.diff(values[order])
    return np.abs(steps[same]), np.abs(np.diff(steps)[same[1:] & same[:-1]])


def _is_swapped(table: TextTable, columns: Columns) -> bool:
    """Whether the frame and id columns are swapped, which makes people jump about."""
    frame, ids, x, y = (_sample(table, columns[role]) for role in ("frame", "id", "x", "y"))
    given = _track_differences(x + 1j * y, frame, ids)
    swapped = _track_differences(x + 1j * y, ids, frame)
    if min(map(len, (*given, *swapped))) < 3:
        return False
    pairs = zip(given, swapped, strict=True)
    return all(
        np.median(usual) > _MIN_SMOOTHNESS_RATIO * np.median(other) for usual, other in pairs
    )


def _choose_ground_axes(table: TextTable, columns: Columns) -> Columns:
    """Picks the two axes of the ground plane. Game engines and motion capture have y up."""
    x, y, z = (_sample(table, columns[axis]) for axis in "xyz")
    if np.isnan(z).all() or np.nanstd(z) < 2 * min(np.nanstd(x), np.nanstd(y)):
        return columns
    frame = _sample(table, columns["frame" if "frame" in columns else "time"])
    ids = np.unique(table.ids(columns["id"])[:_SAMPLE_ROWS], return_inverse=True)[1]
    along_x, along_y, along_z = (np.nansum(_track_differences(v, frame, ids)[0]) for v in (x, y, z))
    if along_z <= _MIN_TRAVEL_FRACTION * (along_x + along_y):  # it is a height, or a head's bobbing
        return columns
    if not along_y and along_x:
        return columns | {"y": columns["z"]}
    order = {column: role for role, column in columns.items()}
    if np.nanstd(y) <= np.nanstd(x):
        cause, changed = "y is up", {columns["y"]: "-", columns["z"]: "y"}
    else:
        cause = "x is a class or a height"
        changed = {
            columns["x"]: "class" if not along_x else "-",
            columns["y"]: "x",
            columns["z"]: "y",
        }
    names = ",".join((order | changed).get(column, "-") for column in range(table.width))
    plain = ",".join(order.get(column, "-") for column in range(table.width)).replace("z", "-")
    raise _ambiguous_error(
        f"people spread along z, as if {cause}", f"--format {names}", f"--format {plain}"
    )


def _has_corners(table: TextTable) -> bool:
    """Whether boxes are x1, y1, x2, y2, rather than x, y, w, h: the last two columns then track the
    first two."""
    top_left, bottom_right = (
        np.column_stack([_sample(table, c) for c in pair]) for pair in ((2, 3), (4, 5))
    )
    if not (bottom_right > top_left).all():
        return False
    as_corners = (bottom_right - top_left).var(axis=0).sum()
    as_sizes = bottom_right.var(axis=0).sum()
    if as_sizes / 4 <= as_corners < as_sizes:
        raise _ambiguous_error(
            "the fifth and sixth columns could be each box's far corner",
            "--format frame,id,x1,y1,x2,y2",
            "--format mot",
        )
    return bool(as_corners < as_sizes)


def _holds_classes(table: TextTable, column: int, ids: NDArray) -> bool:
    """Whether the column has a few distinct integers, each constant along a track."""
    values = table.numbers(column, "") if table.starts_with_number(column) else np.zeros(1)
    if values.min() == values.max() or not ((values >= 0) & (values % 1 == 0)).all():
        return False
    if len(np.unique(values)) > _MAX_CLASSES:
        return False
    if (ids == -1).all():
        return column == 7
    return bool(np.mean(_track_differences(values, np.arange(len(ids)), ids)[0] > 0) < 0.01)


def _is_class_fifth(table: TextTable, columns: Columns) -> bool:
    """Whether the fifth column is a class, rather than PeTrack's z, a body height in m or cm."""
    if not table.has_numbers(4):
        return True
    ids = np.unique(table.ids(columns["id"]), return_inverse=True)[1]
    return _holds_classes(table, 4, ids) and _sample(table, 4).max() < _MIN_HEIGHT_CM


def _class_column(table: TextTable, path: Path, options: ReadOptions) -> int | None:
    """MOT16 and later, CVAT, VisDrone and most trackers have it eighth; some have it seventh."""
    if table.width < 7 or not table.starts_with_number(1):
        return None
    ids = table.numbers(1, "id")
    has_labels = path.name == "gt.txt" and table.width == 9
    words = (c for c in range(6, table.width) if (table.cell(0, c) or "").strip()[:1].isalpha())
    if (column := next(words, None)) is not None:
        return column
    if has_labels or (table.width > 7 and _holds_classes(table, 7, ids)):
        return 7
    if not _holds_classes(table, 6, ids):
        return None
    if options.person_class is not None:
        return 6
    has_world = table.width == 10 and (_sample(table, 7) != -1).any()
    is_ground_truth = options.format or has_world or path.stem.lower().startswith("gt")
    if not is_ground_truth or _sample(table, 6).max() > 1:
        raise _ambiguous_error(
            "the seventh column could be a class",
            "the people's, as in --person-class 0",
            "--format mot" if _sample(table, 6).max() <= 1 else "--format frame,id,left,top,w,h",
        )
    return None


def infer_columns(table: TextTable, path: Path, options: ReadOptions) -> Columns:
    """Assigns a role to each column: by the header, by `--format`, or by the values."""
    format_name = options.format if options.format in FORMATS else None
    if table.header and format_name != "mot-world":
        columns = _columns_by_name(table.header, format_name)
    else:
        name = format_name or _format_by_shape(table)
        columns = dict(_columns_by_position(table, name))
        if name == "mot":
            if not format_name and _has_corners(table):
                columns["right"], columns["bottom"] = columns.pop("width"), columns.pop("height")
            if (column := _class_column(table, path, options)) is not None:
                columns = {r: c for r, c in columns.items() if c != column} | {"class": column}
        elif not format_name:
            if _is_swapped(table, columns):
                columns["frame"], columns["id"] = columns["id"], columns["frame"]
            if name == "petrack":
                columns["class" if _is_class_fifth(table, columns) else "z"] = 4
    if not options.format and columns.keys() >= {"x", "z"}:
        return _choose_ground_axes(table, columns)
    return columns


def mot_columns(table: TextTable) -> dict[str, int]:
    """The columns of a table that is known to hold boxes."""
    if table.unknown_header is not None:
        raise InputError(
            f"the header {table.unknown_header[:80]!r} is not one that is known; "
            "name the columns frame,id,left,top,width,height,score,class",
            code="unknown_format",
        )
    if table.header and "frame" not in table.header.columns:
        raise InputError("the header has no column frame; add it", code="missing_column")
    return (
        _columns_by_name(table.header, "mot")
        if table.header
        else _columns_by_position(table, "mot")
    )


def _with_column_names(table: TextTable, names: list[str]) -> TextTable:
    if len(names) > table.width:
        raise InputError(
            f"has {table.width} columns, but --format names {len(names)}", code="missing_column"
        )
    header = parse_header(names)
    assert header
    units = header.units or (table.header.units if table.header else header.units)
    return replace(table, header=replace(header, units=units))


def read_rows(
    path: Path, options: ReadOptions
) -> tuple[Detections | Tracks | Trajectories, list[Notice]]:
    """Reads a table in any supported format, with the warnings that reading it raised."""
    if (empty := mot.read_empty_mot(path)) is not None:
        return empty, []
    text = read_table_text(path)
    if options.format == "edinburgh" or (options.format is None and is_edinburgh(text)):
        return read_edinburgh(text, options)
    table = parse_table(text)
    del text
    if options.format == "sdd" or (options.format is None and sdd.is_sdd(table)):
        return sdd.read_sdd(path, table, options)
    if options.format and options.format not in FORMATS:
        table = _with_column_names(table, options.format.split(","))
    columns = infer_columns(table, path, options)
    read = mot.read_mot if has_boxes(columns) else read_trajectories
    return read(path, table, columns, options)
