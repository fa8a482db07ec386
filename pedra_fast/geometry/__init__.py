"""From tracks in pixels to trajectories in metres."""

from .ground import Placement, place_by_homography, place_by_people

__all__ = ["Placement", "place_by_homography", "place_by_people"]
