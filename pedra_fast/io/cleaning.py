"""Rows that are no observation: placeholders, and what a tracker wrote twice."""

from collections.abc import Callable

import numpy as np

from ..data import Notice
from ..data.columns import sorting_order
from ..errors import InputError
from ..kernels.arrays import NDArray
from .table import TextTable

# A step onto a placeholder is this many times the 90th percentile of the other steps.
_PLACEHOLDER_JUMP = 4
# With more conflicting duplicates than this, the file probably holds two clips.
_MAX_CONFLICT_FRACTION = 0.02


def dropped_rows_notice(table: TextTable, rows: NDArray, code: str, what: str) -> list[Notice]:
    if not rows.any():
        return []
    line = table.lines[rows.argmax()]
    return [Notice(code, f"{rows.sum()} {what} and were left out, from line {line} on")]


def _consecutive_rows(frame: NDArray, ids: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """The indices of all pairs of consecutive rows of a track, within the mask `rows`."""
    index = np.flatnonzero(rows)
    if (order := sorting_order(frame[index], ids[index])) is not None:
        index = index[order]
    same_track = ids[index[1:]] == ids[index[:-1]]
    return index[:-1][same_track], index[1:][same_track]


def find_placeholders(frame: NDArray, ids: NDArray, xy: NDArray, rows: NDArray) -> NDArray:
    """Marks points such as (−1, −1), (0, 0) or (−999, −999), unless people walk onto them without a
    jump."""
    x, is_dropped = xy[:, 0], np.zeros(len(xy), bool)
    if not (suspect := rows & (x == xy[:, 1])).any():
        return is_dropped
    before, after = _consecutive_rows(frame, ids, rows)
    step = np.hypot(*(xy[after] - xy[before]).T) / np.maximum(frame[after] - frame[before], 1)
    for value in np.unique(x[suspect]).tolist():
        if value not in (0, -1) and not f"{abs(value):.0f}".startswith(("99", "1000")):
            continue
        at_value = suspect & (x == value)
        crossing_steps, usual_steps = (
            step[at_value[before] != at_value[after]],
            step[~at_value[before] & ~at_value[after]],
        )
        if len(crossing_steps) and len(usual_steps):
            is_placeholder = (
                np.median(crossing_steps) > _PLACEHOLDER_JUMP * np.quantile(usual_steps, 0.9) > 0
            )
        else:  # with no steps to compare, the only evidence is two people on the point at once
            is_placeholder = value != 0 and len(np.unique(frame[at_value])) < at_value.sum()
        is_dropped |= at_value & is_placeholder
    return is_dropped


def find_duplicates(
    frame: NDArray, ids: NDArray, rows: NDArray, are_near: Callable[[NDArray, NDArray], NDArray]
) -> NDArray:
    """Marks the rows to drop where an id has two in a frame: the later one, or both if they
    disagree."""
    before, after = _consecutive_rows(frame, ids, rows)
    same_frame, dropped = frame[before] == frame[after], np.zeros(len(rows), bool)
    before, after = before[same_frame], after[same_frame]
    conflicts = before[~are_near(before, after)]
    if len(conflicts) > _MAX_CONFLICT_FRACTION * rows.sum():
        raise InputError(
            f"id {ids[conflicts[0]]} has two rows in frame {frame[conflicts[0]]}; "
            "give each person one row a frame, and each clip a file",
            code="duplicate_rows",
        )
    dropped[after] = dropped[conflicts] = True
    return dropped
