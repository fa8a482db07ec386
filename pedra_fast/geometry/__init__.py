"""From tracks in pixels to trajectories in metres on the ground plane. See docs/geometry.md.

Each of the three methods returns a `GroundProjection`: homography.py, autocalibration/ (the
`people` method) and depth/.
"""

from .autocalibration import project_with_autocalibration
from .homography import project_with_homography
from .projection import GroundProjection

__all__ = ["GroundProjection", "project_with_autocalibration", "project_with_homography"]
