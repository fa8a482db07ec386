import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import Host

with needs_extra("video"):
    import cv2

_LONG_SIDE = 400
_MOST_FEATURES, _FEWEST_FEATURES = 200, 12


class BackgroundMotion:
    """Follows corners outside the people from each frame to the next."""

    def __init__(self) -> None:
        self._gray: Host | None = None
        self._corners: Host | None = None
        self._time = 0.0
        self._travel = 0.0
        self._seconds = 0.0

    @property
    def speed(self) -> float | None:
        """The mean speed of the typical corner, in long sides of the image a second."""
        return self._travel / self._seconds / _LONG_SIDE if self._seconds else None

    def add(self, image: Host, time: float, boxes: Host) -> None:
        zoom = _LONG_SIDE / max(image.shape[:2])
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(gray, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        if self._corners is not None:
            moved, found, _ = cv2.calcOpticalFlowPyrLK(self._gray, gray, self._corners, None)
            shifts = (moved - self._corners).reshape(-1, 2)[found.ravel() > 0]
            if len(shifts) >= _FEWEST_FEATURES:
                self._travel += float(np.median(np.hypot(*shifts.T)))
                self._seconds += time - self._time

        background = np.full_like(gray, 255)
        for left, top, width, height in np.rint(boxes * zoom).astype(int).tolist():
            background[top : top + height + 1, left : left + width + 1] = 0
        self._corners = cv2.goodFeaturesToTrack(gray, _MOST_FEATURES, 0.01, 8, mask=background)
        self._gray, self._time = gray, time
