"""The stages joined, for one clip or a batch. Nothing is stored."""

from .progress import Progress
from .results import ClipScore, Scores
from .track_file import track_file

__all__ = ["ClipScore", "Progress", "Scores", "track_file"]
