"""What a table's columns hold: by their names, by `--format`, or by their values."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..kernels.arrays import NDArray
from .cells import plain_numbers
from .header import Header
from .options import FORMATS, ReadOptions
from .table import Table

Columns = dict[str, int]  # by role

_BOX = ("left", "top", "width", "height")
LAYOUTS = {
    "mot": {role: column for column, role in enumerate(("frame", "id", *_BOX, "score"))},
    "obsmat": {"frame": 0, "id": 1, "x": 2, "y": 4},
    "sgan": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "csv": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "petrack": {"id": 0, "frame": 1, "x": 2, "y": 3},
    # MOT15's truth. Later years have nine columns, with a class and a visibility in these places.
    "mot-world": {"frame": 0, "id": 1, "counts": 6, "x": 7, "y": 8, "z": 9},
}
# Layouts are judged on so many rows at most.
_SAMPLE = 2000
# One order of frame and id is right if its paths are this many times smoother.
_SMOOTHER = 3
_MOST_CLASSES, _LEAST_STATURE_CM = 100, 90
_LEAST_TRAVEL = 0.1


def has_boxes(columns: Columns) -> bool:
    return "x" not in columns


def unknown_format(cause: str, fix: str = "name the columns frame,id,x,y") -> InputError:
    return InputError(
        f"{cause}; {fix}, or pass --format with one of {', '.join(FORMATS)}, or with the columns' "
        "names in order",
        code="unknown_format",
    )


def _ambiguous(cause: str, one: str, other: str) -> InputError:
    return InputError(f"{cause}; if so pass {one}, and if not {other}", code="ambiguous_columns")


def _sample(table: Table, column: int) -> NDArray:
    """NaN where the column is not plain numbers."""
    cells = table.columns[column][:_SAMPLE]
    values = plain_numbers(cells)
    if values is None:
        try:
            return table.numbers(column, "")[:_SAMPLE]
        except InputError:
            return np.full(len(cells), np.nan)
    return values


def by_names(header: Header, given: str | None) -> Columns:
    columns = dict(header.columns)
    names = columns.keys()
    is_sized = names >= {"width", "height"}
    if is_sized and "left" not in names and names >= {"x", "y"}:
        if given is None:
            raise unknown_format(
                "x and y could be a box's corner or a position on the ground",
                "name a box's columns left,top,width,height",
            )
        if given == "mot":
            columns |= {"left": columns["x"], "top": columns["y"]}
    stand_ins = [("longitude", "latitude")]
    stand_ins += [("centre_x", "centre_y")] * (not is_sized or given not in (None, "mot"))
    for x, y in stand_ins:
        if names >= {x, y} and not names >= {"x", "y"}:
            columns |= {"x": columns[x], "y": columns[y]}

    needed = ["time" if "time" in names and "frame" not in names else "frame"]
    is_box_first = "left" in names and (is_sized or not names >= {"x", "y"})
    if given == "mot" or (given is None and is_box_first) or not names & {"x", "y"}:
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


def by_position(table: Table, name: str) -> Columns:
    columns = LAYOUTS[name]
    needed = max(column for role, column in columns.items() if role != "score") + 1
    if table.width < needed:
        raise InputError(
            f"has {table.width} columns, but {name} needs {needed}; check --format",
            code="missing_column",
        )
    return columns


def _is_yolo(table: Table) -> bool:
    if table.width not in (5, 6, 7) or (table.cell(0, 1) or "").isdigit():
        return False
    shares = np.array([_sample(table, column) for column in range(1, 5)])
    return bool(((shares >= 0) & (shares <= 1)).all() and (shares[0] % 1).any())


def _format_by_shape(table: Table) -> str:
    if table.unknown_header is not None:
        raise unknown_format(f"the header {table.unknown_header[:80]!r} is not one that is known")
    if _is_yolo(table):
        raise InputError(
            "holds YOLO labels, which are one frame's boxes as shares of the image; score the "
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
    raise unknown_format(f"its {table.width} unnamed columns fit no known format")


def _changes(values: NDArray, frame: NDArray, ids: NDArray) -> tuple[NDArray, NDArray]:
    """The first and second differences along each track."""
    order = np.lexsort((frame, ids))
    same, steps = np.diff(ids[order]) == 0, np.diff(values[order])
    return np.abs(steps[same]), np.abs(np.diff(steps)[same[1:] & same[:-1]])


def _is_swapped(table: Table, columns: Columns) -> bool:
    """Whether frame and id stand in each other's place. People then jump about."""
    frame, ids, x, y = (_sample(table, columns[role]) for role in ("frame", "id", "x", "y"))
    given, swapped = _changes(x + 1j * y, frame, ids), _changes(x + 1j * y, ids, frame)
    if min(map(len, (*given, *swapped))) < 3:
        return False
    pairs = zip(given, swapped, strict=True)
    return all(np.median(usual) > _SMOOTHER * np.median(other) for usual, other in pairs)


def _on_the_ground(table: Table, columns: Columns) -> Columns:
    """Game engines and motion capture have y up."""
    x, y, z = (_sample(table, columns[axis]) for axis in "xyz")
    if np.isnan(z).all() or np.nanstd(z) < 2 * min(np.nanstd(x), np.nanstd(y)):
        return columns
    frame = _sample(table, columns["frame" if "frame" in columns else "time"])
    ids = np.unique(table.ids(columns["id"])[:_SAMPLE], return_inverse=True)[1]
    along_x, along_y, along_z = (np.nansum(_changes(v, frame, ids)[0]) for v in (x, y, z))
    if along_z <= _LEAST_TRAVEL * (along_x + along_y):  # it is a height, or a head's bobbing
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
    raise _ambiguous(
        f"people spread along z, as if {cause}", f"--format {names}", f"--format {plain}"
    )


def _has_corners(table: Table) -> bool:
    """Whether the fifth and sixth columns follow the third and fourth, as far corners do."""
    near, far = (np.column_stack([_sample(table, c) for c in pair]) for pair in ((2, 3), (4, 5)))
    if not (far > near).all():
        return False
    as_corners, as_sizes = (far - near).var(axis=0).sum(), far.var(axis=0).sum()
    if as_sizes / 4 <= as_corners < as_sizes:
        raise _ambiguous(
            "the fifth and sixth columns could be each box's far corner",
            "--format frame,id,x1,y1,x2,y2",
            "--format mot",
        )
    return bool(as_corners < as_sizes)


def _holds_classes(table: Table, column: int, ids: NDArray) -> bool:
    """A few whole numbers, of which each track keeps to one."""
    values = table.numbers(column, "") if table.is_plain(column) else np.zeros(1)
    if values.min() == values.max() or not ((values >= 0) & (values % 1 == 0)).all():
        return False
    if len(np.unique(values)) > _MOST_CLASSES:
        return False
    if (ids == -1).all():
        return column == 7
    return bool(np.mean(_changes(values, np.arange(len(ids)), ids)[0] > 0) < 0.01)


def _is_class_fifth(table: Table, columns: Columns) -> bool:
    """Or else it is z, which in PeTrack's files is a stature in metres or centimetres."""
    if not table.has_numbers(4):
        return True
    ids = np.unique(table.ids(columns["id"]), return_inverse=True)[1]
    return _holds_classes(table, 4, ids) and _sample(table, 4).max() < _LEAST_STATURE_CM


def _class_column(table: Table, path: Path, options: ReadOptions) -> int | None:
    """MOT16 and later, CVAT, VisDrone and most trackers have it eighth; some have it seventh."""
    if table.width < 7 or not table.is_plain(1):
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
    is_truth = options.format or has_world or path.stem.lower().startswith("gt")
    if not is_truth or _sample(table, 6).max() > 1:
        raise _ambiguous(
            "the seventh column could be a class",
            "the people's, as in --person-class 0",
            "--format mot" if _sample(table, 6).max() <= 1 else "--format frame,id,left,top,w,h",
        )
    return None


def columns_of(table: Table, path: Path, options: ReadOptions) -> Columns:
    given = options.format if options.format in FORMATS else None
    if table.header and given != "mot-world":
        columns = by_names(table.header, given)
    else:
        name = given or _format_by_shape(table)
        columns = dict(by_position(table, name))
        if name == "mot":
            if not given and _has_corners(table):
                columns["right"], columns["bottom"] = columns.pop("width"), columns.pop("height")
            if (column := _class_column(table, path, options)) is not None:
                columns = {r: c for r, c in columns.items() if c != column} | {"class": column}
        elif not given:
            if _is_swapped(table, columns):
                columns["frame"], columns["id"] = columns["id"], columns["frame"]
            if name == "petrack":
                columns["class" if _is_class_fifth(table, columns) else "z"] = 4
    if not options.format and columns.keys() >= {"x", "z"}:
        return _on_the_ground(table, columns)
    return columns
