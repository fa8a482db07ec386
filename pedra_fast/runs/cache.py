"""The results of the stages as rows of a run's tables, and back."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from ..data import Camera, Detections, Frames, Notice, Tracks, Trajectories
from ..data.columns import run_offsets
from ..errors import InputError, UnmeasurableError
from ..geometry import Placement
from ..io.scene import parse_scene, scene_document
from ..kernels.arrays import NDArray
from ..metrics.events import Events
from ..models.detectors.closeups import Closeups
from ..models.detectors.detector import Boxes
from ..models.runtime import RuntimeRecord
from ..pipeline.reading import Reading, Rows, Stages
from ..pipeline.results import ClipScore
from ..tracking import Cues
from ..tracking.cues import BANDS
from .keys import Keys
from .store.arrow import Table, to_numbers
from .store.parquet import CacheKey
from .store.schema import BOX, TABLES
from .store.store import Columns, Store

_WINDOW = tuple(f"window_{side}" for side in BOX)
_MATRICES = {"homography": 3, "intrinsics": 3, "extrinsics": 4}


def _warnings(notices: Iterable[Notice]) -> str:
    return json.dumps([vars(notice) for notice in notices])


def parse_warnings(text: str) -> list[Notice]:
    return [Notice(**notice) for notice in json.loads(text)]


def _identities(ids: NDArray, reading: Reading | None) -> Columns:
    """Named tracks are numbered too, so that `track` is always there. The numbers go by all the
    names that were read, so that they agree between the tables."""
    if ids.dtype.kind != "U":
        return {"track": ids}
    assert reading and not isinstance(reading.rows, Detections)
    names = np.unique(reading.rows.id)
    _, first, same = np.unique(np.r_[names, ids], return_index=True, return_inverse=True)
    return {"track": first[same[len(names) :]] + 1, "track_name": ids}


def _rows(rows: Rows, reading: Reading | None) -> Columns:
    piece = {"frame": rows.frame, "time": rows.time}
    if not isinstance(rows, Detections):
        piece |= _identities(rows.id, reading)
    if isinstance(rows, Trajectories):
        return piece | {"x": rows.xy[:, 0], "y": rows.xy[:, 1]}
    boxes = dict(zip(BOX, rows.box.T, strict=True))
    return piece | boxes | {"score": rows.score, "flags": rows.flags, "label": rows.label}


def _frames(frames: Frames) -> Columns:
    return {"frame_number": frames.number, "frame_time": frames.time}


def _video(reading: Reading, made_by: str) -> Columns:
    rows, cues = reading.rows, reading.cues
    assert not isinstance(rows, Trajectories) and rows.size and reading.span and cues.scene
    assert cues.to_first_frame is not None
    return _frames(rows.frames) | {
        "width": rows.size[0],
        "height": rows.size[1],
        "duration": reading.span[0],
        "analysed": reading.span[1],
        "drift": reading.drift,
        "to_first_frame": np.ascontiguousarray(cues.to_first_frame, complex).view(float),
        "is_tracked": isinstance(rows, Tracks),
        "classes": json.dumps(rows.classes),
        "camera": scene_document(cues.scene, rows.size),
        "warnings": _warnings(reading.notices),
        "runtime": reading.runtime and json.dumps(asdict(reading.runtime)),
        "made_by": made_by,
    }


def _closeups(closeups: Closeups) -> Columns:
    found = [np.column_stack([boxes.box, boxes.score]) for boxes in closeups.values()]
    found = [rows if len(rows) else np.full((1, 5), np.nan) for rows in found]
    places = np.repeat([(frame, *window) for frame, window in closeups], [*map(len, found)], 0)
    columns = (*places.T, *np.concatenate(found).T)
    return dict(zip(("frame", *_WINDOW, *BOX, "score"), columns, strict=True))


def _closeups_of(rows: Table) -> Closeups:
    places, box = (
        np.column_stack([to_numbers(rows[name]) for name in names])
        for names in (("frame", *_WINDOW), BOX)
    )
    found = Boxes(box, to_numbers(rows["score"]), np.zeros(len(box), np.int64))
    closeups: Closeups = {}
    for first, end in pairwise(run_offsets(np.unique(places, axis=0, return_inverse=True)[1])):
        frame, *window = places[first].tolist()
        kept = first + np.flatnonzero(~np.isnan(found.score[first:end]))
        closeups[frame, tuple(window)] = found.where(kept)
    return closeups


def _geometry(placement: Placement | UnmeasurableError) -> Columns:
    if isinstance(placement, UnmeasurableError):
        return {"reason_code": placement.code, "reason": str(placement)}
    camera = {name: getattr(placement.camera, name, None) for name in _MATRICES}
    told = {"details": json.dumps(placement.details), "warnings": _warnings(placement.notices)}
    return (
        _frames(placement.trajectories.frames)
        | camera
        | told
        | {"confidence": placement.confidence}
    )


def stage_pieces(
    stages: Stages, score: ClipScore | None, made_by: str
) -> Iterator[tuple[str, Callable[[], Columns]]]:
    """For each table in which the clip has rows, what makes them."""
    reading, tracks, placement = stages.reading, stages.tracks, stages.placement
    if reading and (reading.span or isinstance(reading.rows, Detections)):
        # Tracks that came with a video have no use for their colours.
        colours = reading.cues.colours if isinstance(reading.rows, Detections) else None
        flow = {"track": reading.cues.tracklets} if reading.is_detected else {}
        yield "detections", lambda: _rows(reading.rows, reading) | {"colours": colours} | flow
    if stages.closeups:
        yield "closeups", lambda: _closeups(stages.closeups)
    if reading and reading.span:
        yield "videos", lambda: _video(reading, made_by)
    if tracks is not None:
        yield "tracks", lambda: _rows(tracks, reading)
    if placement is not None:
        yield "geometry", lambda: _geometry(placement)
    if isinstance(placement, Placement):
        yield "trajectories", lambda: _rows(placement.trajectories, reading)
    if score and isinstance(events := score._events, Events):
        yield "events", lambda: (own := events.columns()) | _identities(own["track"], reading)


def score_piece(score: ClipScore) -> Columns:
    piece: Columns = {
        "status": score.status,
        "reason_code": score.reason_code,
        "reason": score.reason and score.reason.removeprefix(f"{score.source or score.id}: "),
        "seconds": score.seconds,
        "by_height": score._by_height,
        "geometry": json.dumps(score.geometry),
        "warnings": _warnings(score.warnings),
        "runtime": score.runtime and json.dumps(score.runtime),
    }
    for name, total in score._totals.items():
        piece[f"{name}_sum"], piece[f"{name}_count"] = total
    return piece


def _ids(rows: Table) -> NDArray:
    named = rows["track_name"].null_count < len(rows)
    return np.array(rows["track_name"].to_pylist()) if named else to_numbers(rows["track"])


def _box_columns(rows: Table) -> dict[str, Any]:
    box = np.column_stack([to_numbers(rows[name]) for name in BOX])
    return {"box": box} | {name: to_numbers(rows[name]) for name in ("frame", "score", "flags")}


def _frames_of(row: Table) -> Frames:
    return Frames(number=to_numbers(row["frame_number"]), time=to_numbers(row["frame_time"]))


def reading_of(video: Table, rows: Table) -> Reading:
    own = {name: video[name][0].as_py() for name in TABLES["videos"].columns}
    columns = _box_columns(rows)
    columns["label"] = to_numbers(rows["label"])
    columns |= {"frames": _frames_of(video), "size": (own["width"], own["height"])}
    columns["classes"] = json.loads(own["classes"])
    boxes = Tracks(id=_ids(rows), **columns) if own["is_tracked"] else Detections(**columns)
    cues = Cues(
        colours=None if own["is_tracked"] else to_numbers(rows["colours"]).reshape(-1, 3 * BANDS),
        tracklets=None
        if own["is_tracked"] or rows["track"].null_count
        else to_numbers(rows["track"]),
        to_first_frame=to_numbers(video["to_first_frame"]).view(complex).reshape(-1, 2),
        scene=parse_scene(own["camera"], boxes),
    )
    runtime = RuntimeRecord(**json.loads(own["runtime"])) if own["runtime"] else None
    span = own["duration"], own["analysed"]
    return Reading(boxes, parse_warnings(own["warnings"]), runtime, cues, None, span, own["drift"])


def trajectories_of(geometry: Table, rows: Table) -> Trajectories:
    xy, frames = np.column_stack([to_numbers(rows[axis]) for axis in "xy"]), _frames_of(geometry)
    return Trajectories(frame=to_numbers(rows["frame"]), id=_ids(rows), xy=xy, frames=frames)


def _placement(geometry: Table, rows: Table) -> Placement:
    matrices = {
        name: to_numbers(geometry[name]).reshape(-1, 3, columns)
        for name, columns in _MATRICES.items()
        if not geometry[name].null_count
    }
    return Placement(
        trajectories_of(geometry, rows),
        Camera(**matrices) if matrices else None,
        json.loads(geometry["details"][0].as_py()),
        parse_warnings(geometry["warnings"][0].as_py()),
        None if geometry["confidence"].null_count else to_numbers(geometry["confidence"]),
    )


class StoredStages(Stages):
    """Starts with what the run has of a clip."""

    def __init__(self, store: Store, clip: str, keys: Keys) -> None:
        super().__init__()

        def rows(table: str) -> Table | None:
            return store.rows_of(table, CacheKey(clip, getattr(keys, TABLES[table].stage)))

        self.made_by: str | None = None  # of its detections, if those are the stored ones
        were_detections = store.can_reuse(CacheKey(clip, keys.detections), "detections")
        self._tracks = rows("tracks") if were_detections else None
        if (video := rows("videos")) is not None and (boxes := rows("detections")) is not None:
            with suppress(InputError):  # a camera beyond the limits of a camera file
                self.reading, self.made_by = reading_of(video, boxes), video["made_by"][0].as_py()
        if (closeups := rows("closeups")) is not None:
            self.closeups = _closeups_of(closeups)
        self._stored_closeups = len(self.closeups)
        if (geometry := rows("geometry")) is None:
            return
        if code := geometry["reason_code"][0].as_py():
            self.placement = UnmeasurableError(geometry["reason"][0].as_py(), code=code)
        elif (placed := rows("trajectories")) is not None:
            self.placement = _placement(geometry, placed)

    @property
    def has_new_closeups(self) -> bool:
        return len(self.closeups) > self._stored_closeups

    def known_tracks(self, boxes: Detections | Tracks) -> Tracks | None:
        if self.tracks is not None or self._tracks is None:
            return self.tracks
        columns = _box_columns(self._tracks)
        return Tracks(id=_ids(self._tracks), frames=boxes.frames, size=boxes.size, **columns)
