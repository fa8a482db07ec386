"""The immutable, columnar values that pass from one stage to the next."""

from .camera import Camera
from .frames import Frames
from .notice import Notice
from .rows import PERSON, Detections, RowFlag, Tracks, Trajectories
from .scene import CameraMotion, CameraSegment
from .views import Views

__all__ = [
    "PERSON",
    "Camera",
    "CameraMotion",
    "CameraSegment",
    "Detections",
    "Frames",
    "Notice",
    "RowFlag",
    "Tracks",
    "Trajectories",
    "Views",
]
