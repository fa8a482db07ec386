"""The metrics in metres. csrc/cpu/measure.cpp computes them."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from ..data import Trajectories
from ..kernels.arrays import NDArray
from ..settings import MetricSettings
from .table import Total, Totals


def run_meter(
    clips: Sequence[Trajectories], settings: MetricSettings, samples: Sequence[NDArray | None] = ()
) -> NDArray:
    """[clips, measures, 2]: sums and counts. It fills `samples`, as pedra_sample_clips does."""
    totals = np.empty((len(clips), len(_core.measures), 2))
    columns = [(clip.frames.time, clip._frame_index, clip.xy, clip.offsets) for clip in clips]
    _core.measure_clips(columns, settings, totals, samples)
    return totals


def measure_trajectories(clips: Sequence[Trajectories], settings: MetricSettings) -> list[Totals]:
    """All the clips in one call. Beside the metrics come `dropped_tracks` and `walking_speed`."""
    totals = run_meter(clips, settings)
    sums, sizes = totals[..., 0].tolist(), totals[..., 1].astype(np.int64).tolist()
    return [
        dict(zip(_core.measures, map(Total, *clip), strict=True))
        for clip in zip(sums, sizes, strict=True)
    ]
