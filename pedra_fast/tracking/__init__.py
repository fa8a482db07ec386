"""From detections to tracks."""

from .cues import NO_CUES, Cues
from .shots import split_at_cuts
from .tracker import track

__all__ = ["NO_CUES", "Cues", "split_at_cuts", "track"]
