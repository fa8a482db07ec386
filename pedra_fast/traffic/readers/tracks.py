"""MOT tracks with their classes. Faulty rows are kept, for the quality checks to count."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data import Frames, RowFlag, Tracks
from ...errors import InputError
from ...io.options import ReadOptions, missing_fps_error
from ...io.sidecars import SequenceInfo, read_sequence_info
from ...io.tables import mot
from ...io.tables.formats import mot_columns
from ...io.tables.table import TextTable, parse_table, read_table_text
from ...io.text import read_text
from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..plane import corners_of
from .classes import IGNORED, class_of, known_class

NO_CLASS = "-1"
_CLASS_COLUMN, _MOST_FRAMES = 7, 2_000_000


class Rows(NamedTuple):
    frames: Frames  # from time zero, empty ones too
    is_whole: bool  # whether they are known to be all the clip's
    size: tuple[int, int]
    ids: list[str]
    names: list[str]  # each track's class, as its file has it
    track: NDArray  # [N], into `ids`
    frame: NDArray  # [N], into `frames`
    box: NDArray  # [N, 4]: left, top, right and bottom, in pixels
    is_filled: NDArray

    def kinds(self, settings: TrafficSettings, *, needed: bool) -> list[str | None]:
        """Unless they are `needed`, a class that is not known is None."""
        read = class_of if needed else known_class
        by_name = {name: read(name, settings) for name in dict.fromkeys(self.names)}
        by_id = {id: class_of(kind, settings) for id, kind in settings.track_classes.items()}
        return [by_id.get(id, by_name[name]) for id, name in zip(self.ids, self.names, strict=True)]

    def without_ignored(self, settings: TrafficSettings) -> "Rows":
        is_kept = np.array([kind != IGNORED for kind in self.kinds(settings, needed=False)], bool)
        own = is_kept[self.track]
        return self._replace(
            ids=np.array(self.ids, object)[is_kept].tolist(),
            names=np.array(self.names, object)[is_kept].tolist(),
            track=(is_kept.cumsum() - 1)[self.track[own]],
            **{name: getattr(self, name)[own] for name in ("frame", "box", "is_filled")},
        )


def rows_of(tracks: Tracks) -> Rows:
    if tracks.size is None:
        raise InputError("the tracks have no size; build them with size=", code="missing_size")
    firsts, frames = tracks.offsets[:-1], tracks.frames
    return Rows(
        frames=Frames(number=frames.number, time=frames.time - frames.time[:1]),
        is_whole=True,
        size=tracks.size,
        ids=[*map(str, tracks.id[firsts].tolist())],
        names=[tracks.classes[label] for label in tracks.label[firsts]],
        track=np.repeat(np.arange(len(firsts)), np.diff(tracks.offsets)),
        frame=tracks._frame_index,
        box=corners_of(tracks.box),
        is_filled=tracks.flags & RowFlag.FILLED > 0,
    )


def _frames(numbers: NDArray, info: SequenceInfo, fps: float | None, last: int | None) -> Frames:
    """Where no file lists them, they come at the usual step, from frame 1 or 0."""
    if info.frames is not None:
        known = info.frames.number
        if len(strays := numbers[~np.isin(numbers, known)]):
            raise InputError(f"frame {strays[0]} is not in its frames file; mend or remove that")
        time = info.frames.time if fps is None else known / fps
        return Frames(number=known, time=time - time[:1])
    if (fps := fps or info.fps) is None:
        raise missing_fps_error()
    given = np.unique(numbers)
    first = min(int(given[0]), 1)
    step = int(np.median(np.diff(given))) if len(given) > 1 else 1
    if given[-1] - first > _MOST_FRAMES:
        raise InputError(f"has frames over {_MOST_FRAMES:,} apart; split it", code="too_large")
    ends = np.r_[first - step, given, (last or 0) + step]
    holes = np.flatnonzero(np.diff(ends) >= 2 * step)
    empty = [np.arange(ends[at] + step, ends[at + 1] - step + 1, step) for at in holes]
    every = np.sort(np.concatenate([given, *empty]))
    return Frames(number=every, time=(every - first) / fps)


def _class_names(
    path: Path, table: TextTable, columns: dict[str, int], rows: NDArray, track: NDArray
) -> list[str]:
    """Each track's commonest among `rows`. CVAT's labels.txt names the numbers, from 1."""
    # In ten columns, the eighth is a position on the ground.
    usual = _CLASS_COLUMN if not table.header and _CLASS_COLUMN < table.width < 10 else None
    if table.width >= 10 and not table.header and not table.has_numbers(_CLASS_COLUMN):
        usual = _CLASS_COLUMN
    if (column := columns.get("class", usual)) is None:
        return [NO_CLASS] * int(track.max(initial=-1) + 1)
    cells, votes = table.columns[column].to_pylist(), defaultdict[int, Counter[str]](Counter)
    for row, own in zip(rows.tolist(), track.tolist(), strict=True):
        votes[own][cells[row] or NO_CLASS] += 1
    names = [votes[own].most_common(1)[0][0].strip("\"' ") for own in sorted(votes)]
    if not (labels := path.with_name("labels.txt")).is_file():
        return names
    listed = {str(at): own for at, own in enumerate(read_text(labels, 1 << 20).splitlines(), 1)}
    return [listed.get(name.removesuffix(".0"), name) for name in names]


def read_tracks(path: Path, options: ReadOptions, last: int | None = None) -> Rows:
    """`last` is the number of its video's last frame."""
    if not path.is_file():
        raise InputError("is no file; check the path", code="unreadable")
    if (nobody := mot.read_empty_mot(path)) is not None:
        return rows_of(nobody)
    table, info = parse_table(read_table_text(path)), read_sequence_info(path)
    columns = mot_columns(table)
    if (size := options.size or info.size) is None:
        raise InputError("does not give the picture's size; pass --size WxH", code="missing_size")
    numbers = table.integers(columns["frame"], "frame")
    ids = table.ids(columns["id"]) if "id" in columns else np.full(len(numbers), -1)
    box = mot.read_boxes(table, columns)
    is_tracked = ids != ("-1" if ids.dtype.kind == "U" else -1)
    if not is_tracked.any():
        raise InputError("holds detections without ids; track them first, with `pedra track`")
    keep = np.flatnonzero(is_tracked & mot.read_scores(table, columns, False, [])[1])
    mot.require_inside(box[keep], size)
    distinct, track = np.unique(ids[keep], return_inverse=True)
    known, frames = [*map(str, distinct.tolist())], _frames(numbers, info, options.fps, last)
    if last and (frames.number[0] < 1 or frames.number[-1] > last):
        message = f"has other frames than the video's 1 to {last}; check that it is of this video"
        raise InputError(message, code="other_video")
    names = _class_names(path, table, columns, keep, track)
    return Rows(
        frames=frames,
        is_whole=info.frames is not None or last is not None,
        size=size,
        ids=known,
        names=[(info.classes or {}).get(id, own) for id, own in zip(known, names, strict=True)],
        track=track,
        frame=frames.number.searchsorted(numbers[keep]),
        box=corners_of(box[keep]),
        is_filled=mot.read_flags(table, columns, info)[keep] & RowFlag.FILLED > 0,
    )
