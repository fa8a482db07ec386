"""What the commands that write files share."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ..errors import PedraError, UnmeasurableError, UsageError
from ..io.discovery import find_clips
from .blame import naming

_PARTIAL = ".partial-"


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


def blaming(source: Path) -> AbstractContextManager[None]:
    """These commands cannot go on without their clip, so one that is unmeasurable is bad input."""
    return naming(source, UnmeasurableError)


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PedraError(
            f"{out}: cannot be written ({error.strerror}); choose another --out"
        ) from error


@contextmanager
def _filled(out: Path) -> Iterator[Path]:
    """A hidden folder whose content appears in `out` once it is whole, its files last."""
    is_new = not out.exists()
    if not is_new and (
        not out.is_dir() or any(not own.name.startswith(_PARTIAL) for own in out.iterdir())
    ):
        raise UsageError(f"{out}: is not an empty folder; remove it, or choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=out))
    try:
        yield partial
        for own in sorted(partial.iterdir(), key=Path.is_file):
            own.rename(out / own.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            if is_new:
                out.rmdir()


@contextmanager
def filling(out: Path) -> Iterator[Path]:
    with writing(out), _filled(out) as folder:
        yield folder
