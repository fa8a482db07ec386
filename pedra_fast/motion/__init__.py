"""How the background moves between frames."""

from .background import BackgroundMotion

__all__ = ["BackgroundMotion"]
