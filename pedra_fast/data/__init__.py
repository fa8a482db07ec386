"""The immutable, columnar values that pass from one stage to the next."""

from .camera import Camera, CameraMotion, CameraSegment, Views
from .frames import Frames
from .notice import Notice
from .rows import PERSON, Detections, RowFlag, Tracks, Trajectories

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
