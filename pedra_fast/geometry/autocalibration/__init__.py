"""The `people` method: camera autocalibration from pedestrians. docs/geometry.md describes it.

From the entry point down:

    project.py       a clip: localizes each stretch, and stitches the stretches of a shot
    localize.py      one stretch: calibration, ground positions, and the velocity's uncertainty
    calibrate.py     initialization, and the search over the focal length
    focal_length.py  the focal length's prior, likelihoods and posterior
    residuals.py     the terms of the cost: priors, heights, vanishing points, the ground plane
    solver.py        robust Gauss-Newton
    observations.py  boxes as rays, and each person's range from the camera
    camera.py        the six parameters, and the camera model
"""

from .project import project_non_square_pixels, project_with_autocalibration

__all__ = ["project_non_square_pixels", "project_with_autocalibration"]
