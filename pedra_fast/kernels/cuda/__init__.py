"""Launches csrc/cuda through CuPy, on the current device and stream.

Each function takes what its namesake in `_core` takes. Offsets and frame indices may still be on
the host, where they are checked for free.
"""

from .camera import backproject, backproject_points
from .neighbors import close_pairs, nearest_neighbors
from .scale import fit_scale
from .smoothing import smooth_tracks
from .transport import emd
from .warping import dtw

__all__ = [
    "backproject",
    "backproject_points",
    "close_pairs",
    "dtw",
    "emd",
    "fit_scale",
    "nearest_neighbors",
    "smooth_tracks",
]
