"""Calibrates the camera of one segment from its people, lines and triangulated points.

The focal length is the least constrained parameter, and its likelihood may have several modes. So
the solver never frees it. The other parameters are fitted at each focal length of a grid, and the
resulting profile likelihoods give its posterior.
"""

from dataclasses import dataclass

import numpy as np

from ...data import CameraSegment
from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from .camera import (
    LOG_FOCAL,
    LOG_HEIGHT,
    MANHATTAN_YAW,
    PARAMETER_COUNT,
    PATH_SCALE,
    PITCH,
    ROLL,
    CameraParameters,
)
from .focal_length import (
    FOCAL_GRID,
    FocalEstimate,
    default_focal,
    estimate_focal,
    gaussian,
    likelihood_from_cost,
)
from .observations import BoxObservations
from .residuals import (
    MIN_LINES,
    GroundPlaneTerm,
    PersonHeightTerm,
    PriorTerm,
    VanishingPointTerm,
    heading_cost,
    no_ground_error,
)
from .solver import CostTerm, SolverResult, solve, total_cost

# The parameters that fix the ground plane under a given focal length.
_PLANE = [PITCH, ROLL, LOG_HEIGHT]
_INITIAL_PITCHES = np.radians([2, 15, 40])
# The search for vanishing points restarts from these pitches, at every third focal length.
_RESTART_PITCHES, _RESTART_FOCAL_STRIDE = np.radians([0, 10, 20, 35]), 3
_COARSE_ITERATIONS = 6
# A plane that raises the people's cost by more than this is not the ground that they stand on.
_MAX_COST_INCREASE = 40
# Relative standard deviations of the path scale: a floor, and more per pixel of reprojection error.
_MIN_PATH_STD, _PATH_STD_PER_PIXEL = 0.04, 0.15


@dataclass(frozen=True)
class Calibration:
    params: CameraParameters  # a single hypothesis
    # Pairs of hypotheses, one standard deviation to either side along independent directions.
    sigma_points: CameraParameters
    focal: FocalEstimate


def calibrate(
    boxes: BoxObservations,
    segment: CameraSegment,
    size: tuple[int, int],
    known_focal: float | None,
    settings: GeometrySettings,
) -> Calibration:
    """`boxes` are binned full-body ones. `known_focal` is the reference view's, in pixels."""
    # 1. The ground plane, and a travelling camera's path scale, under the default focal length.
    log_default = float(np.log((known_focal or default_focal(size, settings)) / segment.focal))
    terms: list[CostTerm] = [PriorTerm(), PersonHeightTerm(boxes, settings)]
    params = _fit_plane(terms, boxes, log_default, settings.person_height)
    free, path_std = _PLANE, 0.0
    if segment.motion == "travelling":
        ground = GroundPlaneTerm.from_points(segment.points, params)
        params, path_std = _fit_path_scale(terms, ground, params)
        relative_std = np.hypot(_MIN_PATH_STD, _PATH_STD_PER_PIXEL * segment.reprojection_error)
        path_std = float(np.hypot(path_std, relative_std * params[PATH_SCALE].item()))
        terms, free = [*terms, ground], [*free, PATH_SCALE]
    scale_columns = [column for column in free if column not in (PITCH, ROLL)]

    # 2. The profile over the focal length, without lines and then with them.
    log_focals = log_default + (np.zeros(1) if known_focal else FOCAL_GRID)
    profile = without_lines = solve(terms, params.with_log_focals(log_focals), free)
    all_terms, has_lines = terms, len(segment.lines) >= MIN_LINES
    if has_lines:
        lines, profile = _fit_vanishing_points(terms, segment.lines, without_lines.params, free)
        all_terms, free = [*terms, lines], [*free, MANHATTAN_YAW]
    if known_focal:
        sigma_points = CameraParameters(_sigma_points(profile, path_std))
        return Calibration(profile.params, sigma_points, FocalEstimate(0, 0, ["given"]))

    # 3. The focal length's posterior.
    likelihoods = {"heights": likelihood_from_cost(without_lines.cost)}
    if has_lines:
        likelihoods["edges"] = likelihood_from_cost(profile.cost - without_lines.cost)
    if segment.log_focal_std:
        likelihoods["motion"] = gaussian(-log_default, segment.log_focal_std)
    if settings.use_headings:
        smooth = without_lines
        if has_lines:
            # With lines the horizon jumps along the profile, which would look like evidence.
            horizon = _best_near(profile, estimate_focal(likelihoods).log_ratio)
            smooth = solve(terms, horizon.with_log_focals(log_focals), scale_columns)
        likelihoods["headings"] = likelihood_from_cost(heading_cost(boxes, smooth.params, settings))
    focal = estimate_focal(likelihoods)

    # 4. The final fit at the posterior's median, and its uncertainty.
    log_focal = log_default + focal.log_ratio
    start = _best_near(profile, focal.log_ratio).with_log_focals(np.array([log_focal]))
    final = solve(all_terms, start, free)
    either_side = final.params.with_log_focals(log_focal + focal.std * np.array([-1, 1]))
    focal_points = solve(terms, either_side, scale_columns).params.values
    sigma_points = CameraParameters(np.vstack([_sigma_points(final, path_std), focal_points]))
    return Calibration(final.params, sigma_points, focal)


def _fit_plane(
    terms: list[CostTerm], boxes: BoxObservations, log_focal: float, person_height: float
) -> CameraParameters:
    """Starts from several pitches, each with the camera height that suits the median box."""
    starts = CameraParameters(np.array([[log_focal, 0, 0, 0, 0, 0]]))
    starts = starts.with_column(PITCH, _INITIAL_PITCHES)
    # These cameras are 1 m high, so the ratio of the inverse depths is the true height.
    from_height = boxes.inverse_depth_from_height(starts, person_height)
    camera_heights = boxes.inverse_depth_from_ground(starts) / from_height
    log_height = np.log(np.median(camera_heights, axis=1).clip(1, 500))
    return solve(terms, starts.with_column(LOG_HEIGHT, log_height), _PLANE).best


def _fit_path_scale(
    terms: list[CostTerm], ground: GroundPlaneTerm, params: CameraParameters
) -> tuple[CameraParameters, float]:
    """Also returns the path scale's standard deviation. Under a rising camera a wrong scale tilts
    the people's horizon, so the plane is refitted at each starting value."""
    starts = params.with_column(PATH_SCALE, ground.initial_scales(params))
    starts = solve(terms, starts, _PLANE).params
    joint = solve([*terms, ground], starts, [*_PLANE, PATH_SCALE]).best
    if total_cost(terms, joint).item() > total_cost(terms, starts).min() + _MAX_COST_INCREASE:
        raise no_ground_error()
    return ground.search_scale(joint)


def _fit_vanishing_points(
    terms: list[CostTerm], lines: NDArray, profile: CameraParameters, free: list[int]
) -> tuple[VanishingPointTerm, SolverResult]:
    """Refits each hypothesis of `profile` with the lines added.

    People at one distance hardly constrain the pitch, and the lines' basin of convergence is
    narrow. So a multi-start search finds the horizon first.
    """

    def coarse_to_fine(term: VanishingPointTerm, starts: CameraParameters) -> SolverResult:
        coarse, columns = term.coarse(), [*free, MANHATTAN_YAW]
        result = solve([*terms, coarse], coarse.search_yaw(starts), columns, _COARSE_ITERATIONS)
        return solve([*terms, term], result.params, columns, 2 * _COARSE_ITERATIONS)

    count = len(profile)
    subset = profile.values[count // 4 :: _RESTART_FOCAL_STRIDE]
    restarts = CameraParameters(np.repeat(subset, len(_RESTART_PITCHES), axis=0))
    restarts = restarts.with_column(PITCH, np.tile(_RESTART_PITCHES, len(subset)))
    all_but_pitch = [column for column in free if column != PITCH]
    restarts = solve(terms, restarts, all_but_pitch, _COARSE_ITERATIONS).params
    at_default_focal = CameraParameters(profile.values[[count * 2 // 5]])
    term = VanishingPointTerm.from_lines(lines, at_default_focal)
    best = coarse_to_fine(term, CameraParameters(np.vstack([subset, restarts.values]))).best

    # Each focal length starts from its horizon and from the best one, and keeps the better result.
    term = VanishingPointTerm.from_lines(lines, best)
    from_best = best.with_log_focals(profile[LOG_FOCAL][:, 0])
    result = coarse_to_fine(term, CameraParameters(np.vstack([profile.values, from_best.values])))
    return term, result[np.arange(count) + count * result.cost.reshape(2, -1).argmin(axis=0)]


def _best_near(profile: SolverResult, log_ratio: float) -> CameraParameters:
    """The better of the two fits that are nearest to `log_ratio` on FOCAL_GRID."""
    return profile[np.argsort(np.abs(FOCAL_GRID - log_ratio))[:2]].best


def _sigma_points(result: SolverResult, path_std: float) -> NDArray:
    """[2 K, 6]: a single fit, moved by ±1 standard deviation along each principal axis of its
    covariance and along the path scale. The focal length stays fixed."""
    variances, axes = np.linalg.eigh(result.covariance(0))
    steps = (axes * np.sqrt(variances.clip(0))).T
    # The path scale's uncertainty comes from its grid search instead.
    steps = steps.clip(-0.5, 0.5) * np.isin(np.arange(PARAMETER_COUNT), _PLANE)
    steps = np.vstack([steps[steps.any(axis=1)], path_std * np.eye(PARAMETER_COUNT)[PATH_SCALE]])
    points = result.params.values + steps[:, None] * [[-1], [1]]
    return np.asarray(points.reshape(-1, PARAMETER_COUNT))
