"""Where an editor may paint."""

import numpy as np

from ...kernels.arrays import NDArray
from ..cast import Cast
from ..plane import grown

# The target's box grows on each side by this share of it, which takes in its shadow.
_GROWTH = 0.5


def edit_areas(cast: Cast) -> NDArray:
    """As boxes."""
    areas = [grown(cast.roles[str(cast.target)].box, _GROWTH)]
    if cast.removal and cast.removal.region:
        corners = cast.site.placed(cast.removal.region)
        areas.append(np.r_[corners.min(axis=0), corners.max(axis=0)])
    return np.array(areas)
