"""The rendered, distorted streets on which the `depth` method is measured."""

from itertools import product

import numpy as np
from distortion import RAISED, Networks, placed, rendered, tracks_of, velocities
from rendering import PATHS
from windows import Outcome

BOX_JITTER = 0.01


def rendered_depth_windows(*, biased=False, seeds=range(3)):
    """5 s of each street, at eye level and
    raised, with every path of the camera. Odd seeds go in chunks of 20 frames.

    All have an unknown scale, noise, 30% outliers and bleeding. `biased` adds what stays the same
    throughout a clip, and so is most of a real error and of the interval: metric depth that is off
    by 10%, a focal length off by 4%, and boxes whose height is off by 3%, as standard deviations.
    """
    for index, (seed, path, view) in enumerate(product(seeds, PATHS, ({}, RAISED))):
        number = 100 * seed + index % (2 * len(PATHS))
        scene = rendered.__wrapped__(number, path, **view)
        spreads = biased * np.array([0.1, 0.04, 0.03])
        metric, focal, taller = np.exp(np.random.default_rng([number, 1]).normal(0, spreads))
        most = 20 if seed % 2 else 50
        source = Networks(scene, number, max_frames=most, metric_bias=metric, focal_bias=focal)
        placement = placed(source, tracks_of(source.street, BOX_JITTER, taller))
        measured, truth = velocities(source.street, placement.trajectories)
        yield Outcome(measured, truth, placement.details["scale_interval"])
