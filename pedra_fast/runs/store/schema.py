"""The tables of a run folder. docs/run-folder.md describes them."""

from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from ...metrics.table import METRICS

VERSION = 1
RUN_FILE, CLIPS_FILE, INPUTS_FILE, SPARE = "run.json", "clips.parquet", "inputs.json", "spare"

Stage = Literal["detections", "tracks", "geometry", "score"]
TOTALS = (*(metric.name for metric in METRICS), "dropped_tracks", "walking_speed")

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_BYTE, _WHOLES, _REALS = pa.uint8(), pa.list_(_WHOLE), pa.list_(_REAL)


@dataclass(frozen=True)
class TableSchema:
    """Every file also has the columns `clip` and `key`."""

    stage: Stage  # whose key its rows carry
    columns: dict[str, Any]
    has_one_row: bool = False  # for each clip
    is_bulky: bool = False  # mostly floats, which take long to compress and shrink little


_ROWS = {"frame": _WHOLE, "time": _REAL, "track": _WHOLE, "track_name": _TEXT}
BOX = ("left", "top", "width", "height")
_BOXES = _ROWS | dict.fromkeys((*BOX, "score"), _REAL)
_FRAMES = {"frame_number": _WHOLES, "frame_time": _REALS}

TABLES = {
    "detections": TableSchema(
        "detections",
        _BOXES | {"flags": _BYTE, "label": _WHOLE, "colours": pa.list_(pa.float32())},
        is_bulky=True,
    ),
    "videos": TableSchema(
        "detections",
        _FRAMES
        | {"width": _WHOLE, "height": _WHOLE, "duration": _REAL, "analysed": _WHOLE}
        | {"drift": _REAL, "to_first_frame": _REALS, "is_tracked": pa.bool_()}
        | dict.fromkeys(("classes", "camera", "warnings", "runtime", "made_by"), _TEXT),
        has_one_row=True,
    ),
    # A cache that only grows. A close-up in which nobody was found has one row, of NaN.
    "closeups": TableSchema(
        "detections",
        {"frame": _WHOLE}
        | {f"window_{side}": _WHOLE for side in BOX}
        | dict.fromkeys((*BOX, "score"), _REAL),
    ),
    "tracks": TableSchema("tracks", _BOXES | {"flags": _BYTE}, is_bulky=True),
    "geometry": TableSchema(
        "geometry",
        _FRAMES
        | dict.fromkeys(("homography", "intrinsics", "extrinsics", "confidence"), _REALS)
        | dict.fromkeys(("details", "warnings", "reason_code", "reason"), _TEXT),
        has_one_row=True,
    ),
    "trajectories": TableSchema("geometry", _ROWS | {"x": _REAL, "y": _REAL}, is_bulky=True),
    "events": TableSchema(
        "score",
        {"kind": _TEXT, "cause": _TEXT, "counted": pa.bool_()}
        | _ROWS
        | dict.fromkeys(("x", "y", "height"), _REAL),
    ),
    # Last, since a clip's row here says that its other rows are stored.
    "scores": TableSchema(
        "score",
        dict.fromkeys(("status", "reason_code", "reason"), _TEXT)
        | {"seconds": _REAL}
        | {f"{name}_sum": _REAL for name in TOTALS}
        | {f"{name}_count": _WHOLE for name in TOTALS}
        | {"by_height": _WHOLES}
        | dict.fromkeys(("geometry", "warnings", "runtime", "made_by"), _TEXT)
        | dict.fromkeys(("tables", "content", "stamp"), _TEXT),
        has_one_row=True,
    ),
}
