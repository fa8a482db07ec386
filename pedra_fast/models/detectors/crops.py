"""Chooses the crops of a frame that are worth enlarging.

A detector misses more people the fewer input pixels they have. Each seed is a box in which someone
is or may be, and a crop is worth the misses that it spares among the seeds that it holds whole.
"""

from typing import NamedTuple

import numpy as np

from ...data.boxes import centre, height_at_foot
from ...kernels.arrays import NDArray
from ..feeding import Size, Window

# Beyond this many input pixels for each of the frame's, there is no more detail to find.
MAX_ZOOM = 4.0
_ZOOM_STEP = 1.3
# In people who would be missed without the crop.
_MIN_GAIN = 0.5
_MAX_SEEDS, _MAX_PROBES = 600, 300
_PROBE_GRID, _PERSON_ASPECT = (24, 96), 0.4
# In `small_height`: the heights that are probed for, and the one where no perspective is known.
_PROBE_HEIGHTS, _UNKNOWN_HEIGHT = (0.3, 1.2), 0.6


class Seeds(NamedTuple):
    box: NDArray
    weight: NDArray  # the chance that it is a person
    small_height: NDArray  # as `miss_rate` takes it
    is_dependent: NDArray  # whether it is a known person whom only a crop can find

    def with_probes(self, box: NDArray, weight: float, small_height: float) -> "Seeds":
        columns = box, *(np.full(len(box), value) for value in (weight, small_height, False))
        return Seeds(*map(np.concatenate, zip(self, columns, strict=True)))


def miss_rate(input_height: NDArray, small_height: NDArray | float) -> NDArray:
    """Half of the people who are `small_height` pixels tall in the network's input are missed."""
    return np.asarray(small_height**3 / (small_height**3 + input_height**3))


def _windows_at(centres: NDArray, zoom: NDArray, input_size: Size, frame_size: Size) -> NDArray:
    """[N, 4]: windows of the input's shape about `centres`, moved and shrunk to fit the frame."""
    zoom = np.maximum(zoom, np.divide(input_size, frame_size).max())
    size = np.rint(np.divide(input_size, zoom[:, None])).clip(1, frame_size)
    corner = np.rint(centres - size / 2).clip(0, frame_size - size)
    return np.hstack([corner, size]).astype(np.int64)


def holds_whole(window: NDArray, box: NDArray, frame_size: Size, margin: float) -> NDArray:
    """Whether a box keeps `margin`, as a share of the window's height, from each of the window's
    edges that is not the frame's. Windows and boxes broadcast."""
    inset, near = margin * window[..., 3:], window[..., :2]
    far = near + window[..., 2:]
    starts_inside = (box[..., :2] >= near + inset) | (near <= 0)
    ends_inside = (box[..., :2] + box[..., 2:] <= far - inset) | (far >= frame_size)
    return np.asarray((starts_inside & ends_inside).all(axis=-1))


def choose_crops(
    seeds: Seeds,
    *,
    frame_size: Size,
    frame_zoom: float,
    input_size: Size,
    margin: float,
    usual: int,
    most: int,
) -> list[Window]:
    """Greedy maximum coverage. `frame_zoom` is that of the whole frame's input. Crops beyond the
    `usual` number serve only those who depend on one."""
    missed = miss_rate(seeds.box[:, 3] * frame_zoom, seeds.small_height)
    ranked = np.argsort(-seeds.weight * missed, kind="stable")[:_MAX_SEEDS]
    box, weight, small_height, is_dependent = (column[ranked] for column in seeds)
    missed = missed[ranked]
    zooms = MAX_ZOOM / _ZOOM_STEP ** np.arange(np.log(MAX_ZOOM / frame_zoom) // np.log(_ZOOM_STEP))
    if weight @ missed < _MIN_GAIN or not len(zooms):
        return []
    centres = np.tile(centre(box), (len(zooms), 1))
    windows = np.unique(
        _windows_at(centres, zooms.repeat(len(box)), input_size, frame_size), axis=0
    )
    enlarged = miss_rate(box[:, 3] * input_size[1] / windows[:, 3:], small_height)
    enlarged[~holds_whole(windows[:, None], box, frame_size, margin)] = 1

    chosen: list[Window] = []
    while len(chosen) < most:
        gain = np.maximum(missed - enlarged, 0) @ (weight * (is_dependent | (len(chosen) < usual)))
        if gain[best := gain.argmax()] < _MIN_GAIN:
            break
        chosen.append(tuple(windows[best].tolist()))
        missed = np.minimum(missed, enlarged[best])
    return chosen


def probe_boxes(people: NDArray, frame_size: Size, small_height: float) -> NDArray:
    """Boxes on a grid, wherever the perspective of `people` has them small. With no people, that is
    everywhere. `small_height` is in the frame's pixels."""
    columns, rows = (
        (np.arange(n) + 0.5) * side / n for n, side in zip(_PROBE_GRID, frame_size, strict=True)
    )
    foot = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    height = np.full(len(foot), _UNKNOWN_HEIGHT * small_height)
    if len(people):
        height = height_at_foot(people, at=foot)
    small = np.flatnonzero(
        (height > _PROBE_HEIGHTS[0] * small_height) & (height < _PROBE_HEIGHTS[1] * small_height)
    )
    small = np.random.default_rng(0).permutation(small)[:_MAX_PROBES]
    size = height[small, None] * (_PERSON_ASPECT, 1)
    return np.hstack([foot[small] - size * (0.5, 1), size])
