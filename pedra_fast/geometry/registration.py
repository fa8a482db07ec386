"""Where a clip lies in the start frame that its homography was made for."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ..data import Camera, Notice, RowFlag, Tracks
from ..kernels.arrays import NDArray
from ..settings import GeometrySettings
from .feet import touches_edges

_MOSTLY_SHOWN, _NOTABLY_CHANGED, _NOTABLE_STRETCH = 0.9, 0.01, 0.005


@dataclass(frozen=True, kw_only=True)
class Registration:
    """The clip's (x, y) is `scale` × (x, y) + `shift` in the start frame."""

    scale: list[float]
    shift: list[float]
    picture: list[int]  # the clip's left, top, right and bottom without its padding
    shown: float  # the share of the start frame that is in the clip
    likeness: float
    changed: float  # the share of the picture that shows something else

    @classmethod
    def among(cls, details: dict[str, Any]) -> Self:
        return cls(**details["registration"])

    @property
    def details(self) -> dict[str, Any]:
        """For the clip's `geometry`."""
        return {"registration": asdict(self)}

    @property
    def corner(self) -> NDArray:
        return np.array(self.picture[:2])

    @property
    def widening(self) -> float:
        """The factor on x that gives the clip the start frame's square pixels."""
        factor = self.scale[0] / self.scale[1]
        return factor if abs(factor - 1) > _NOTABLE_STRETCH else 1

    def adjusted(self, camera: Camera) -> Camera:
        to_start_frame = np.r_[np.c_[np.diag(self.scale), self.shift], [(0, 0, 1)]]
        return Camera(homography=camera.homography @ to_start_frame)

    def inside(self, tracks: Tracks) -> Tracks:
        """Without what is drawn on the padding, which no real clip shows."""
        near, far = tracks.box[:, :2], tracks.box[:, :2] + tracks.box[:, 2:]
        size = np.array(tracks.size)
        first, last = self.corner, np.array(self.picture[2:])
        beyond = (far <= first) & (first > 0) | (near >= last) & (last < size)
        return tracks._where(~np.asarray(beyond.any(axis=1)))

    def unpadded(self, tracks: Tracks) -> Tracks:
        """The same rows, as if the picture were the whole image."""
        size = np.subtract(self.picture[2:], self.corner).tolist()
        return tracks._rebuilt(box=tracks.box - np.r_[self.corner, 0, 0], size=size)

    def with_cut_feet(self, tracks: Tracks, settings: GeometrySettings) -> Tracks:
        """Padding cuts off feet as the image's bottom does."""
        cut = touches_edges(self.unpadded(tracks), settings)[:, 3]
        return tracks._rebuilt(flags=tracks.flags | cut * int(RowFlag.FEET_HIDDEN))

    def notices(self) -> list[Notice]:
        notices = []
        if self.shown < _MOSTLY_SHOWN:
            message = (
                f"it shows only {self.shown:.0%} of its start frame, so it has fewer people and "
                "shorter paths than a real clip of the whole"
            )
            notices.append(Notice("start_frame_cropped", message))
        if self.changed > _NOTABLY_CHANGED:
            message = (
                f"its first frame has the start frame's view, but {self.changed:.0%} of it shows "
                "something else; check that it was made from this start frame"
            )
            notices.append(Notice("start_frame_differs", message))
        return notices
