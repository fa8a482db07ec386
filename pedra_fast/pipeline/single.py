"""What the commands that write files share."""

from pathlib import Path

from ..errors import UsageError
from ..io.discovery import find_clips


def one_clip(path: Path, out: Path) -> Path:
    """The clip at `path`, once it is clear that `out` can be written and is not it."""
    clips = [Path(clip.source) for clip in find_clips([path]).clips]
    if len(clips) > 1:
        raise UsageError(f"{path}: holds {len(clips)} clips; name one of them")
    if out.is_dir() or not out.parent.is_dir():
        raise UsageError(f"{out}: --out must name a file in a folder that exists")
    if out.exists() and (not out.is_file() or out.samefile(clips[0])):
        raise UsageError(f"{out}: is the input or a device; choose another --out")
    return clips[0]
