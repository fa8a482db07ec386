"""The stages joined, for one clip or a batch. Nothing is stored."""

from .progress import Progress
from .results import ClipScore, Scores
from .scoring import score
from .stages import track_file

__all__ = ["ClipScore", "Progress", "Scores", "score", "track_file"]
