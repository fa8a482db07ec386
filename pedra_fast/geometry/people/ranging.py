"""Where people stand: the range from the foot's ray and that from the box's height, each weighted
by its uncertainty. Under a raised camera the foot decides, and at eye level mostly the height."""

from dataclasses import dataclass

import numpy as np

from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from .pose import Poses
from .sightings import Sightings

# How far the ground under someone may be from the plane, in metres, and the horizon in radians.
_UNEVENNESS, _HORIZON_ERROR = 0.1, np.radians(0.3)
# Beyond this factor from the mean height, it is the ground that differs.
_WIDEST_STATURE = 1.6
# In metres of a ray. Anything further is too far to be placed.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Ranges:
    """Each is [B, N], and the vectors [B, N, 2] on the ground."""

    camera: NDArray
    way: NDArray  # from the camera to the person
    by_bottom: NDArray  # the share by which the range changes if a box's bottom moves by its height
    by_top: NDArray
    mismatch: (
        NDArray  # of the two ranges, in errors of one side of the box as a share of its height
    )

    @property
    def xy(self) -> NDArray:
        return np.asarray(self.camera + self.way)

    @property
    def distance(self) -> NDArray:
        return np.asarray(np.linalg.norm(self.way, axis=-1))


def ranges(
    seen: Sightings, poses: Poses, settings: GeometrySettings, whole: NDArray | None = None
) -> Ranges:
    """`whole` marks the boxes whose top is the head."""
    whole = np.ones(len(seen), bool) if whole is None else whole

    def track_mean(values: NDArray) -> NDArray:
        return seen.for_rows(seen.sums(values * whole) / np.maximum(seen.sums(1 * whole), 1))

    by_foot = seen.nearness_by_foot(poses)
    by_height = seen.nearness_by_height(poses, settings.person_height)
    # Looking steeply down, a box's height says nothing, and the foot's range must serve.
    rough = np.maximum(np.where(whole, by_height, by_foot), by_foot / _WIDEST_STATURE)
    # The share by which the foot's range changes if the foot moves by the box's height.
    drop = np.abs(poses.rise(seen.upward)) / poses.camera_height(seen.centre)
    grazing = drop / np.maximum(rough, 1 / _FARTHEST)
    angle = np.linalg.norm(seen.upward, axis=1) / np.linalg.norm(seen.foot, axis=1)
    side = settings.box_noise**2 / 2
    ground = grazing**2 * (
        (_UNEVENNESS / settings.person_height) ** 2 + (_HORIZON_ERROR / angle) ** 2
    )

    # What the two ranges differ by throughout a track is shared between its stature and the ground.
    ratio = by_foot / by_height
    shorter = track_mean(np.log(ratio.clip(1 / _WIDEST_STATURE, _WIDEST_STATURE)))
    by_stature = by_height * np.exp(shorter / (1 + track_mean(ground) / settings.height_spread**2))
    # Both ranges share the error of the box's bottom.
    trust = (side * (2 - grazing) / (ground + side * (1 + (1 - grazing) ** 2))).clip(0, 1)
    nearness = trust * by_foot + (1 - trust) * by_stature
    # Without a head, the foot goes on alone from where the two left off.
    excess = track_mean(
        nearness / np.maximum(by_foot, nearness / _WIDEST_STATURE).clip(1 / _FARTHEST) - 1
    )
    nearness, trust = np.where(whole, nearness, by_foot * (1 + excess)), np.where(whole, trust, 1)

    level = seen.foot @ poses.to_world[:, :2].swapaxes(1, 2)
    return Ranges(
        camera=poses.camera_place(seen.centre),
        way=level / np.maximum(nearness, 1 / _FARTHEST)[..., None],
        by_bottom=trust * grazing + 1 - trust,
        by_top=1 - trust,
        mismatch=(ratio - track_mean(ratio)) / np.hypot(1, 1 - grazing),
    )
