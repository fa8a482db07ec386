"""Decodes videos, folders of frames and arrays in memory into timed RGB frames."""

from .reader import Frame, Video, frames_at_rate

__all__ = ["Frame", "Video", "frames_at_rate"]
