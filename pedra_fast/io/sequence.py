"""What files beside a MOT file say about its frames."""

import configparser
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data import Frames, Tracks
from ..data.columns import checked_fps, checked_size
from ..data.rows import PERSON
from ..errors import InputError, first_line
from .text import read_text

# Version 2 adds classes. A reader of version 1 would score the cars as people.
_FRAMES_VERSIONS = (1, 2)
_MAX_FRAMES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class SequenceInfo:
    fps: float | None = None
    size: tuple[int, int] | None = None
    length: int | None = None  # in frames
    frames: Frames | None = None
    classes: dict[str, str] | None = None  # by track id; without it, all are people


def frames_sidecar_path(tracks: Path) -> Path:
    return tracks.with_name(tracks.name + ".frames.json")


def frames_json(tracks: Tracks) -> str:
    """What the MOT format has no room for: the empty frames, times, image size and classes."""
    frames, firsts = tracks.frames, tracks.offsets[:-1]
    document: dict[str, Any] = {"version": 1, "size": tracks.size}
    document |= {"number": frames.number.tolist(), "time": frames.time.tolist()}
    if tracks.classes != (PERSON,):
        names = (tracks.classes[label] for label in tracks.label[firsts])
        document |= {
            "version": 2,
            "classes": dict(zip(map(str, tracks.id[firsts]), names, strict=True)),
        }
    return json.dumps(document) + "\n"


def _read_frames(path: Path) -> SequenceInfo:
    document = json.loads(read_text(path, _MAX_JSON_BYTES))
    if document["version"] not in _FRAMES_VERSIONS:
        raise InputError(f"its version is {document['version']}, which needs a newer pedra_fast")
    size = document["size"] and checked_size("size", document["size"])
    frames, classes = Frames(number=document["number"], time=document["time"]), None
    if document["version"] >= 2:
        classes = {id: str(name) for id, name in dict(document["classes"]).items()}
    return SequenceInfo(size=size, frames=frames, classes=classes)


def _read_seqinfo(path: Path) -> SequenceInfo:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.read_string("\n".join(map(str.strip, read_text(path, 1 << 20).splitlines())))
    entries = {
        key: value.strip("\"'") for name in parser.sections() for key, value in parser[name].items()
    }
    size = [float(entries[key]) for key in ("imwidth", "imheight") if key in entries]
    if not 0 <= (length := int(entries.get("seqlength", 0))) <= _MAX_FRAMES:
        raise InputError(f"seqLength is not from 0 to {_MAX_FRAMES:,}")
    return SequenceInfo(
        length=length,
        fps=checked_fps(entries["framerate"]) if "framerate" in entries else None,
        size=checked_size("imWidth and imHeight", size) if size else None,
    )


def read_sequence_info(path: Path) -> SequenceInfo:
    """From the .frames.json sidecar, or else from MOTChallenge's seqinfo.ini."""
    path = path.absolute()
    folder = path.parent.parent if path.parent.name in ("gt", "det") else path.parent
    for sidecar, read in (
        (frames_sidecar_path(path), _read_frames),
        (folder / "seqinfo.ini", _read_seqinfo),
    ):
        if sidecar.is_file():
            try:
                return read(sidecar)
            except (ValueError, KeyError, TypeError, RecursionError, configparser.Error) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
                raise InputError(
                    f"{sidecar.name} beside it cannot be read ({cause}); fix or remove that file",
                    code="bad_sequence_info",
                ) from None
    return SequenceInfo()
