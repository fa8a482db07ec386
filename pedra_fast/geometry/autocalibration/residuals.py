"""The terms of the calibration's cost. Each class is a `solver.CostTerm`.

    PriorTerm           pitch and roll, where nothing else constrains them
    PersonHeightTerm    the horizon, and the camera's height in metres
    VanishingPointTerm  the horizon and the focal length
    GroundPlaneTerm     the scale of a travelling camera's path
    heading_cost        the focal length; it is evaluated on a grid, outside the solver

Systematic errors such as lens distortion do not average out. So a term with n observations is
tempered by min(1, n_max / n), and never counts for more than n_max independent ones.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import UnmeasurableError
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from .camera import LOG_FOCAL, MANHATTAN_YAW, PATH_SCALE, PITCH, ROLL, CameraParameters
from .observations import BoxObservations, estimate_ranges

_PITCH_MEAN, _PITCH_STD, _ROLL_STD = np.radians(15), np.radians(30), np.radians(3)


class PriorTerm:
    """Weak Gaussian priors: a camera that looks a little down, with a level horizon."""

    def residuals(self, params: CameraParameters) -> NDArray:
        return np.hstack([(params[PITCH] - _PITCH_MEAN) / _PITCH_STD, params[ROLL] / _ROLL_STD])

    def robust_loss(self, residuals: NDArray) -> tuple[NDArray, NDArray]:
        return np.ones_like(residuals), (residuals**2).sum(axis=1)


_CAUCHY_SCALE = 2.385  # standard deviations, for 95% efficiency
_MAX_EFFECTIVE_BOXES = 200


def _cauchy_loss(residuals: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The weights 1 / (1 + (r / c)²) and the loss c² sum(log(1 + (r / c)²)), tempered for `count`
    observations."""
    tempering, squares = min(1, _MAX_EFFECTIVE_BOXES / count), (residuals / _CAUCHY_SCALE) ** 2
    return tempering / (1 + squares), tempering * _CAUCHY_SCALE**2 * np.log1p(squares).sum(axis=1)


def _random_effects(
    values: NDArray, boxes: BoxObservations, within_std: float, between_std: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Splits `values` [B, N] into whitened residuals within each track [B, N], the tracks' means
    [B, T], and the means' standard deviations sqrt(between² + within² / n) [T].

    A person may be tall or fast throughout, so one long track must not outweigh many short ones.
    """
    mean = boxes.sum_by_track(values) / boxes.track_lengths
    within = (values - boxes.repeat_by_track(mean)) / within_std
    return within, mean, np.sqrt(between_std**2 + within_std**2 / boxes.track_lengths)


@dataclass(frozen=True)
class PersonHeightTerm:
    """People stand on the ground plane, and are `person_height` tall on average. With

        e = log(inverse depth from the ground / inverse depth from the height)

    the residuals are each box's e about its track's mean, and each track's mean about 0.
    """

    boxes: BoxObservations
    settings: GeometrySettings

    def residuals(self, params: CameraParameters) -> NDArray:
        boxes, settings = self.boxes, self.settings
        from_height = boxes.inverse_depth_from_height(params, settings.person_height)
        ratio = boxes.inverse_depth_from_ground(params) / from_height
        # The logarithm continues as its tangent below 0.25, for feet near or above the horizon.
        error = np.log(np.maximum(ratio, 0.25)) + 4 * np.minimum(ratio - 0.25, 0)
        within, mean, std = _random_effects(
            error, boxes, settings.box_noise, settings.height_spread
        )
        return np.hstack([within, mean / std])

    def robust_loss(self, residuals: NDArray) -> tuple[NDArray, NDArray]:
        return _cauchy_loss(residuals, len(self.boxes))


# A displacement spans this many bins, and is used if it is this many times its noise.
_DISPLACEMENT_BINS, _MIN_SIGNAL_TO_NOISE = 3, 3.0
# Range noise makes speeds vary by this factor more within a track than between people.
_WITHIN_TRACK_SPEED_FACTOR = 1.5
# The prior on the variance of speeds between people, `speed_spread`², counts as this many people.
_SPEED_PRIOR_PEOPLE = 6


def heading_cost(
    boxes: BoxObservations, params: CameraParameters, settings: GeometrySettings
) -> NDArray:
    """[B]: how much the log speeds scatter, within and between tracks.

    Walking speed does not depend on heading, and a wrong focal length scales the ground in depth
    alone, which adds scatter. Only ratios of speeds enter, so no walking speed is assumed. All
    hypotheses use the same displacements, which are chosen under the middle one.
    """
    end = np.arange(_DISPLACEMENT_BINS, len(boxes))
    end = end[boxes.track[end] == boxes.track[end - _DISPLACEMENT_BINS]]
    start = end - _DISPLACEMENT_BINS
    ranges, middle = estimate_ranges(boxes, params, settings), len(params) // 2
    xy = ranges.xy
    length = np.linalg.norm(xy[:, end] - xy[:, start], axis=2)
    range_noise = (ranges.range * ranges.bottom_sensitivity)[middle, end] / 2
    # A box's centre also sways with the arms and legs.
    noise = np.hypot(range_noise, settings.person_height)
    moving = length[middle] > _MIN_SIGNAL_TO_NOISE * settings.box_noise * noise
    if moving.sum() < 2:
        return np.zeros(len(params))

    log_speed = np.log(length / (boxes.time[end] - boxes.time[start]) + 1e-9)[:, moving]
    within_std = _WITHIN_TRACK_SPEED_FACTOR * settings.speed_spread
    within, mean, std = _random_effects(
        log_speed, boxes[end[moving]], within_std, settings.speed_spread
    )
    crowd_mean = np.median(mean, axis=1, keepdims=True)
    for _ in range(4):
        weights = 1 / (std**2 + ((mean - crowd_mean) / _CAUCHY_SCALE) ** 2)
        crowd_mean = np.average(mean, axis=1, weights=weights, keepdims=True)
    _, within_cost = _cauchy_loss(within, moving.sum())
    _, between_cost = _cauchy_loss((mean - crowd_mean) / std, len(std))
    # A crowd's speeds may vary more or less than usual, so their variance is marginalized out.
    dof = min(len(std), _MAX_EFFECTIVE_BOXES) - 1 + _SPEED_PRIOR_PEOPLE
    return np.asarray(within_cost + dof * np.log1p(between_cost / _SPEED_PRIOR_PEOPLE))


MIN_LINES, _MAX_LINES = 20, 300
# The same edges recur in many frames, and a whole facade may be askew.
_MAX_EFFECTIVE_LINES = 60
# Standard deviations: of a line's direction in radians, and of its endpoints in focal lengths.
_LINE_ANGLE_STD, _ENDPOINT_STD = np.radians(0.5), 4e-4
_EM_ITERATIONS = 4
# The fraction of the outlier lines that are ground texture, and their strongest foreshortening.
_TEXTURE_FRACTION, _MIN_FORESHORTENING = 0.8, 0.04
_YAW_GRID, _COARSE_STD_FACTOR = np.radians(np.arange(-45, 45, 3)), 3


def _normalize(vectors: NDArray) -> NDArray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


@dataclass(frozen=True)
class VanishingPointTerm:
    """A Manhattan world: many line segments are vertical, or follow one of two orthogonal
    horizontal directions. For a line with the normal n and midpoint m, and a vanishing point v,

        r = (n · v) / (|m × v| std)

    is the sine of the angle between the line and the direction from m to v.
    """

    midpoint: NDArray  # [L, 3], unit rays
    normal: NDArray  # [L, 3], the unit normal of the plane through the line and the camera
    std: NDArray  # [L], in radians
    outlier_density: NDArray  # [L], of the line's direction, over a uniform density

    @classmethod
    def from_lines(cls, lines: NDArray, params: CameraParameters) -> Self:
        """`lines` [L, 2, 3] are the endpoints' rays, and `params` is one hypothesis."""
        endpoints = _normalize(lines)
        normal = np.cross(endpoints[:, 0], endpoints[:, 1])
        length = np.linalg.norm(normal, axis=1) + 1e-12
        longest = np.argsort(-length, kind="stable")[:_MAX_LINES]
        midpoint, normal = _normalize(endpoints.sum(axis=1))[longest], _normalize(normal)[longest]
        # Perspective flattens the ground's texture into lines that are nearly horizontal.
        up = _normalize(params.world_axes[0, 2])
        sin_depression = -midpoint @ up
        cos2_slope = ((normal @ up) ** 2 / (1 + 1e-9 - sin_depression**2)).clip(0, 1)
        foreshortening = np.where(
            sin_depression > 0, np.maximum(sin_depression, _MIN_FORESHORTENING), 1
        )
        texture_density = foreshortening / (foreshortening**2 * cos2_slope + 1 - cos2_slope)
        std = np.hypot(_LINE_ANGLE_STD, _ENDPOINT_STD / length[longest])
        outlier_density = _TEXTURE_FRACTION * texture_density + 1 - _TEXTURE_FRACTION
        return cls(midpoint, normal, std, outlier_density)

    def coarse(self) -> Self:
        """The same term with a wider basin of convergence."""
        return replace(self, std=_COARSE_STD_FACTOR * self.std)

    def residuals(self, params: CameraParameters) -> NDArray:
        """[B, 3 L]: every line against every vanishing point."""
        x, y, z = params.world_axes.swapaxes(0, 1)
        cos, sin = np.cos(params[MANHATTAN_YAW]), np.sin(params[MANHATTAN_YAW])
        points = np.stack([cos * x + sin * y, cos * y - sin * x, z], axis=1).reshape(-1, 3)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        sin_distance = np.sqrt(1 + 1e-6 - (points @ self.midpoint.T) ** 2)
        residuals = points @ self.normal.T / (sin_distance * self.std)
        return np.asarray(residuals.reshape(len(params), -1))

    def robust_loss(self, residuals: NDArray) -> tuple[NDArray, NDArray]:
        """A mixture of outliers and, for each vanishing point k, a Student's t with 3 degrees of
        freedom:

            loss = -2 sum(log(1 - sum_k p_k + sum_k p_k t(r_k) / outlier density))

        EM estimates the mixing weights p. With fixed ones, a long focal length would win by aiming
        two vanishing points at one loose family of lines.
        """
        t_weight = 1 / (1 + residuals.reshape(len(residuals), 3, -1) ** 2 / 3)
        density_ratio = t_weight**2 * (2 / np.sqrt(3) / self.std / self.outlier_density)
        next_mixing = np.full((len(residuals), 1, 3), 0.2)
        for _ in range(_EM_ITERATIONS):
            mixing = next_mixing
            likelihood = 1 - mixing.sum(axis=2, keepdims=True) + mixing @ density_ratio
            next_mixing = mixing * ((1 / likelihood) @ density_ratio.mT) / len(self.std)
        tempering = min(1, _MAX_EFFECTIVE_LINES / len(self.std))
        weights = tempering * 4 / 3 * t_weight * density_ratio * mixing.mT / likelihood
        loss = -2 * tempering * np.log(likelihood).sum(axis=(1, 2))
        return weights.reshape(residuals.shape), loss

    def search_yaw(self, params: CameraParameters) -> CameraParameters:
        """Gives each hypothesis its best yaw on a grid. The grid is finer straight ahead under a
        long focal length."""
        ahead = np.arctan(np.tan(_YAW_GRID) / np.exp(params[LOG_FOCAL]))
        yaws = np.hstack([ahead, np.tile(_YAW_GRID[::2], (len(params), 1))])
        grid = CameraParameters(np.repeat(params.values, yaws.shape[1], axis=0))
        _, cost = self.robust_loss(self.residuals(grid.with_column(MANHATTAN_YAW, yaws.ravel())))
        best = cost.reshape(yaws.shape).argmin(axis=1)
        return params.with_column(MANHATTAN_YAW, yaws[np.arange(len(params)), best])


_MIN_POINTS, _MAX_EFFECTIVE_POINTS = 6, 40
# Uneven ground adds this relative standard deviation to a point's inverse depth.
_GROUND_ROUGHNESS = 0.05
# The priors that a point is on the ground, above it, or seemingly below it, as a reflection is.
_P_ON, _P_ABOVE, _P_BELOW = 0.4, 0.5, 0.1
# In radians below the horizon. Any nearer, the horizon's error would dominate.
_MIN_DEPRESSION = 0.04


def no_ground_error() -> UnmeasurableError:
    return UnmeasurableError(
        "the camera travels, and the ground under the people does not show how far; "
        "use a still camera, or --geometry depth",
        code="no_ground",
    )


@dataclass(frozen=True)
class GroundPlaneTerm:
    """Many triangulated keypoints below the horizon lie on the ground plane:

        r = (inverse depth - path_scale (-ray_z) / relative camera height) / std

    They give the camera's height in the unit of its path, and the people give it in metres.
    """

    anchor_centre: NDArray  # [P, 3], of the camera that first saw the point
    ray: NDArray  # [P, 3]
    inverse_depth: NDArray  # [P]
    std: NDArray  # [P]

    @classmethod
    def from_points(cls, points: NDArray, params: CameraParameters) -> Self:
        """`points` [P, 8] are the segment's, and `params` is one hypothesis."""
        ray = points[:, 3:6]
        points = points[-params.world_z(ray)[0] > _MIN_DEPRESSION * np.linalg.norm(ray, axis=1)]
        if len(points) < _MIN_POINTS:
            raise no_ground_error()
        std = np.hypot(points[:, 7], _GROUND_ROUGHNESS * np.maximum(points[:, 6], 0.2))
        return cls(points[:, :3], points[:, 3:6], points[:, 6], std)

    def residuals(self, params: CameraParameters) -> NDArray:
        height = params.relative_height(self.anchor_centre)
        error = self.inverse_depth + params[PATH_SCALE] * params.world_z(self.ray) / height
        return np.asarray(error / self.std)

    def robust_loss(self, residuals: NDArray) -> tuple[NDArray, NDArray]:
        """A mixture of a Gaussian on the ground, and outliers that are likelier above than below.
        The outliers are uniform over a range about as wide as the point's inverse depth."""
        peak = _P_ON * np.maximum(self.inverse_depth, 0.2) / (np.sqrt(2 * np.pi) * self.std)
        inlier = peak * np.exp(-np.minimum(residuals**2, 60) / 2)
        likelihood = inlier + _P_BELOW + (_P_ABOVE - _P_BELOW) * (1 + np.tanh(residuals / 2)) / 2
        tempering = min(1, _MAX_EFFECTIVE_POINTS / len(peak))
        return tempering * inlier / likelihood, -2 * tempering * np.log(likelihood).sum(axis=1)

    def _point_scales(self, params: CameraParameters) -> NDArray:
        """[P]: roughly the path scale that puts each point on the ground."""
        depression = np.maximum(-params.world_z(self.ray)[0], _MIN_DEPRESSION)
        return np.asarray(self.inverse_depth / depression)

    def initial_scales(self, params: CameraParameters) -> NDArray:
        """Starting values of the path scale."""
        quantiles = np.quantile(self._point_scales(params), [0.1, 0.3, 0.6])
        return np.asarray(np.outer(quantiles, [0.7, 1]).ravel())

    def search_scale(self, params: CameraParameters) -> tuple[CameraParameters, float]:
        """One hypothesis with the best path scale on a grid, and the scale's standard deviation."""
        upper = max(np.quantile(self._point_scales(params), 0.9), 1e-3)
        scales = upper * np.r_[0, np.geomspace(0.004, 2, 200)]
        _, cost = self.robust_loss(self.residuals(params.with_column(PATH_SCALE, scales)))
        best, posterior = scales[cost.argmin()], np.exp((cost.min() - cost) / 2)
        std = np.sqrt(np.average((scales - best) ** 2, weights=posterior))
        return params.with_column(PATH_SCALE, np.array([best])), float(std)
