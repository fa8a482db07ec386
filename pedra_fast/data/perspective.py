"""How large a box should be, by where it stands."""

import numpy as np

from ..kernels.arrays import NDArray

# In the fit of height to position, a box that is off by this share has half the weight.
_HEIGHT_OUTLIER, _REWEIGHTINGS = 0.15, 5


def height_at_foot(
    box: NDArray, weight: NDArray | None = None, at: NDArray | None = None
) -> NDArray:
    """The height that the boxes suggest at the foot points `at`, or at their own. On flat ground it
    is close to linear in the pixel, for any camera."""
    foot, height = box[:, :2] + box[:, 2:] * (0.5, 1), box[:, 3]

    def terms_of(points: NDArray) -> NDArray:
        offset = (points - foot.mean(axis=0)) / np.median(height)
        return np.column_stack([np.ones(len(points)), offset])

    terms = terms_of(foot)
    trust = fit = np.ones(len(foot)) if weight is None else weight
    for _ in range(_REWEIGHTINGS):
        normal = (terms.T * fit) @ terms
        # The ridge keeps the slopes at 0 in a direction in which the feet do not spread.
        ridge = np.diag([0, 1e-3, 1e-3]) * normal[0, 0]
        plane = np.linalg.solve(normal + ridge, (terms.T * fit) @ height)
        fit = trust / (height**2 + ((terms @ plane - height) / _HEIGHT_OUTLIER) ** 2)
    return np.asarray((terms if at is None else terms_of(at)) @ plane)
