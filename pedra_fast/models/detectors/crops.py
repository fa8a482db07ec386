"""Chooses the crops of a frame that are worth enlarging.

A detector misses more people the fewer input pixels they have. Each seed is a box in which someone
is or may be, and a crop is worth the misses that it spares among the seeds that it holds whole.
"""

import numpy as np

from ...data.perspective import height_at_foot
from ...kernels.arrays import Host
from ..feeding import Size, Window

# Beyond this many input pixels for each of the frame's, there is no more detail to find.
MAX_ZOOM = 4.0
_ZOOM_STEP = 1.3
# In people who would be missed without the crop.
_MIN_GAIN = 0.5
_MAX_SEEDS = 400
_PROBE_COLUMNS, _PROBE_ROWS, _PERSON_ASPECT = 24, 64, 0.4


def miss_rate(input_height: Host, small_height: float) -> Host:
    """Half of the people who are `small_height` pixels tall in the network's input are missed."""
    return np.asarray(small_height**3 / (small_height**3 + input_height**3))


def windows_at(centres: Host, zoom: Host, input_size: Size, frame_size: Size) -> Host:
    """[N, 4]: windows of the input's shape about `centres`, moved and shrunk to fit the frame."""
    zoom = np.maximum(zoom, np.divide(input_size, frame_size).max())
    size = np.rint(np.divide(input_size, zoom[:, None])).clip(1, frame_size)
    corner = np.rint(centres - size / 2).clip(0, frame_size - size)
    return np.hstack([corner, size]).astype(np.int64)


def holds_whole(window: Host, box: Host, frame_size: Size, margin: float) -> Host:
    """Whether a box keeps `margin`, as a share of the window's height, from each of the window's
    edges that is not the frame's. Windows and boxes broadcast."""
    inset, near = margin * window[..., 3:], window[..., :2]
    far = near + window[..., 2:]
    starts_inside = (box[..., :2] >= near + inset) | (near <= 0)
    ends_inside = (box[..., :2] + box[..., 2:] <= far - inset) | (far >= frame_size)
    return np.asarray((starts_inside & ends_inside).all(axis=-1))


def choose_crops(
    seeds: Host,
    weight: Host,
    small_height: Host,
    *,
    frame_size: Size,
    frame_zoom: float,
    input_size: Size,
    margin: float,
    limit: int,
) -> list[Window]:
    """Greedy maximum coverage. `weight` is the chance that a seed is a person, and `frame_zoom` is
    that of the whole frame's input."""
    missed = miss_rate(seeds[:, 3] * frame_zoom, small_height)
    ranked = np.argsort(-weight * missed, kind="stable")[:_MAX_SEEDS]
    seeds, weight, missed = seeds[ranked], weight[ranked], missed[ranked]
    zooms = MAX_ZOOM / _ZOOM_STEP ** np.arange(np.log(MAX_ZOOM / frame_zoom) // np.log(_ZOOM_STEP))
    if weight @ missed < _MIN_GAIN or not len(zooms):
        return []
    centres = np.tile(seeds[:, :2] + seeds[:, 2:] / 2, (len(zooms), 1))
    windows = windows_at(centres, zooms.repeat(len(seeds)), input_size, frame_size)
    windows = np.unique(windows, axis=0)
    enlarged = miss_rate(seeds[:, 3] * input_size[1] / windows[:, 3:], small_height[ranked])
    enlarged[~holds_whole(windows[:, None], seeds, frame_size, margin)] = 1

    chosen: list[Window] = []
    while len(chosen) < limit:
        gain = np.maximum(missed - enlarged, 0) @ weight
        if gain[best := gain.argmax()] < _MIN_GAIN:
            break
        chosen.append(tuple(windows[best].tolist()))
        missed = np.minimum(missed, enlarged[best])
    return chosen


def probe_seeds(people: Host, frame_size: Size, heights: Host) -> Host:
    """Boxes of those `heights`, wherever the perspective of `people` lets someone so small stand.
    With no people, that is anywhere."""
    x = (np.arange(_PROBE_COLUMNS) + 0.5) * frame_size[0] / _PROBE_COLUMNS
    y = (np.arange(_PROBE_ROWS) + 0.5) * frame_size[1] / _PROBE_ROWS
    if len(people):
        grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        expected = height_at_foot(people, at=grid).reshape(len(y), len(x))
        error = np.abs(expected[..., None] - heights)
        column, which = np.nonzero(error.min(axis=0) < heights / 2)
        foot, height = (
            np.column_stack([x[column], y[error.argmin(axis=0)[column, which]]]),
            heights[which],
        )
    else:
        foot = np.stack(np.meshgrid(x, y[2::4]), axis=-1).reshape(-1, 2)
        height = np.full(len(foot), heights.min())
    size = height[:, None] * (_PERSON_ASPECT, 1)
    return np.hstack([foot - size * (0.5, 1), size])
