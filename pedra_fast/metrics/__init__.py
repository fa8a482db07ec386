"""Every metric is the mean of a sample, so a clip is summed up by sums and counts."""

from .motion import measure_trajectories
from .pixels import lasting_tracks, measure_tracks
from .table import METRICS, Metric, Total, Totals, means, pooled

__all__ = [
    "METRICS",
    "Metric",
    "Total",
    "Totals",
    "lasting_tracks",
    "means",
    "measure_tracks",
    "measure_trajectories",
    "pooled",
]
