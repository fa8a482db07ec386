"""Files of ground positions: obsmat, four columns, PeTrack, and CSV with named columns."""

import re
from pathlib import Path

import numpy as np

from ..data import Notice, Trajectories
from ..errors import InputError
from ..kernels.arrays import NDArray
from .classes import by_majority, people_among
from .cleaning import left_out, placeholders, repeats
from .clock import read_clock, stated_rate
from .header import UNITS
from .options import DEGREES, METRES_PER_UNIT, ReadOptions, metres_in
from .table import Table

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
# In metres, for two rows of one person in one frame to agree.
_SAME_PLACE = 0.3


def _unit(table: Table, columns: dict[str, int], given: str | None) -> str:
    preamble = "\n".join(table.preamble).lower()
    units = {UNITS.get(word, word) for word in _STATED_UNIT.findall(preamble)}
    units |= {UNITS[word] for word in _MENTIONED_UNIT.findall(preamble) if word in UNITS}
    units |= table.header.units if table.header else set()
    units |= {DEGREES} if columns["x"] == columns.get("longitude") else set()
    known = {*METRES_PER_UNIT, DEGREES}
    if given and given not in known:
        units &= known
    if unknown := units - known:
        raise InputError(
            f"x and y are in {min(unknown)}; pass the length of one, as in --unit 304.8mm",
            code="bad_unit",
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
    return given or next(iter(units), "m")


def _positions(table: Table, columns: dict[str, int], unit: str) -> NDArray:
    """In that unit."""
    xy = np.column_stack([table.numbers(columns[axis], axis) for axis in "xy"])
    if unit == "mm" and not (np.abs(xy) >= 1000).any():
        # No crowd fits into a metre, so a spreadsheet has marked the thousands.
        x, y = (table.grouped_wholes(columns[axis]) for axis in "xy")
        if x is not None and y is not None:
            return np.column_stack([x, y])
    return xy


def _in_metres(xy: NDArray, unit: str, known: NDArray) -> NDArray:
    if unit != DEGREES:
        return xy * metres_in(unit)
    if (np.abs(xy[known]) > (360, 90)).any():
        raise InputError("x and y are no longitude and latitude; check --unit", code="bad_unit")
    # On the plane that touches the Earth at the first point.
    origin = np.radians(xy[known][0])
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(origin[1]) ** 2
    radii = np.array([np.cos(origin[1]), (1 - _ECCENTRICITY_SQUARED) / flattening])
    return np.asarray((np.radians(xy) - origin) * radii * _EARTH_RADIUS / np.sqrt(flattening))


def read_trajectories(
    path: Path, table: Table, columns: dict[str, int], options: ReadOptions
) -> tuple[Trajectories, list[Notice]]:
    notices: list[Notice] = []
    fps, ids = stated_rate(table, options.fps, notices), table.ids(columns["id"])
    clock, unit = read_clock(table, columns, ids, fps), _unit(table, columns, options.unit)
    frame, xy = clock.frame, _positions(table, columns, unit)
    known = ~(np.isnan(xy[:, 0]) | np.isnan(xy[:, 1]))
    if "counts" in columns:
        known &= (xy != -1).any(axis=1)  # MOT's mark for no position
    known &= ~placeholders(frame, ids, xy, known)
    if not known.any():
        raise InputError("no row has both an x and a y; check those columns", code="no_rows")
    notices += left_out(table, ~known, "missing_positions", "rows have no position")
    if "counts" in columns:
        known &= table.numbers(columns["counts"], "the flag") != 0
        if not known.any():
            raise InputError("every row has the flag 0; check the seventh column", code="no_rows")
    xy, frames = _in_metres(xy, unit, known), clock._replace(frame=frame[known]).frames(fps)

    if "class" in columns:
        people = people_among(table, columns["class"], known, path, options.person_class)
        known = by_majority(people, known, frame, ids)
    twice = repeats(frame, ids, known, lambda a, b: np.hypot(*(xy[a] - xy[b]).T) < _SAME_PLACE)
    notices += left_out(table, twice, "repeated_points", "rows repeat a frame of their track")
    if not (used := known & ~twice).all():
        frame, ids, xy = frame[used], ids[used], xy[used]
    return Trajectories(frame=frame, id=ids, xy=xy, frames=frames), notices
