"""How large a box should be, by where it stands."""

import numpy as np

from ..kernels.arrays import NDArray

# In the fit of height to position, a box that is off by this fraction gets half the weight.
_HEIGHT_OUTLIER_FRACTION, _IRLS_ITERATIONS = 0.15, 5


def height_at_foot(
    box: NDArray, weight: NDArray | None = None, at: NDArray | None = None
) -> NDArray:
    """The expected box height at the foot points `at`, by default those of the boxes.

    On a ground plane, height is nearly linear in the foot's pixel for any camera. The fit is by
    iteratively reweighted least squares, with `weight` as each box's prior weight.
    """
    foot, height = box[:, :2] + box[:, 2:] * (0.5, 1), box[:, 3]

    def design_matrix(points: NDArray) -> NDArray:
        offset = (points - foot.mean(axis=0)) / np.median(height)
        return np.column_stack([np.ones(len(points)), offset])

    design = design_matrix(foot)
    prior = robust_weight = np.ones(len(foot)) if weight is None else weight
    for _ in range(_IRLS_ITERATIONS):
        normal = (design.T * robust_weight) @ design
        # The ridge term keeps the gradient at 0 along a direction in which the feet do not vary.
        ridge = np.diag([0, 1e-3, 1e-3]) * normal[0, 0]
        coefficients = np.linalg.solve(normal + ridge, (design.T * robust_weight) @ height)
        robust_weight = prior / (height**2 + ((design @ coefficients - height) / _HEIGHT_OUTLIER_FRACTION) ** 2)
    return np.asarray((design if at is None else design_matrix(at)) @ coefficients)
