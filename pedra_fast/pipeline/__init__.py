"""The stages of a clip: detect, track and project. `score.run_stages` shows them in order."""

from .progress import Progress
from .results import ClipScore, Scores

__all__ = ["ClipScore", "Progress", "Scores"]
