"""Applies a clip's registration to its start frame, the image that its homography was made for."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ..data import Camera, Notice, RowFlag, Tracks
from ..kernels.arrays import NDArray
from ..settings import GeometrySettings
from .projection import touches_border

# The thresholds of the warnings, as fractions of the area.
_MIN_SHOWN, _MAX_CHANGED = 0.9, 0.01
_ASPECT_TOLERANCE = 0.005


@dataclass(frozen=True, kw_only=True)
class Registration:
    """The clip's (x, y) is `scale` × (x, y) + `shift` in the start frame. The fields are the keys
    of a clip's `geometry.registration`."""

    scale: list[float]
    shift: list[float]
    picture: list[int]  # the clip's left, top, right and bottom without its padding
    shown: float  # the fraction of the start frame that is in the clip
    likeness: float  # near 0 for unrelated images, and 1 for equal ones
    changed: float  # the fraction of the image that shows something else

    @classmethod
    def from_details(cls, details: dict[str, Any]) -> Self:
        return cls(**details["registration"])

    @property
    def details(self) -> dict[str, Any]:
        """For the clip's `geometry`."""
        return {"registration": asdict(self)}

    @property
    def origin(self) -> NDArray:
        """The top left of the image within its padding."""
        return np.array(self.picture[:2])

    @property
    def pixel_aspect(self) -> float:
        """The factor on x that gives the clip the start frame's square pixels."""
        aspect = self.scale[0] / self.scale[1]
        return aspect if abs(aspect - 1) > _ASPECT_TOLERANCE else 1

    def transform_camera(self, camera: Camera) -> Camera:
        """From the start frame's homography to the clip's."""
        to_start_frame = np.r_[np.c_[np.diag(self.scale), self.shift], [(0, 0, 1)]]
        return Camera(homography=camera.homography @ to_start_frame)

    def drop_boxes_in_padding(self, tracks: Tracks) -> Tracks:
        """A generator may draw people on the padding, where no real clip has any."""
        top_left, bottom_right = tracks.box[:, :2], tracks.box[:, :2] + tracks.box[:, 2:]
        start, end = self.origin, np.array(self.picture[2:])
        before = (bottom_right <= start) & (start > 0)
        after = (top_left >= end) & (end < np.array(tracks.size))
        return tracks._where(~np.asarray((before | after).any(axis=1)))

    def crop_padding(self, tracks: Tracks) -> Tracks:
        """The same rows, in the coordinates of the image without its padding."""
        size = np.subtract(self.picture[2:], self.origin).tolist()
        return tracks._rebuilt(box=tracks.box - np.r_[self.origin, 0, 0], size=size)

    def flag_truncated_feet(self, tracks: Tracks, settings: GeometrySettings) -> Tracks:
        """Padding cuts off feet as the image's bottom does."""
        truncated = touches_border(self.crop_padding(tracks), settings)[:, 3]
        return tracks._rebuilt(flags=tracks.flags | truncated * int(RowFlag.FEET_HIDDEN))

    def notices(self) -> list[Notice]:
        notices = []
        if self.shown < _MIN_SHOWN:
            message = (
                f"it shows only {self.shown:.0%} of its start frame, so it has fewer people and "
                "shorter paths than a real clip of the whole"
            )
            notices.append(Notice("start_frame_cropped", message))
        if self.changed > _MAX_CHANGED:
            message = (
                f"its first frame has the start frame's view, but {self.changed:.0%} of it shows "
                "something else; check that it was made from this start frame"
            )
            notices.append(Notice("start_frame_differs", message))
        return notices
