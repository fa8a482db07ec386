"""MOTChallenge text: frame, id, left, top, width, height, score, ..."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Detections, Frames, Notice, RowFlag, Tracks
from ..data.boxes import iou
from ..data.columns import distinct_places
from ..data.rows import PERSON
from ..errors import InputError
from ..kernels.arrays import NDArray
from .cadence import looked_at
from .classes import by_majority, people_among
from .cleaning import left_out, repeats
from .clock import Clock, read_clock, stated_rate
from .options import ReadOptions
from .output import write_atomically
from .sequence import SequenceInfo, frames_document, frames_path, read_sequence_info
from .table import Table

# In place of a score, for a row that is filled in, and for one that also has no position.
_FILLED, _FILLED_UNPLACED = -1, -2
_SAME_BOX = 0.5  # in IoU


def _frames(clock: Clock, info: SequenceInfo, fps: float | None) -> Frames:
    """A tracker writes no row for an empty frame, so a sequence's length adds those."""
    if info.frames is not None:
        return Clock(info.frames.number, None if fps else info.frames).frames(fps)
    if info.length and clock.stated is None:
        numbers = distinct_places(clock.frame)[0]
        shift = int(numbers[0] == 0)
        if numbers[0] >= 0 and numbers[-1] + shift <= info.length:
            every = np.arange(1, info.length + 1)
            clock = Clock(looked_at(numbers + shift, every, info.length) - shift, None)
    return clock.frames(fps or info.fps)


def boxes_of(table: Table, columns: dict[str, int]) -> NDArray:
    """Left, top, width and height, also from corners or a centre."""

    def pair(*roles: str) -> NDArray:
        sides = [table.numbers(columns[role], role) for role in roles]
        for values, role in zip(sides, roles, strict=True):
            bad = ~(np.abs(values) <= 1e9)
            table.refuse(bad, columns[role], role, "expected a number of pixels")
        return np.column_stack(sides)

    is_centred = "left" not in columns
    corner = pair("centre_x", "centre_y") if is_centred else pair("left", "top")
    is_sized = columns.keys() >= {"width", "height"}
    size = pair("width", "height") if is_sized else pair("right", "bottom") - corner
    if len(table.lines) and size.max() <= 1:
        raise InputError(
            "no box is over 1 pixel in size; if they are shares of the image, scale them to pixels",
            code="bad_unit",
        )
    return np.hstack([corner - size / 2 if is_centred else corner, size])


def scores_of(
    table: Table, columns: dict[str, int], detected: bool, notices: list[Notice]
) -> tuple[NDArray, NDArray]:
    """Each row's score or NaN, and whether the row counts."""
    score, counts = np.full(len(table.lines), np.nan), np.ones(len(table.lines), bool)
    if columns.get("score", table.width) >= table.width:
        return score, counts
    values = table.numbers(columns["score"], "score")
    known = (values != _FILLED) & (detected | (values != _FILLED_UNPLACED)) & ~np.isnan(values)
    given = values[known]
    if (given == given[:1]).all():  # a constant is no score
        return score, counts
    if not detected and ((given == 0) | (given == 1)).all():
        return score, values != 0  # ground truth, where 0 marks a row to ignore
    if (known & ((values < 0) | (values > 1))).any():
        notices.append(Notice("unknown_scores", "the scores are not from 0 to 1, and are ignored"))
        # A classifier's margin or logit is negative where it sees nobody.
        return score, ~(values < 0) if detected and (given > 0).any() else counts
    return np.where(known, values, np.nan), counts


def flags_of(table: Table, columns: dict[str, int], info: SequenceInfo) -> NDArray:
    """Only the files of `pedra track` have any."""
    if info.frames is None or columns.get("score", table.width) >= table.width:
        return np.zeros(len(table.lines), int)
    marks = table.numbers(columns["score"], "score")
    unplaced = (marks == _FILLED_UNPLACED) * RowFlag.FEET_HIDDEN
    return np.asarray(np.isin(marks, (_FILLED, _FILLED_UNPLACED)) * RowFlag.FILLED | unplaced)


def require_inside(box: NDArray, size: tuple[int, int], other_mend: str = "") -> None:
    if len(box) and (outside := np.mean((box[:, 0] >= size[0]) | (box[:, 1] >= size[1]))) > 0.05:
        raise InputError(
            f"{outside:.0%} of the boxes lie outside the {size[0]}x{size[1]} image; check "
            f"--size{other_mend}",
            code="boxes_outside_image",
        )


def read_mot(
    path: Path, table: Table, columns: dict[str, int], options: ReadOptions
) -> tuple[Detections | Tracks, list[Notice]]:
    """Detections where every id is -1, and tracks otherwise."""
    notices: list[Notice] = []
    info = read_sequence_info(path)
    ids = table.ids(columns["id"]) if "id" in columns else np.full(len(table.lines), -1)
    fps = stated_rate(table, options.fps, notices)
    clock = read_clock(table, columns, ids, fps)
    box = boxes_of(table, columns)
    anonymous = ids.astype(str) == "-1" if ids.dtype.kind == "U" else ids == -1
    detected = bool(anonymous.all())
    score, keep = scores_of(table, columns, detected, notices)

    for code, what, bad in (
        ("empty_boxes", "boxes have no width or no height", (box[:, 2] <= 0) | (box[:, 3] <= 0)),
        ("untracked_rows", "boxes have the id -1", anonymous & (not detected)),
    ):
        notices += left_out(table, bad & keep, code, what)
        keep &= ~bad
    if "class" in columns:
        people = people_among(table, columns["class"], keep, path, options.person_class)
        keep = people if detected else by_majority(people, keep, clock.frame, ids)
    if not detected:
        twice = repeats(clock.frame, ids, keep, lambda a, b: iou(box[a], box[b]) > _SAME_BOX)
        notices += left_out(table, twice, "repeated_points", "rows repeat a frame of their track")
        keep &= ~twice

    size = options.size or info.size
    if options.box_size:
        if size is None:
            raise InputError(
                "--box-size needs the image's own size; pass --size WxH", code="missing_size"
            )
        box = box * np.tile(np.divide(size, options.box_size), 2)
    if size:
        require_inside(box[keep], size, ", or pass --box-size (FairMOT's demo writes in 1920x1080)")

    rows: dict[str, Any] = {
        "frame": clock.frame[keep],
        "box": box.compress(keep, 0),
        "score": score[keep],
    }
    rows |= {"frames": _frames(clock, info, fps), "size": size}
    if detected:
        return Detections(**rows), notices
    if info.frames is not None:
        rows["flags"] = flags_of(table, columns, info)[keep]
    if info.classes is not None:
        known, place = np.unique(ids[keep], return_inverse=True)
        names = [info.classes.get(str(id), PERSON) for id in known.tolist()]
        classes, label = np.unique([*names, PERSON], return_inverse=True)
        rows |= {"classes": classes.tolist(), "label": label[place]}
    return Tracks(id=ids[keep], **rows), notices


def read_empty_mot(path: Path) -> Tracks | None:
    """What `pedra track` wrote for a clip without people, if this is that."""
    if path.stat().st_size or not frames_path(path).is_file():
        return None
    info = read_sequence_info(path)
    return Tracks(frame=[], id=[], box=[], frames=info.frames, size=info.size)


def write_mot(path: Path, tracks: Tracks) -> None:
    """Plain MOT rows, which other tools read, and the frames file beside them."""
    filled = np.where(tracks.flags & RowFlag.FEET_HIDDEN, _FILLED_UNPLACED, _FILLED)
    score = np.where(tracks.flags & RowFlag.FILLED, filled, np.nan_to_num(tracks.score, nan=1))
    order = np.lexsort((tracks.id, tracks.frame))
    columns = [own[order].tolist() for own in (tracks.frame, tracks.id, *tracks.box.T, score)]
    text = io.StringIO()
    rows = ((*row, -1, -1, -1) for row in zip(*columns, strict=True))
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_atomically(frames_path(path), frames_document(tracks))
    write_atomically(path, text.getvalue())
