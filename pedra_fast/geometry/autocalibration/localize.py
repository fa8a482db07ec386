"""Localizes the people of one segment on the ground, and propagates the uncertainty to velocity."""

import math
from dataclasses import dataclass

import numpy as np

from ...data import CameraSegment, Tracks
from ...errors import UnmeasurableError
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from ...tracking.boxes import running_median
from ..projection import (
    MAD_TO_STD,
    checked_scale_interval,
    feet_hidden,
    is_full_body,
    touches_border,
)
from ..range_smoothing import smooth_range, velocity_noise
from .calibrate import Calibration, calibrate
from .camera import PITCH, CameraParameters
from .observations import BIN_SECONDS, BoxObservations, estimate_ranges
from .solver import is_at_bounds

HINT = "use a higher, steadier camera with whole bodies in view, or pass --fov"
_MIN_BINS = 3
# The relative standard deviation of a crowd's mean height, as its boxes give it.
_CROWD_HEIGHT_STD = 0.035
# Where tan(pitch) is above this, a body's depth adds to the height of its box.
_STEEP_TAN_PITCH, _BODY_DEPTH_FRACTION = 0.6, 0.1
_OVERHEAD_HEIGHT_STD = 2  # in units of `height_spread`
# A track's jitter is shrunk towards the segment's median, which counts as this many bins.
_JITTER_PRIOR_BINS = 4
# Floors on the mean speed in m/s. Any error is a large fraction of a standing crowd's speed, which
# is no reason to reject the clip.
_MIN_SPEED_FOR_REJECTION, _MIN_SPEED = 0.7, 0.02


@dataclass(frozen=True)
class Localization:
    xy: NDArray  # [N, 2], in metres
    left_out: dict[str, NDArray]  # a mask [N] for each cause
    calibration: Calibration
    people: int  # the number of tracks that the calibration rests on
    log_velocity_std: float  # inf if no row is placed


def localize(
    tracks: Tracks, segment: CameraSegment, known_focal: float | None, settings: GeometrySettings
) -> Localization:
    """`tracks` are the segment's rows. `known_focal` is the reference view's, in pixels."""
    assert tracks.size is not None
    if segment.motion == "unsteady":
        raise UnmeasurableError(
            "its background warps, flows or blurs, so that no camera fits it; use a steadier clip",
            code="unsteady_background",
        )
    boxes = BoxObservations.from_tracks(tracks, segment)
    hidden, at_border = feet_hidden(tracks, settings), touches_border(tracks, settings)
    full_body, head_visible = is_full_body(tracks, hidden, at_border), ~at_border[:, 1]
    bins = boxes[full_body].binned() if full_body.any() else boxes[full_body]
    if len(bins) < _MIN_BINS:
        raise UnmeasurableError(
            "nobody is in view from head to foot for long enough to fit a camera; "
            "use a wider view, or pass --homography",
            code="no_whole_people",
        )
    calibration = calibrate(bins.subsampled(), segment, tracks.size, known_focal, settings)
    _check_camera(bins, calibration.params, settings)

    ranges = estimate_ranges(boxes, calibration.params, settings, ~hidden & head_visible)
    xy, distance, bottom_sensitivity = ranges.xy[0], ranges.range[0], ranges.bottom_sensitivity[0]
    too_far = _is_too_far(boxes, distance * bottom_sensitivity / boxes.box_height, settings)
    placed, log_velocity_std = ~hidden & ~too_far, np.inf
    if placed.any():
        jitter = _track_jitter(bins, calibration.params, len(boxes.track_lengths), settings)
        sensitivity = np.hypot(bottom_sensitivity, ranges.top_sensitivity[0])
        # The range's noise density, in m √s.
        noise_density = (distance * sensitivity * jitter[boxes.track] * np.sqrt(BIN_SECONDS))[
            placed
        ]
        range_std = noise_density / np.sqrt(np.median(np.diff(tracks.frames.time)))
        radial = (ranges.camera_to_person[0] / np.maximum(distance, 1e-9)[:, None])[placed]
        kept = boxes[placed]
        xy[placed] = smooth_range(kept.time, xy[placed], kept.offsets, radial, range_std)

        usable = placed & head_visible if (placed & head_visible).any() else placed
        usable_bins = boxes[usable].binned().subsampled()
        log_velocity_std = _log_velocity_std(usable_bins, calibration, noise_density, settings)
    left_out = {"feet_hidden": hidden, "too_far": too_far}
    return Localization(xy, left_out, calibration, len(bins.track_lengths), log_velocity_std)


def _check_camera(
    bins: BoxObservations, params: CameraParameters, settings: GeometrySettings
) -> None:
    if is_at_bounds(params):
        raise UnmeasurableError(
            "no camera over flat ground fits its boxes; "
            "check --size and --fov, or pass --homography",
            code="uncertain_geometry",
        )
    if _is_overhead(bins, params, settings):
        raise UnmeasurableError(
            "it seems to be seen from above, where a box's height is not a person's; pass "
            "--homography, with a pixel's length in metres twice on its diagonal",
            code="uncertain_geometry",
        )


def _is_overhead(
    bins: BoxObservations, params: CameraParameters, settings: GeometrySettings
) -> bool:
    """Whether the pitch is steep, and the implied heights scatter more than people's do."""
    if np.tan(params[PITCH].item()) < _STEEP_TAN_PITCH:
        return False
    ratio = bins.inverse_depth_from_ground(params) / bins.inverse_depth_from_height(params, 1)
    log_ratio = bins.sum_by_track(np.log(ratio[0].clip(1e-9))) / bins.track_lengths
    std = MAD_TO_STD * np.median(np.abs(log_ratio - np.median(log_ratio)))
    return bool(std > _OVERHEAD_HEIGHT_STD * settings.height_spread)


def _is_too_far(
    boxes: BoxObservations, metres_per_pixel: NDArray, settings: GeometrySettings
) -> NDArray:
    """Tests a running median, since a test of each row would keep those that jitter nearer."""
    median = running_median(metres_per_pixel, boxes.time, boxes.offsets, 2 * BIN_SECONDS)
    return np.asarray(np.maximum(median, metres_per_pixel / 2) > settings.max_ground_step)


def _track_jitter(
    bins: BoxObservations, params: CameraParameters, track_count: int, settings: GeometrySettings
) -> NDArray:
    """[T]: the standard deviation of one edge of each track's box over a bin, in box heights.

    A box's two inverse depths differ by noise alone, however the person moves.
    """
    squares = bins.sum_by_track(estimate_ranges(bins, params, settings).edge_residual[0] ** 2)
    dof = bins.track_lengths - 1
    prior = np.median(squares[dof > 0] / dof[dof > 0]) if (dof > 0).any() else 0
    variance = np.full(track_count, prior, float)
    shrunk = (squares + _JITTER_PRIOR_BINS * prior) / (dof + _JITTER_PRIOR_BINS)
    variance[bins.track[bins.offsets[:-1]]] = shrunk
    return np.asarray(np.sqrt(variance))


def _track_speeds(
    bins: BoxObservations, params: CameraParameters, settings: GeometrySettings
) -> NDArray:
    """[B, T]: a rough speed for each track of several bins, from displacements over three bins."""
    xy = estimate_ranges(bins, params, settings).xy
    later = np.minimum(np.arange(len(bins)) + 3, bins.repeat_by_track(bins.offsets[1:] - 1))
    seconds = bins.sum_by_track(bins.time[later] - bins.time)
    metres = bins.sum_by_track(np.linalg.norm(xy[:, later] - xy, axis=2))
    return np.asarray(metres[:, seconds > 0] / seconds[seconds > 0])


def _log_velocity_std(
    bins: BoxObservations,
    calibration: Calibration,
    noise_density: NDArray,
    settings: GeometrySettings,
) -> float:
    """The standard deviation of the logarithm of the mean speed v. Raises if it is too large.

        std² = scale_std² + log(1 + sqrt(camera_std² + jitter_bias²) / v)²

    `camera_std` is the RMS change of v at the calibration's sigma points, `jitter_bias` is the
    speed that the remaining noise adds, and `scale_std` comes from people's unknown heights.
    """
    hypotheses = np.vstack([calibration.params.values, calibration.sigma_points.values])
    speeds = _track_speeds(bins, CameraParameters(hypotheses), settings)
    if not speeds.size:
        speeds = np.zeros((len(speeds), 1))
    speed = speeds[0].mean()
    # Both points of a pair may add speed, as they do for people who stand still.
    camera_std = np.sqrt(((speeds[1:].mean(axis=1) - speed) ** 2).sum() / 2)
    jitter_bias = np.hypot(speeds[0], velocity_noise(noise_density).mean()).mean() - speed
    speed_error = np.hypot(camera_std, jitter_bias)

    steepness = max(np.tan(calibration.params[PITCH].item()) - _STEEP_TAN_PITCH, 0)
    mean_height_std = settings.height_spread / math.sqrt(len(bins.track_lengths))
    scale_std = math.hypot(_CROWD_HEIGHT_STD, _BODY_DEPTH_FRACTION * steepness, mean_height_std)

    if_walking = np.hypot(scale_std, speed_error / max(speed, _MIN_SPEED_FOR_REJECTION))
    checked_scale_interval(if_walking, settings, HINT)
    return float(np.hypot(scale_std, np.log1p(speed_error / max(speed, _MIN_SPEED))))
