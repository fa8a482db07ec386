"""Adds a pan, a zoom and a shake to footage from a static camera."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

# From the middle of a clip to either end: the pan in image widths, and the zoom.
_PAN, _ZOOM, _MEAN_ZOOM = 0.04, 0.08, 1.1
_SHAKE = 0.002


def filmed_by_hand(images, focal=None, seed=0):
    """The warped images, and the homography of each. With a `focal` length the camera rotates.
    Without, the image is translated, as in a pan made by cropping."""
    height, width = images[0].shape[:2]
    rng, focal = np.random.default_rng(seed), focal or 1e4 * width
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    homographies = []
    for progress in np.linspace(-1, 1, len(images)) * rng.choice([-1, 1]):
        right, down, roll = rng.normal((_PAN * progress, 0, 0), _SHAKE)
        rotation = Rotation.from_rotvec([down * width / focal, right * width / focal, roll])
        zoom = _MEAN_ZOOM + _ZOOM * progress
        homographies.append(
            intrinsics @ np.diag([zoom, zoom, 1]) @ rotation.as_matrix() @ np.linalg.inv(intrinsics)
        )
    pairs = zip(images, homographies, strict=True)
    return [cv2.warpPerspective(*pair, (width, height)) for pair in pairs], np.array(homographies)
