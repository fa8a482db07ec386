"""Many clips: the run folder, workers and resuming."""

from .api import score

__all__ = ["score"]
