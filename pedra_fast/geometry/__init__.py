"""From tracks in pixels to trajectories in metres."""

from .ground import place_by_homography, place_by_people
from .placement import Placement

__all__ = ["Placement", "place_by_homography", "place_by_people"]
