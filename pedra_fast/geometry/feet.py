"""Finds the boxes whose bottom is not the foot."""

import numpy as np

from ..data import RowFlag, Tracks
from ..data.columns import group_of_rows
from ..kernels.arrays import Host
from ..settings import GeometrySettings

# A box is compared with this many others of its track, spread over these seconds to either side.
_PROBES, _REACH = 9, 1.5
# In the fit of height to position, a box that is off by this share has half the weight.
_HEIGHT_OUTLIER, _REWEIGHTINGS = 0.15, 5


def touches_edges(tracks: Tracks, settings: GeometrySettings) -> Host:
    """[N, 4]: whether each box reaches the left, top, right and bottom of the image."""
    if tracks.size is None:
        return np.zeros((len(tracks), 4), bool)
    # A detector stops short of the edge by a share of the box, so the margin grows with it.
    margin = settings.edge_margin * np.maximum(tracks.box[:, 2:], min(tracks.size) / 4)
    near, far = tracks.box[:, :2], tracks.box[:, :2] + tracks.box[:, 2:]
    return np.hstack([near <= margin, far >= np.subtract(tracks.size, margin)])


def _usual_height(tracks: Tracks) -> Host:
    """The median height of each row's own track around that time."""
    track, time = group_of_rows(tracks.offsets), tracks.time - tracks.frames.time[0]
    # One clock on which the tracks follow each other, so that one interpolation serves them all.
    clock = time + track * (tracks.frames.duration + 1)
    earliest = np.maximum(clock - _REACH, clock[tracks.offsets[:-1]][track])
    latest = np.minimum(clock + _REACH, clock[tracks.offsets[1:] - 1][track])
    probes = np.interp(np.linspace(earliest, latest, _PROBES), clock, tracks.box[:, 3])
    return np.asarray(np.median(probes, axis=0))


def _height_at_foot(tracks: Tracks) -> Host:
    """The height that the clip's other boxes suggest at each foot point. On flat ground it is
    close to linear in the pixel, for any camera."""
    foot, height = tracks.foot, tracks.box[:, 3]
    terms = np.column_stack([np.ones(len(foot)), (foot - foot.mean(axis=0)) / np.median(height)])
    weight = np.ones(len(foot))
    for _ in range(_REWEIGHTINGS):
        normal = (terms.T * weight) @ terms
        # The ridge keeps the slopes at 0 in a direction in which the feet do not spread.
        ridge = np.diag([0, 1e-3, 1e-3]) * normal[0, 0]
        expected = terms @ np.linalg.solve(normal + ridge, (terms.T * weight) @ height)
        weight = 1 / (height**2 + ((expected - height) / _HEIGHT_OUTLIER) ** 2)
    return np.asarray(expected)


def hidden_feet(tracks: Tracks, settings: GeometrySettings) -> Host:
    """Legs that are hidden shorten a box, and a box that takes in someone else grows. Either way
    its bottom jumps, and a few pixels there are a long way on the ground. A box that is far too
    short for where it stands is a head above an obstacle, or no person at all."""
    change = np.abs(np.log(tracks.box[:, 3] / _usual_height(tracks)))
    return np.asarray(
        touches_edges(tracks, settings)[:, 3]
        | (change > np.log1p(settings.max_height_change))
        | (tracks.box[:, 3] < settings.min_height_share * _height_at_foot(tracks))
        | (tracks.flags & RowFlag.FEET_HIDDEN > 0)
    )
