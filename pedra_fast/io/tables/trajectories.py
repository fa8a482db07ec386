"""Files of ground positions: obsmat, four columns, PeTrack, and CSV with named columns."""

import re
from pathlib import Path

import numpy as np

from ...data import Notice, Trajectories
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..options import DEGREES, METRES_PER_UNIT, ReadOptions, metres_per_unit
from .filters import (
    dropped_rows_notice,
    find_duplicates,
    find_placeholders,
    person_rows,
    vote_by_track,
)
from .header import UNITS
from .table import TextTable
from .timing import read_timing, resolve_fps

_STATED_UNIT = re.compile(r"\bunits?\s*[:=]\s*([a-z]+)")
# A unit in a clause about positions, but not a speed's, as in "in m/s".
_SUBJECT = (
    r"coord\w*|positions?|pos|locations?|distances|lengths|values|data|units?|all|[xy]|traj\w+"
)
_MENTIONED_UNIT = re.compile(
    rf"(?:\b(?:{_SUBJECT})\b[^\n;,.]{{0,30}}?(?:\b(?:in|are)\s+|[(\[:=]\s*)|\bx/|^\W*in\s+)"
    rf"({'|'.join(UNITS)})\b(?!\s*/|\s+per\b)",
    re.MULTILINE,
)
# WGS 84.
_EARTH_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137, 0.006_694_38
# Two rows of one person in one frame agree if they are within this many metres.
_DUPLICATE_DISTANCE = 0.3


def _resolve_unit(table: TextTable, columns: dict[str, int], unit_option: str | None) -> str:
    preamble = "\n".join(table.preamble).lower()
    units = {UNITS.get(word, word) for word in _STATED_UNIT.findall(preamble)}
    units |= {UNITS[word] for word in _MENTIONED_UNIT.findall(preamble) if word in UNITS}
    units |= table.header.units if table.header else set()
    units |= {DEGREES} if columns["x"] == columns.get("longitude") else set()
    supported = {*METRES_PER_UNIT, DEGREES}
    if unit_option and unit_option not in supported:
        units &= supported
    if unknown := units - supported:
        raise InputError(
            f"x and y are in {min(unknown)}; pass the length of one, as in --unit 304.8mm",
            code="bad_unit",
        )
    if len(units) > 1:
        raise InputError(
            f"names both {' and '.join(sorted(units))} as its unit; keep one", code="bad_unit"
        )
    if unit_option and units - {unit_option}:
        raise InputError(
            f"says that it is in {min(units)}, but --unit says {unit_option}; leave out --unit",
            code="bad_unit",
        )
    return unit_option or next(iter(units), "m")


def _read_positions(table: TextTable, columns: dict[str, int], unit: str) -> NDArray:
    """Positions [N, 2], in `unit`."""
    xy = np.column_stack([table.numbers(columns[axis], axis) for axis in "xy"])
    if unit == "mm" and not (np.abs(xy) >= 1000).any():
        # No crowd fits into a metre, so a spreadsheet has added thousands separators.
        x, y = (table.grouped_integers(columns[axis]) for axis in "xy")
        if x is not None and y is not None:
            return np.column_stack([x, y])
    return xy


def _to_metres(xy: NDArray, unit: str, valid: NDArray) -> NDArray:
    if unit != DEGREES:
        return xy * metres_per_unit(unit)
    if (np.abs(xy[valid]) > (360, 90)).any():
        raise InputError("x and y are no longitude and latitude; check --unit", code="bad_unit")
    # Project onto the ellipsoid's tangent plane at the first point.
    origin = np.radians(xy[valid][0])
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(origin[1]) ** 2
    radii = np.array([np.cos(origin[1]), (1 - _ECCENTRICITY_SQUARED) / flattening])
    return np.asarray((np.radians(xy) - origin) * radii * _EARTH_RADIUS / np.sqrt(flattening))


def read_trajectories(
    path: Path, table: TextTable, columns: dict[str, int], options: ReadOptions
) -> tuple[Trajectories, list[Notice]]:
    notices: list[Notice] = []
    fps, ids = resolve_fps(table, options.fps, notices), table.ids(columns["id"])
    timing = read_timing(table, columns, ids, fps)
    unit = _resolve_unit(table, columns, options.unit)
    frame, xy = timing.frame, _read_positions(table, columns, unit)
    valid = ~(np.isnan(xy[:, 0]) | np.isnan(xy[:, 1]))
    if "valid" in columns:
        valid &= (xy != -1).any(axis=1)  # MOT's mark for no position
    valid &= ~find_placeholders(frame, ids, xy, valid)
    if not valid.any():
        raise InputError("no row has both an x and a y; check those columns", code="no_rows")
    notices += dropped_rows_notice(table, ~valid, "missing_positions", "rows have no position")
    if "valid" in columns:
        valid &= table.numbers(columns["valid"], "the flag") != 0
        if not valid.any():
            raise InputError("every row has the flag 0; check the seventh column", code="no_rows")
    xy, frames = _to_metres(xy, unit, valid), timing._replace(frame=frame[valid]).frames(fps)

    if "class" in columns:
        people = person_rows(table, columns["class"], valid, path, options.person_class)
        valid = vote_by_track(people, valid, frame, ids)
    duplicates = find_duplicates(
        frame, ids, valid, lambda a, b: np.hypot(*(xy[a] - xy[b]).T) < _DUPLICATE_DISTANCE
    )
    notices += dropped_rows_notice(
        table, duplicates, "repeated_points", "rows repeat a frame of their track"
    )
    if not (used := valid & ~duplicates).all():
        frame, ids, xy = frame[used], ids[used], xy[used]
    return Trajectories(frame=frame, id=ids, xy=xy, frames=frames), notices
