"""The metrics of a clip, and why its tracks start and end."""

from .boxes import lasting_tracks, measure_tracks
from .metric import Metric, Total, Totals, means
from .registry import METRICS
from .trajectories import measure_trajectories

__all__ = [
    "METRICS",
    "Metric",
    "Total",
    "Totals",
    "lasting_tracks",
    "means",
    "measure_tracks",
    "measure_trajectories",
]
