"""Scenes with ground-truth positions. They need only the public API, so they run on any commit."""

from itertools import product

import numpy as np
from rendering import Street

from pedra_fast import Tracks

WINDOW_SECONDS = 5
# Files of ground-truth boxes with world positions: frame rate, image size and true focal length.
PETS = "pets/gt.txt", 7, (768, 576), 1190
KITTI = "boxes/kitti_0016.txt", 10, (1224, 370), 707
WILDTRACK = [(f"boxes/wildtrack_view{view}.txt", 2, (1920, 1080), 1740) for view in (0, 2, 5)]
TRAVELLING = ("forward", "backward", "sideways", "orbit", "rising")
BOX_JITTER = 0.015


def ground_truth_windows(data, scene):
    """The tracks of each window, and the ground-truth positions of their rows."""
    name, fps, size, _ = scene
    rows = np.loadtxt(data / name, delimiter=",")
    rows = rows[np.lexsort(rows[:, :2].T)]
    rows = rows[rows[:, 6] > 0]
    window = (rows[:, 0] - 1) // (WINDOW_SECONDS * fps)
    for part in (rows[window == index] for index in np.unique(window)[:-1]):
        tracks = Tracks(frame=part[:, 0], id=part[:, 1], box=part[:, 2:6], fps=fps, size=size)
        yield tracks, part[:, 7:9]


def travelling_streets():
    """Half are at eye level."""
    for seed, (path, raised) in enumerate(product(TRAVELLING, 2 * [False, True]), 1000):
        rng = np.random.default_rng(seed)
        height = rng.uniform(3, 8) if raised else rng.uniform(1.4, 2)
        pitch = np.degrees(np.arctan(height / 12)) if raised else rng.uniform(-2, 6)
        view = {"height": height, "pitch": pitch, "yaw": rng.uniform(-35, 35)}
        yield Street(seed, path, **view, fov=rng.uniform(40, 80), size=(854, 480))
