"""The `people` method: metres from people's heights, with no network."""

from .placing import place_by_people

__all__ = ["place_by_people"]
