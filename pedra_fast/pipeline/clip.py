"""One clip's input, with all that the call says about that clip alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..data import Camera, Detections, Tracks, Trajectories
from ..errors import InputError
from ..io.discovery import is_footage
from ..io.video.tensors import TensorClip

Rows: TypeAlias = Detections | Tracks | Trajectories
# A file that comes with a clip, or why none could be paired with it.
Sidecar: TypeAlias = Path | InputError | None


class ClipSpec(NamedTuple):
    id: str
    source: str | None  # its path, unless it is `data` in memory
    data: Rows | TensorClip | None = None
    is_footage: bool = False  # a video file, or a folder of frames
    labels: Mapping[str, str] = {}
    fps: float | None = None  # wins over the call's
    camera: Camera | None = None
    tracks: Sidecar = None
    reconstruction: Sidecar = None
    start_frame: Path | None = None  # the image that `camera` is for

    @staticmethod
    def of(source: Path | Rows | TensorClip) -> "ClipSpec":
        if isinstance(source, Path):
            return ClipSpec(source.name, str(source), is_footage=is_footage(source))
        return ClipSpec("#0", None, source)

    @property
    def has_pixels(self) -> bool:
        return self.is_footage or isinstance(self.data, TensorClip)

    @property
    def needs_detector(self) -> bool:
        return self.is_footage and self.tracks is None

    @property
    def path(self) -> Path:
        assert self.source is not None
        return Path(self.source)


def sidecar_path(sidecar: Sidecar) -> Path | None:
    if isinstance(sidecar, InputError):
        raise InputError(str(sidecar), code=sidecar.code)
    return sidecar
