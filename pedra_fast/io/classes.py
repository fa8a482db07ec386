"""Which rows of a table are people, where it has a column of classes."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from ..data.columns import distinct_places
from ..errors import InputError
from ..kernels.arrays import NDArray
from .cells import is_given
from .discovery import LABELS_FILE
from .table import Table
from .text import is_number, read_text

_PEOPLE = re.compile(r"persons?|people|ped(estrian)?s?|humans?")
# Beside these, another word may be one more kind of person, such as "senior".
_KINDS_OF_PEOPLE = re.compile(r"walkers?|adults?|child(ren)?|(wo)?m[ae]n|(fe)?male")
_ROAD_USERS = re.compile(
    r"(car|van|truck|bus|tram|train|cart|vehicle|scooter|rider|skater|biker?|(bi|motor)?cyclist"
    r"|(bi|tri|motor)cycle|motorbike|animal|dog)(e?s)?"
)


def _has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, re.findall("[a-z]+", name)))


def is_person(name: str) -> bool:
    """Such as "pedestrian" or "human.pedestrian.adult", but not "person on vehicle"."""
    is_named = _has_word(name, _PEOPLE) or _has_word(name, _KINDS_OF_PEOPLE)
    return is_named and not _has_word(name, _ROAD_USERS)


def _plain(name: str) -> str:
    """So that the class 1.0 is the class 1."""
    name = unicodedata.normalize("NFKC", name).strip()
    return re.sub(r"[.,]0*$", "", name) if is_number(name) else name


def _named_by_cvat(numbers: list[str], path: Path) -> list[str] | None:
    """CVAT's MOT export lists its classes beside gt.txt, counted from 1."""
    if path.name != "gt.txt" or not (file := path.with_name(LABELS_FILE)).is_file():
        return None
    listed = read_text(file, 1 << 20).lower().split("\n")
    by_number = {str(number): name.strip() for number, name in enumerate(listed, 1)}
    return [by_number.get(number, number) for number in numbers]


def people_among(
    table: Table, column: int, rows: NDArray, path: Path, chosen: str | None
) -> NDArray:
    """Those of `rows` that are people. `chosen` is the option `--person-class`."""
    if not is_given(table.columns[column]).any():
        return rows
    values, index = np.unique(table.words(column, "the class"), return_inverse=True)
    names = written = [*map(_plain, values.tolist())]
    if all(map(is_number, written)):
        names = _named_by_cvat(written, path) or written
    present = sorted({names[place] for place in distinct_places(index[rows])[0].tolist()})
    others = [name for name in present if not _has_word(name, _ROAD_USERS)]
    if chosen is not None:
        wanted = {*map(_plain, chosen.split(","))}
        is_wanted = [bool({*both} & wanted) for both in zip(names, written, strict=True)]
    elif any(_has_word(name, _PEOPLE) for name in others) or all(map(is_person, others)):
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


def by_majority(is_person: NDArray, rows: NDArray, frame: NDArray, ids: NDArray) -> NDArray:
    """A detector's label flickers, so a track takes its commonest one, unless each class counts
    its own ids."""
    if (is_person == rows).all():
        return rows
    track = np.unique(ids, return_inverse=True)[1]
    frames_seen = [np.c_[track, frame][mask] @ (1, 1j) for mask in (is_person, rows & ~is_person)]
    if np.isin(*frames_seen).any():
        return is_person
    return np.asarray(rows & (2 * np.bincount(track, is_person) > np.bincount(track, rows))[track])
