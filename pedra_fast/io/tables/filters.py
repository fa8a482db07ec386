"""Drops the rows that are not observations of people: other classes, placeholders, duplicates."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...data import Notice
from ...data.columns import sorting_order, unique_inverse
from ...errors import InputError
from ...kernels.arrays import NDArray
from ..discovery import LABELS_FILE
from ..text import is_number, read_text
from .table import TextTable, is_present

_PERSON_WORDS = re.compile(r"persons?|people|ped(estrian)?s?|humans?")
# Beside these, an unknown word may be another subtype of person, such as "senior".
_PERSON_SUBTYPES = re.compile(r"walkers?|adults?|child(ren)?|(wo)?m[ae]n|(fe)?male")
_ROAD_USERS = re.compile(
    r"(car|van|truck|bus|tram|train|cart|vehicle|scooter|rider|skater|biker?|(bi|motor)?cyclist"
    r"|(bi|tri|motor)cycle|motorbike|animal|dog)(e?s)?"
)

# A step onto a placeholder is this many times the 90th percentile of the other steps.
_PLACEHOLDER_JUMP = 4
# With more conflicting duplicates than this, the file probably holds two clips.
_MAX_CONFLICT_FRACTION = 0.02


def _has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, re.findall("[a-z]+", name)))


def is_person(name: str) -> bool:
    """True for "pedestrian" or "human.pedestrian.adult", but not for "person on vehicle"."""
    is_named = _has_word(name, _PERSON_WORDS) or _has_word(name, _PERSON_SUBTYPES)
    return is_named and not _has_word(name, _ROAD_USERS)


def _normalize_class(name: str) -> str:
    """Makes the classes "1.0" and "1" equal."""
    name = unicodedata.normalize("NFKC", name).strip()
    return re.sub(r"[.,]0*$", "", name) if is_number(name) else name


def _cvat_class_names(numbers: list[str], path: Path) -> list[str] | None:
    """CVAT's MOT export lists its classes beside gt.txt, counted from 1."""
    if path.name != "gt.txt" or not (file := path.with_name(LABELS_FILE)).is_file():
        return None
    listed = read_text(file, 1 << 20).lower().split("\n")
    by_number = {str(number): name.strip() for number, name in enumerate(listed, 1)}
    return [by_number.get(number, number) for number in numbers]


def person_rows(
    table: TextTable, column: int, rows: NDArray, path: Path, person_class: str | None
) -> NDArray:
    """Narrows the mask `rows` to people, by the class `column`. `person_class` is the option
    `--person-class`."""
    if not is_present(table.columns[column]).any():
        return rows
    values, index = np.unique(table.words(column, "the class"), return_inverse=True)
    names = raw_names = [*map(_normalize_class, values.tolist())]
    if all(map(is_number, raw_names)):
        names = _cvat_class_names(raw_names, path) or raw_names
    present = sorted({names[i] for i in unique_inverse(index[rows])[0].tolist()})
    others = [name for name in present if not _has_word(name, _ROAD_USERS)]
    if person_class is not None:
        wanted = {*map(_normalize_class, person_class.split(","))}
        is_wanted = [bool({*both} & wanted) for both in zip(names, raw_names, strict=True)]
    elif any(_has_word(name, _PERSON_WORDS) for name in others) or all(map(is_person, others)):
        is_wanted = [*map(is_person, names)]
    elif len(others) > 1:
        raise InputError(
            f"column {column + 1} has the classes {', '.join(present[:8])}, and does not say which "
            f"are people; pass them, as in --person-class {others[0]}",
            code="unknown_classes",
        )
    else:
        is_wanted = [name in others for name in names]
    return np.asarray(rows & np.array(is_wanted, bool)[index])


def vote_by_track(is_person: NDArray, rows: NDArray, frame: NDArray, ids: NDArray) -> NDArray:
    """Gives each track its majority class, since a detector's label flickers. No vote is taken if
    each class numbers its ids separately."""
    if (is_person == rows).all():
        return rows
    track = np.unique(ids, return_inverse=True)[1]
    track_frames = [np.c_[track, frame][mask] @ (1, 1j) for mask in (is_person, rows & ~is_person)]
    if np.isin(*track_frames).any():
        return is_person
    return np.asarray(rows & (2 * np.bincount(track, is_person) > np.bincount(track, rows))[track])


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
        crossing_steps = step[at_value[before] != at_value[after]]
        usual_steps = step[~at_value[before] & ~at_value[after]]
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
