"""The rendered, distorted streets on which the `depth` method is measured."""

from itertools import product

import numpy as np
from distortion import RAISED, Networks, project_tracks, rendered, tracks_of, velocities
from rendering import PATHS
from windows import WindowResult

BOX_JITTER = 0.01


def rendered_depth_windows(*, biased=False, seeds=range(3)):
    """5 s of each street, at eye level and from 7 m, with eight paths of the camera. Odd seeds, a
    third of the streets, go in chunks of 20 frames.

    Every depth map has an unknown scale, 2% of smooth and 2% of pixel noise, 30% outliers, bleeding
    edges, and people up to a third too far. Cameras shake by 0.03°, each keyframe's scale is off by
    3%, and boxes jitter by 1% of their height.

    `biased` adds errors that are constant throughout a clip, and so dominate a real error and the
    interval. Their standard deviations are 10% in metric depth, 4% in the focal length, and 3% in
    the boxes' height.
    """
    for index, (seed, path, view) in enumerate(product(seeds, PATHS, ({}, RAISED))):
        number = 100 * seed + index % (2 * len(PATHS))
        scene = rendered.__wrapped__(number, path, **view)
        stds = biased * np.array([0.1, 0.04, 0.03])
        rng = np.random.default_rng([number, 1])
        metric, focal, height_factor = np.exp(rng.normal(0, stds))
        limit = 20 if seed % 2 else 50
        source = Networks(scene, number, max_frames=limit, metric_bias=metric, focal_bias=focal)
        projection = project_tracks(source, tracks_of(source.street, BOX_JITTER, height_factor))
        measured, truth = velocities(source.street, projection.trajectories)
        yield WindowResult(measured, truth, projection.details["scale_interval"])
