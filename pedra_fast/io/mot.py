"""MOTChallenge text: frame, id, left, top, width, height, score, ..."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Detections, Frames, Notice, RowFlag, Tracks
from ..data.columns import distinct_places
from ..data.rows import PERSON
from ..errors import InputError
from ..kernels.arrays import Host
from .atomic import write_atomically
from .options import ReadOptions, no_frame_rate
from .sequence import SequenceInfo, frames_document, frames_path, read_sequence_info
from .table import Table

BOX = ("left", "top", "width", "height")
# In place of a score, for a row that is filled in, and for one that also has no position.
_FILLED, _FILLED_UNPLACED = -1, -2
LAYOUT = {role: column for column, role in enumerate(("frame", "id", *BOX, "score"))}


def _frames(numbers: Host, info: SequenceInfo, given_fps: float | None) -> Frames:
    if info.frames is not None:
        if given_fps is None:
            return info.frames
        numbers = info.frames.number
    fps = given_fps or info.fps
    if fps is None:
        raise no_frame_rate()
    numbers = distinct_places(numbers)[0]
    return Frames(number=numbers, time=numbers / fps)


def boxes_of(table: Table, columns: dict[str, int]) -> Host:
    sides = [table.numbers(columns[role], role) for role in BOX]
    for values, role in zip(sides, BOX, strict=True):
        table.refuse(~(np.abs(values) <= 1e9), columns[role], role, "expected a number of pixels")
    if len(table.lines) and max(sides[2].max(), sides[3].max()) <= 1:
        raise InputError(
            "no box is over 1 pixel in size; if they are shares of the image, scale them to pixels",
            code="bad_unit",
        )
    return np.column_stack(sides)


def scores_of(
    table: Table, columns: dict[str, int], detected: bool, notices: list[Notice]
) -> tuple[Host, Host]:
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
    outside = known & ((values < 0) | (values > 1))
    if detected:
        table.refuse(outside, columns["score"], "score", "rescale the scores to run from 0 to 1")
    if outside.any():
        notices.append(Notice("unknown_scores", "the scores are not from 0 to 1, and are ignored"))
        return score, counts
    return np.where(known, values, np.nan), counts


def flags_of(table: Table, columns: dict[str, int], info: SequenceInfo) -> Host:
    """Only the files of `pedra track` have any."""
    if info.frames is None or columns.get("score", table.width) >= table.width:
        return np.zeros(len(table.lines), int)
    marks = table.numbers(columns["score"], "score")
    unplaced = (marks == _FILLED_UNPLACED) * RowFlag.FEET_HIDDEN
    return np.asarray(np.isin(marks, (_FILLED, _FILLED_UNPLACED)) * RowFlag.FILLED | unplaced)


def require_inside(box: Host, size: tuple[int, int], other_mend: str = "") -> None:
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
    frame = table.wholes(columns["frame"], "frame")
    ids = table.ids(columns["id"]) if "id" in columns else np.full(len(frame), -1)
    box = boxes_of(table, columns)
    anonymous = ids.astype(str) == "-1" if ids.dtype.kind == "U" else ids == -1
    detected = bool(anonymous.all())
    score, keep = scores_of(table, columns, detected, notices)

    for code, fault, bad in (
        ("empty_boxes", "no width or no height", (box[:, 2] <= 0) | (box[:, 3] <= 0)),
        ("untracked_rows", "the id -1", anonymous & (not detected)),
    ):
        if (bad := bad & keep).any():
            line = table.lines[bad.argmax()]
            message = f"{bad.sum()} boxes have {fault} and were left out, from line {line} on"
            notices.append(Notice(code, message))
            keep &= ~bad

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
        "frame": frame[keep],
        "box": box.compress(keep, 0),
        "score": score[keep],
    }
    rows |= {"frames": _frames(frame, info, options.fps), "size": size}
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
