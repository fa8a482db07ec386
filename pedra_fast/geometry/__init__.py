"""From tracks in pixels to trajectories in metres."""

from .homography import place_by_homography
from .people import place_by_people
from .placement import Placement

__all__ = ["Placement", "place_by_homography", "place_by_people"]
