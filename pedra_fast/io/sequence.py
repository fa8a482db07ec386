"""What files beside a MOT file say about its frames."""

import configparser
import json
from dataclasses import dataclass
from pathlib import Path

from ..data import Frames
from ..data.columns import checked_fps, checked_size
from ..errors import InputError, first_line
from .text import read_text

FRAMES_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class SequenceInfo:
    fps: float | None = None
    size: tuple[int, int] | None = None
    frames: Frames | None = None


def frames_path(tracks: Path) -> Path:
    return tracks.with_name(tracks.name + ".frames.json")


def frames_document(frames: Frames, size: tuple[int, int] | None) -> str:
    """What the MOT format has no room for: the empty frames, the times and the image's size."""
    document = {"number": frames.number.tolist(), "time": frames.time.tolist()}
    return json.dumps({"version": FRAMES_VERSION, "size": size, **document}) + "\n"


def _read_frames(path: Path) -> SequenceInfo:
    document = json.loads(read_text(path, 1 << 28))
    if document["version"] != FRAMES_VERSION:
        raise InputError(f"its version is {document['version']}, which needs a newer pedra_fast")
    size = document["size"] and checked_size("size", document["size"])
    return SequenceInfo(size=size, frames=Frames(number=document["number"], time=document["time"]))


def _read_seqinfo(path: Path) -> SequenceInfo:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.read_string("\n".join(map(str.strip, read_text(path, 1 << 20).splitlines())))
    entries = {
        key: value.strip("\"'") for name in parser.sections() for key, value in parser[name].items()
    }
    size = [float(entries[key]) for key in ("imwidth", "imheight") if key in entries]
    return SequenceInfo(
        fps=checked_fps(entries["framerate"]) if "framerate" in entries else None,
        size=checked_size("imWidth and imHeight", size) if size else None,
    )


def read_sequence_info(path: Path) -> SequenceInfo:
    """From the frames file of `pedra track`, or else from MOTChallenge's seqinfo.ini."""
    path = path.absolute()
    folder = path.parent.parent if path.parent.name in ("gt", "det") else path.parent
    for beside, read in (
        (frames_path(path), _read_frames),
        (folder / "seqinfo.ini", _read_seqinfo),
    ):
        if beside.is_file():
            try:
                return read(beside)
            except (ValueError, KeyError, TypeError, RecursionError, configparser.Error) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
                raise InputError(
                    f"{beside.name} beside it cannot be read ({cause}); mend or remove that file",
                    code="bad_sequence_info",
                ) from None
    return SequenceInfo()
