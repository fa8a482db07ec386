"""The `depth` method, from where the networks leave off. docs/depth.md describes it."""

from .chunks import Source
from .placing import place_by_depth

__all__ = ["Source", "place_by_depth"]
