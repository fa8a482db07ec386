"""Places the people of one stretch, and says how sure their speeds are."""

import math
from dataclasses import dataclass

import numpy as np

from ...data import CameraSegment, Tracks
from ...errors import UnmeasurableError
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from ...tracking.boxes import running_median
from ..feet import hidden_feet, touches_edges, whole_boxes
from ..placement import SPREAD_PER_DEVIATION, scale_interval
from ..steadying import leftover_speed, steadied
from .fitting import Fit, fit_pose
from .pose import PITCH, Poses
from .ranging import Ranges, ranges
from .sightings import PERIOD, Sightings
from .solver import is_cornered

_FEWEST_SIGHTINGS = 3
# As shares: how far a crowd's mean height, and the way that its boxes are drawn, may be off.
_CROWD_SPREAD = 0.035
# Looking down more steeply than this slope, a body's depth adds to the height of its box.
_STEEP, _BODY_DEPTH_SHARE = 0.6, 0.1
_OVERHEAD_SCATTER = 2  # in `height_spread`
# A track's jitter is its own and its clip's, which counts as so many periods.
_CLIP_PERIODS = 4
# In m/s. Any error is a large share of a standing crowd's speed, which does not make it unknown.
_SLOWEST_JUDGED, _SLOWEST = 0.7, 0.02
MEND = "use a higher, steadier camera with whole bodies in view, or pass --fov"


@dataclass(frozen=True)
class Located:
    xy: NDArray
    left_out: dict[str, NDArray]
    fit: Fit
    people: int  # that the camera was fitted to
    spread: float  # of the logarithm of the velocity


def _jitter(periods: Sightings, found: Ranges, tracks: int) -> NDArray:
    """For each track, the error of one side of its box over one period, as a share of its height.
    The two ranges differ by noise alone, however the person moves."""
    squares, freedom = periods.sums(found.mismatch[0] ** 2), periods.counts - 1
    lasting = freedom > 0
    usual = np.median(squares[lasting] / freedom[lasting]) if lasting.any() else 0
    variance = np.full(tracks, usual, float)
    own = (squares + _CLIP_PERIODS * usual) / (freedom + _CLIP_PERIODS)
    variance[periods.track[periods.offsets[:-1]]] = own
    return np.asarray(np.sqrt(variance))


def _speeds(periods: Sightings, poses: Poses, settings: GeometrySettings) -> NDArray:
    """[B, T], roughly: each track's, over a second and a half at a time."""
    xy, rows = ranges(periods, poses, settings).xy, np.arange(len(periods))
    later = np.minimum(rows + 3, periods.for_rows(periods.offsets[1:] - 1))
    seconds = periods.sums(periods.time[later] - periods.time)
    way = periods.sums(np.linalg.norm(xy[:, later] - xy, axis=2))
    return np.asarray(way[:, seconds > 0] / seconds[seconds > 0])


def _spread(periods: Sightings, fit: Fit, noise: NDArray, settings: GeometrySettings) -> float:
    """Refuses what is too uncertain. `noise` is in range, in metres times the root of a second."""
    speeds = _speeds(periods, Poses(np.vstack([fit.pose.values, fit.doubts.values])), settings)
    if not speeds.size:
        speeds = np.zeros((len(speeds), 1))
    speed = speeds[0].mean()
    # The two sides of a doubt may both add speed, as they do to those who stand still.
    by_pose = np.sqrt(((speeds[1:].mean(axis=1) - speed) ** 2).sum() / 2)
    by_jitter = np.hypot(speeds[0], leftover_speed(noise).mean()).mean() - speed
    by_depth = _BODY_DEPTH_SHARE * max(np.tan(fit.pose[PITCH].item()) - _STEEP, 0)
    by_scale = math.hypot(
        _CROWD_SPREAD, by_depth, settings.height_spread / math.sqrt(len(periods.counts))
    )
    error = np.hypot(by_pose, by_jitter)
    scale_interval(np.hypot(by_scale, error / max(speed, _SLOWEST_JUDGED)), settings, MEND)
    return float(np.hypot(by_scale, np.log1p(error / max(speed, _SLOWEST))))


def _is_overhead(periods: Sightings, pose: Poses, settings: GeometrySettings) -> bool:
    """Whether the camera looks down steeply, and its boxes differ more than people's heights do."""
    if np.tan(pose[PITCH].item()) < _STEEP:
        return False
    ratio = periods.nearness_by_foot(pose) / periods.nearness_by_height(pose, 1)
    logs = periods.sums(np.log(ratio[0].clip(1e-9))) / periods.counts
    scatter = SPREAD_PER_DEVIATION * np.median(np.abs(logs - np.median(logs)))
    return bool(scatter > _OVERHEAD_SCATTER * settings.height_spread)


def locate(
    tracks: Tracks, stretch: CameraSegment, known_focal: float | None, settings: GeometrySettings
) -> Located:
    assert tracks.size is not None
    if stretch.motion == "unsteady":
        raise UnmeasurableError(
            "its background warps, flows or blurs, so that no camera fits it; use a steadier clip",
            code="unsteady_background",
        )
    seen, hidden, edges = (
        Sightings.of(tracks, stretch),
        hidden_feet(tracks, settings),
        touches_edges(tracks, settings),
    )
    whole = whole_boxes(tracks, hidden, edges)
    periods = seen[whole].by_period() if whole.any() else seen[whole]
    if len(periods) < _FEWEST_SIGHTINGS:
        raise UnmeasurableError(
            "nobody is in view from head to foot for long enough to fit a camera; "
            "use a wider view, or pass --homography",
            code="no_whole_people",
        )
    fit = fit_pose(periods.thinned(), stretch, tracks.size, known_focal, settings)
    if is_cornered(fit.pose):
        raise UnmeasurableError(
            "no camera over flat ground fits its boxes; "
            "check --size and --fov, or pass --homography",
            code="uncertain_geometry",
        )
    if _is_overhead(periods, fit.pose, settings):
        raise UnmeasurableError(
            "it seems to be seen from above, where a box's height is no stature; pass "
            "--homography, with a pixel's length in metres twice on its diagonal",
            code="uncertain_geometry",
        )

    found = ranges(seen, fit.pose, settings, ~hidden & ~edges[:, 1])
    distance, by_bottom = found.distance[0], found.by_bottom[0]
    # Judged row by row, jitter would choose the boxes that make someone seem nearer.
    per_pixel = running_median(
        distance * by_bottom / seen.height, seen.time, seen.offsets, 2 * PERIOD
    )
    too_far = (
        np.maximum(per_pixel, distance * by_bottom / seen.height / 2) > settings.max_ground_step
    )
    placed, xy = ~hidden & ~too_far, found.xy[0]
    spread = np.inf
    if placed.any():
        jitter = _jitter(periods, ranges(periods, fit.pose, settings), len(seen.counts))[seen.track]
        noise = (distance * np.hypot(by_bottom, found.by_top[0]) * jitter * np.sqrt(PERIOD))[placed]
        kept, away = seen[placed], (found.way[0] / np.maximum(distance, 1e-9)[:, None])[placed]
        step = np.median(np.diff(tracks.frames.time))
        xy[placed] = steadied(kept.time, xy[placed], kept.offsets, away, noise / np.sqrt(step))
        usable = placed & ~edges[:, 1] if (placed & ~edges[:, 1]).any() else placed
        spread = _spread(seen[usable].by_period().thinned(), fit, noise, settings)
    return Located(
        xy, {"feet_hidden": hidden, "too_far": too_far}, fit, len(periods.counts), spread
    )
