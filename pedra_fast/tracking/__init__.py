"""From detections to tracks."""

from .tracker import track

__all__ = ["track"]
