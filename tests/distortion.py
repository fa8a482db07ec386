"""A rendered street's cameras and depth, with the errors that networks make."""

from functools import cache

import cv2
import numpy as np
from rendering import Street
from scipy.spatial.transform import Rotation

from pedra_fast import Settings, Tracks, Trajectories, score
from pedra_fast.data import Views
from pedra_fast.geometry.depth import project_with_depth

RAISED = {"height": 7, "pitch": 30}
# Not of the image's shape, as VGGT's maps are not.
MAP_SIZE = 176, 104
_SKY_DEPTH = 300


@cache
def rendered(seed=0, path="forward", *, size=MAP_SIZE, **options):
    """The street, and its intrinsics, depth and people's pixels in maps of `size`."""
    street = Street(seed, path, **options)
    small = Street(seed, path, **options, size=(2 * size[0], 2 * size[0] * 9 // 16))
    images, depths = zip(*map(small.frame, range(len(small))), strict=True)
    depth, red = (
        np.array([cv2.resize(m, size, interpolation=cv2.INTER_NEAREST_EXACT) for m in maps])
        for maps in (np.minimum(depths, _SKY_DEPTH), np.array(images)[..., 0])
    )
    zoom = np.divide(size, street.size)
    k = street.intrinsics.copy()
    k[:, [0, 1], [0, 1]] *= zoom
    k[:, :2, 2] = np.subtract(size, 1) / 2
    return street, k, depth, red == 255


def _smooth_noise(rng, shape, cells):
    """With a standard deviation of 1."""
    noise = cv2.resize(rng.normal(size=(cells, cells)), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return noise / noise.std()


def corrupt_depth(depth, people, rng, outliers=0.3):
    """People up to a third too far, edges that bleed, 2% of smooth and 2% of pixel noise, and
    outliers in specks and in blotches, which are mostly too far."""
    depth = cv2.GaussianBlur(np.where(people, depth * rng.uniform(1, 1.33), depth), (0, 0), 0.8)
    noise = _smooth_noise(rng, depth.shape, 6) + rng.normal(size=depth.shape)
    depth = depth * np.exp(0.02 * noise)
    blotches = _smooth_noise(rng, depth.shape, 14)
    is_outlier = blotches > np.quantile(blotches, 1 - outliers / 2)
    is_outlier |= rng.random(depth.shape) < outliers / (2 - outliers)
    factor = np.exp(0.4 + 0.5 * _smooth_noise(rng, depth.shape, 30))
    return np.where(is_outlier, depth * factor, depth).astype(np.float32)


class Networks:
    """A simulated `DepthSource`. Each chunk has a different coordinate frame, unit and noise."""

    metres_per_unit = None

    def __init__(
        self,
        scene,
        seed=0,
        *,
        max_frames=100,
        keyframe_noise=0.03,
        metric_bias=1,
        focal_bias=1,
        shake=0.03,
    ):
        self.street, self._intrinsics, self._depth, self._people = scene
        self.frames = np.arange(len(self.street))
        self.keyframes, self.max_frames = self.frames[:: self.street.fps], max_frames
        self._keyframe_noise, self._shake = keyframe_noise, shake
        self._metric_bias, self._focal_bias = metric_bias, focal_bias
        self._rng, self.asked = np.random.default_rng(seed), []

    def _map(self, frame):
        return corrupt_depth(self._depth[frame], self._people[frame], self._rng)

    def views(self, frames):
        self.asked.append(frames)
        rng, unit = self._rng, np.exp(self._rng.normal(-2, 1))
        rotations = self.street.extrinsics[frames, :, :3]
        centres = (self.street.centres[frames] - self.street.centres[frames[0]]) @ rotations[0].T
        rotvecs = Rotation.from_matrix(rotations @ rotations[0].T).as_rotvec()
        # Under a longer focal length, the same images show a world that is narrower.
        narrower = np.array([1 / self._focal_bias, 1 / self._focal_bias, 1])
        rotvecs = rotvecs * narrower + rng.normal(0, np.radians(self._shake), rotvecs.shape)
        centres = unit * (centres * narrower + rng.normal(0, self._shake / 10, centres.shape))
        rotations = Rotation.from_rotvec(rotvecs).as_matrix()
        intrinsics = self._intrinsics[frames].copy()
        intrinsics[:, [0, 1], [0, 1]] *= self._focal_bias
        return Views(
            intrinsics=intrinsics,
            extrinsics=np.dstack([rotations, -rotations @ centres[..., None]]),
            depth=np.array([self._map(frame) for frame in frames]) * np.float32(unit),
            # The confidence is low on the sky and on people, but not on the outliers.
            confidence=1 + 50 / (5 + self._depth[frames]) / (1 + self._people[frames]),
        )

    def metric_depth(self, frame, size):
        noise = np.exp(self._rng.normal(0, self._keyframe_noise))
        return self._map(frame) * self._metric_bias * noise


def tracks_of(street, jitter=0.0, height_factor=1):
    """`height_factor` extends each box upwards, as tall people or loose boxes would."""
    columns = street.rows(jitter)[0]
    columns["box"] += (height_factor - 1) * columns["box"][:, 3:] * (0, -1, 0, 1)
    return Tracks(**columns, fps=street.fps, size=street.size)


def project_tracks(source, tracks=None, cuts=(), **settings):
    tracks = tracks_of(source.street) if tracks is None else tracks
    return project_with_depth(tracks, source, np.array(cuts, int), Settings(**settings))


def velocities(street, trajectories):
    """The measured velocity, and the ground truth's on the same rows."""
    xy = street.xy[trajectories.id - 1, trajectories.frame - 1]
    truth = Trajectories(
        frame=trajectories.frame, id=trajectories.id, xy=xy, frames=trajectories.frames
    )
    return tuple(clip.metrics["velocity"] for clip in score([trajectories, truth]).clips)
