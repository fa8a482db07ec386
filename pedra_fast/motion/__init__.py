"""How the background moves between frames, and what that says of the camera."""

from .background import BackgroundMotion

__all__ = ["BackgroundMotion"]
