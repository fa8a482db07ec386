"""The stages joined, for one clip or a batch. Nothing is stored."""

from .progress import Progress
from .results import ClipScore, Scores
from .scorer import Scorer
from .track_file import track_file

__all__ = ["ClipScore", "Progress", "Scorer", "Scores", "track_file"]
