"""Files of ground positions: obsmat, four columns, PeTrack, and CSV with named columns."""

import re

import numpy as np

from ..data import Notice, Trajectories
from ..data.columns import checked_fps
from ..errors import InputError
from .header import UNITS
from .options import METRES_PER_UNIT, ReadOptions, metres_in, no_frame_rate
from .table import Table
from .text import with_decimal_point

LAYOUTS = {
    "obsmat": {"frame": 0, "id": 1, "x": 2, "y": 4},
    "sgan": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "csv": {"frame": 0, "id": 1, "x": 2, "y": 3},
    "petrack": {"id": 0, "frame": 1, "x": 2, "y": 3},
    # MOT15's truth. Later years have nine columns, with a class and a visibility in these places.
    "mot-world": {"frame": 0, "id": 1, "counts": 6, "x": 7, "y": 8, "z": 9},
}

_FRAME_RATE = re.compile(
    r"\b(?:frame[ _]?rate|fps)\s*[:=]\s*(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?:\s*/\s*([1-9]\d*))?", re.I
)
_STATED_UNIT = re.compile(r"\bunits?\s*[:=]\s*([a-z]+)")
# What follows these need not be a unit, as in "coordinates in world space".
_MENTIONED_UNIT = re.compile(r"(?:\bcoordinates\b.{0,20}?\bin\s+|\bx/)([a-z]+)")


def _frame_rate(table: Table, given: float | None, notices: list[Notice]) -> float:
    found = _FRAME_RATE.search("\n".join(table.preamble))
    stated = float(with_decimal_point(found[1])) / float(found[2] or 1) if found else None
    if given is None:
        if stated is None:
            raise no_frame_rate()
        return checked_fps(stated)
    if stated is not None and stated != given:
        message = f"the file says {stated:g} frames a second, but --fps {given:g} was used"
        notices.append(Notice("fps_overridden", message))
    return given


def _metres_per_unit(table: Table, given: str | None) -> float:
    preamble = "\n".join(table.preamble).lower()
    units = {UNITS.get(word, word) for word in _STATED_UNIT.findall(preamble)}
    units |= {UNITS[word] for word in _MENTIONED_UNIT.findall(preamble) if word in UNITS}
    units |= table.header.units if table.header else set()
    if given and given not in METRES_PER_UNIT:
        units -= {"px"}
    if unknown := units - set(METRES_PER_UNIT):
        raise InputError(
            f"x and y are in {min(unknown)}; convert them to m, cm or mm", code="bad_unit"
        )
    if len(units) > 1:
        raise InputError(
            f"names both {' and '.join(sorted(units))} as its unit; keep one", code="bad_unit"
        )
    if given and units - {given}:
        raise InputError(
            f"says that it is in {min(units)}, but --unit says {given}; leave out --unit",
            code="bad_unit",
        )
    return metres_in(given or next(iter(units), "m"))


def read_trajectories(
    table: Table, columns: dict[str, int], options: ReadOptions
) -> tuple[Trajectories, list[Notice]]:
    notices: list[Notice] = []
    frame, ids = table.wholes(columns["frame"], "frame"), table.ids(columns["id"])
    x, y = (table.numbers(columns[axis], axis) for axis in "xy")
    known = ~(np.isnan(x) | np.isnan(y))
    counts = np.ones(len(x), bool)
    if "counts" in columns:
        known &= (x != -1) | (y != -1)  # MOT's mark for no position
        counts = table.numbers(columns["counts"], "the flag") != 0
    if not known.any():
        raise InputError("no row has both an x and a y; check those columns", code="no_rows")
    if not known.all():
        line = table.lines[known.argmin()]
        message = f"{(~known).sum()} rows have no position and were left out, from line {line} on"
        notices.append(Notice("missing_positions", message))
    if not (used := known & counts).any():
        raise InputError("every row has the flag 0; check the seventh column", code="no_rows")
    if not used.all():
        frame, ids, x, y = frame[used], ids[used], x[used], y[used]
    trajectories = Trajectories(
        frame=frame,
        id=ids,
        xy=np.column_stack([x, y]) * _metres_per_unit(table, options.unit),
        fps=_frame_rate(table, options.fps, notices),
    )
    return trajectories, notices
