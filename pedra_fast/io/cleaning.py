"""Rows that are no observation: placeholders, and what a tracker wrote twice."""

from collections.abc import Callable

import numpy as np

from ..data import Notice
from ..data.columns import sorting_order
from ..errors import InputError
from ..kernels.arrays import NDArray
from .table import Table

# A step onto a placeholder is this many times as long as nine in ten of the others.
_JUMP = 4
# Above this share of the rows, repeated ids are no slip: the file holds two clips, say.
_MOST_CONFLICTS = 0.02


def left_out(table: Table, rows: NDArray, code: str, what: str) -> list[Notice]:
    if not rows.any():
        return []
    line = table.lines[rows.argmax()]
    return [Notice(code, f"{rows.sum()} {what} and were left out, from line {line} on")]


def _successive(frame: NDArray, ids: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Each of `rows` with the next one of its track."""
    index = np.flatnonzero(rows)
    if (order := sorting_order(frame[index], ids[index])) is not None:
        index = index[order]
    same = ids[index[1:]] == ids[index[:-1]]
    return index[:-1][same], index[1:][same]


def placeholders(frame: NDArray, ids: NDArray, xy: NDArray, rows: NDArray) -> NDArray:
    """Points such as (−1, −1), (0, 0) or (−999, −999), unless people walk onto them."""
    x, found = xy[:, 0], np.zeros(len(xy), bool)
    if not (suspect := rows & (x == xy[:, 1])).any():
        return found
    before, after = _successive(frame, ids, rows)
    step = np.hypot(*(xy[after] - xy[before]).T) / np.maximum(frame[after] - frame[before], 1)
    for value in np.unique(x[suspect]).tolist():
        if value not in (0, -1) and not f"{abs(value):.0f}".startswith(("99", "1000")):
            continue
        there = suspect & (x == value)
        crossing, usual = step[there[before] != there[after]], step[~there[before] & ~there[after]]
        if len(crossing) and len(usual):
            is_placeholder = np.median(crossing) > _JUMP * np.quantile(usual, 0.9) > 0
        else:  # only two people on one such point show it
            is_placeholder = value != 0 and len(np.unique(frame[there])) < there.sum()
        found |= there & is_placeholder
    return found


def repeats(
    frame: NDArray, ids: NDArray, rows: NDArray, are_near: Callable[[NDArray, NDArray], NDArray]
) -> NDArray:
    """The rows to drop where an id has two in a frame: the later one, or both if they disagree."""
    before, after = _successive(frame, ids, rows)
    twice, dropped = frame[before] == frame[after], np.zeros(len(rows), bool)
    before, after = before[twice], after[twice]
    conflicts = before[~are_near(before, after)]
    if len(conflicts) > _MOST_CONFLICTS * rows.sum():
        raise InputError(
            f"id {ids[conflicts[0]]} has two rows in frame {frame[conflicts[0]]}; "
            "give each person one row a frame, and each clip a file",
            code="duplicate_rows",
        )
    dropped[after] = dropped[conflicts] = True
    return dropped
