"""Fits one still camera to the boxes of people who stand on flat ground.

The world has z up, and the camera stands above its origin, looking along y. A box's height is
predicted from its foot point, for a person of average height. Each track may be taller or shorter
throughout; the fit allows for that, so one long track does not outweigh many short ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ..data import Camera
from ..kernels.arrays import Host
from ..settings import GeometrySettings

# Weak priors, which decide only what the boxes leave open: the spread of the log focal length
# around that of `usual_fov`, of the roll, and of the pitch around a typical one.
_FOCAL_SPREAD, _ROLL_SPREAD, _PITCH_SPREAD = 0.35, np.radians(3), np.radians(30)
_USUAL_PITCH = np.radians(15)
_STARTING_PITCHES = np.radians([2, 15, 40])
# Cauchy's constant for 95% efficiency, in standard deviations.
_CAUCHY = 2.385
_REWEIGHTINGS = 4


@dataclass(frozen=True)
class Pose:
    focal: float  # pixels
    pitch: float  # radians below the horizontal
    roll: float  # radians
    height: float  # metres

    @property
    def rotation(self) -> Host:
        """Camera-from-world."""
        s, c = np.sin(self.pitch), np.cos(self.pitch)
        level = np.array([[1, 0, 0], [0, -s, -c], [0, c, -s]])
        s, c = np.sin(self.roll), np.cos(self.roll)
        return np.asarray(np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) @ level)

    def camera(self, size: tuple[int, int]) -> Camera:
        """Its homography takes box coordinates, and its intrinsics OpenCV's, half a pixel less."""
        k = np.array([[self.focal, 0, size[0] / 2], [0, self.focal, size[1] / 2], [0, 0, 1]])
        ground = np.diag([self.height, self.height, -1]) @ self.rotation.T @ np.linalg.inv(k)
        k[:2, 2] -= 0.5
        extrinsics = np.column_stack([self.rotation, -self.height * self.rotation[:, 2]])
        return Camera(homography=ground, intrinsics=k, extrinsics=extrinsics)


def focal_length(width: int, fov_degrees: float) -> float:
    return float(width / 2 / np.tan(np.radians(fov_degrees) / 2))


def _relative_height(pose: Pose, foot: Host, box_height: Host, person_height: float) -> Host:
    """The predicted box height over the seen one. It is smooth through the horizon, where it is 0.

    With the foot at depth Z on the ray (x, y, 1), the head is at Z ray + person_height * up.
    """
    up = pose.rotation[:, 2]
    x, y = foot.T / pose.focal
    rise = -(up[0] * x + up[1] * y + up[2]) * person_height / pose.height  # person_height / Z
    predicted = pose.focal * rise * (y * up[2] - up[1]) / np.maximum(1 + rise * up[2], 0.05)
    return np.asarray(predicted / box_height)


class _Fit:
    """Least squares with one random effect for each track, reweighted against outliers."""

    def __init__(
        self, box: Host, track: Host, size: tuple[int, int], settings: GeometrySettings
    ) -> None:
        self.foot = box[:, :2] + box[:, 2:] * (0.5, 1) - np.divide(size, 2)
        self.box_height, self.track, self.settings = box[:, 3], track, settings
        self.known_focal = settings.fov and focal_length(size[0], settings.fov)
        self.usual_focal = focal_length(max(size), settings.usual_fov)
        self.row_weight, self.track_weight = np.ones(len(box)), np.ones(track.max() + 1)

    def pose(self, x: Host) -> Pose:
        return Pose(self.known_focal or self.usual_focal * np.exp(x[0]), x[1], x[2], np.exp(x[3]))

    def errors(self, x: Host) -> tuple[Host, Host]:
        """In standard deviations: of each row from its track's mean, and of that mean."""
        settings = self.settings
        ratio = _relative_height(self.pose(x), self.foot, self.box_height, settings.person_height)
        # The logarithm, continued as a line where a foot nears the horizon or passes it.
        error = np.log(np.maximum(ratio, 0.25)) + 4 * np.minimum(ratio - 0.25, 0)
        rows = np.bincount(self.track, self.row_weight)
        mean = np.bincount(self.track, self.row_weight * error) / rows
        spread = np.sqrt(settings.height_spread**2 + settings.box_noise**2 / rows)
        return (error - mean[self.track]) / settings.box_noise, mean / spread

    def priors(self, x: Host) -> Host:
        return np.array(
            [x[0] / _FOCAL_SPREAD, (x[1] - _USUAL_PITCH) / _PITCH_SPREAD, x[2] / _ROLL_SPREAD]
        )

    def residuals(self, x: Host) -> Host:
        rows, tracks = self.errors(x)
        weighted = rows * np.sqrt(self.row_weight), tracks * np.sqrt(self.track_weight)
        return np.concatenate([*weighted, self.priors(x)])

    def solve(self, pitch: float) -> tuple[float, Pose]:
        self.row_weight[:], self.track_weight[:] = 1, 1
        x = np.array([0, pitch, 0, np.log(10)])
        ratio = _relative_height(self.pose(x), self.foot, self.box_height, 1.7)
        x[3] = np.log(np.clip(10 * np.median(ratio), 1, 500))
        bounds = ([-2, -0.8, -0.8, np.log(0.1)], [2.5, 1.5, 0.8, np.log(1000)])
        for _ in range(_REWEIGHTINGS + 1):
            x = least_squares(self.residuals, x, bounds=bounds, ftol=1e-6).x
            rows, tracks = (1 + (error / _CAUCHY) ** 2 for error in self.errors(x))
            self.row_weight, self.track_weight = 1 / rows, 1 / tracks
        cost = (
            _CAUCHY**2 * (np.log(rows).sum() + np.log(tracks).sum()) + (self.priors(x) ** 2).sum()
        )
        return float(cost), self.pose(x)


def fit_pose(box: Host, track: Host, size: tuple[int, int], settings: GeometrySettings) -> Pose:
    """`box` [N, 4] holds whole people, and `track` [N] counts their tracks from 0."""
    fit = _Fit(box, track, size, settings)
    return min(map(fit.solve, _STARTING_PITCHES), key=lambda solution: solution[0])[1]
