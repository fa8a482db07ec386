"""The Edinburgh Informatics Forum's Matlab text: `TRACK.R1=[[x y frame];[x y frame]];`."""

import re

import numpy as np

from ...data import Notice, Trajectories
from ...data.columns import MAX_EXACT_INTEGER
from ...errors import InputError
from ..options import ReadOptions

# The data set's documented scale and frame rate.
_METRES_PER_PIXEL, _FPS = 0.0247, 9

_SNIFFED_CHARACTERS = 1 << 16
_START = re.compile(r"^[ \t]*TRACK\.R(\d{1,15})\s*=\s*", re.MULTILINE)
_POINTS = re.compile(r"\[(?:\s*+\[\s*+(?:-?\d++(?:\.\d++)?[\s,]++){2}\d++\s*+\]\s*+;?)++\s*+\]")
_STATED_COUNT = re.compile(r"number of trajectories in file are\s+(\d{1,15})")
_PUNCTUATION = str.maketrans("[];,", "    ")


def is_edinburgh(text: str) -> bool:
    return text.find("TRACK.R", 0, _SNIFFED_CHARACTERS) >= 0 and bool(_START.search(text))


def _split_tracks(text: str) -> tuple[list[int], list[str]]:
    """Each track's id, and the text of its points."""
    ids, points = [], []
    for start in _START.finditer(text):
        if not (match := _POINTS.match(text, start.end())):
            line = text.count("\n", 0, start.start()) + 1
            raise InputError(
                f"line {line}: track R{start[1]} is damaged or cut short; "
                "expected [[x y frame];[x y frame]]",
                code="bad_value",
            )
        ids.append(int(start[1]))
        points.append(match[0])
    if not ids:
        raise InputError(
            "has no line such as TRACK.R1=[[x y frame]]; check --format", code="no_rows"
        )
    if len(set(ids)) < len(ids):
        raise InputError("has two tracks of one name; keep each day in a separate file")
    return ids, points


def read_edinburgh(text: str, options: ReadOptions) -> tuple[Trajectories, list[Notice]]:
    notices, scale = [], options.pixel_length()
    if scale is None:
        message = f"a pixel is the Edinburgh forum's {_METRES_PER_PIXEL} m; --unit overrides it"
        notices.append(Notice("unit_of_data_set", message))
    if options.fps is None:
        message = f"read at the Edinburgh forum's {_FPS} frames a second, which is only its usual "
        notices.append(Notice("fps_of_data_set", message + "rate; --fps overrides it"))
    names, points = _split_tracks(text)
    if (stated := _STATED_COUNT.search(text)) and int(stated[1]) != len(names):
        message = f"the file says that it has {stated[1]} tracks, but has {len(names)}"
        notices.append(Notice("missing_tracks", message))

    values = np.fromstring(" ".join(points).translate(_PUNCTUATION), sep=" ").reshape(-1, 3)
    if values[:, 2].max() > MAX_EXACT_INTEGER:
        raise InputError("has a frame number over 2^53; check the file", code="bad_value")
    ids = np.repeat(names, [track.count("[") - 1 for track in points])
    keys, first = np.unique(np.c_[ids, values[:, 2].astype(np.int64)], axis=0, return_index=True)
    if repeated := len(ids) - len(first):
        message = f"{repeated} points repeat a frame of their track, and were left out"
        notices.append(Notice("repeated_points", message))
    if shared := len(first) - len(np.unique(values[first], axis=0)):
        message = (
            f"{shared} points are another track's too, where the data set's tracker saw two people "
            "as one; collision and nearest_neighbor are not known"
        )
        notices.append(Notice("shared_points", message))
    xy = values[first, :2] * (scale or _METRES_PER_PIXEL)
    return Trajectories(frame=keys[:, 1], id=keys[:, 0], xy=xy, fps=options.fps or _FPS), notices
