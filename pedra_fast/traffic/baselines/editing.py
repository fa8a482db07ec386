"""The baseline editor: it paints an actor out, or pastes a copy of another in."""

import numpy as np

from ...kernels.arrays import NDArray
from ..adapters.interfaces import REJECTED, CallError
from ..cast import Cast, Role
from ..plane import overlap_of, sides_of
from ..records.scenario import VEHICLES
from .cutouts import Cutout, without


def _unfitness(cast: Cast, donor: Role, new: Role) -> float:
    """It should be of the shape that is asked for, large, and clear of others."""
    shapes = [np.divide(*sides_of(own.box)) for own in (donor, new)]
    crowding = sum(float(overlap_of(donor.box, own.box)) for own in cast.roles.values()) - 1
    return float(
        abs(np.log(shapes[0] / shapes[1])) + max(np.log(new.size / donor.size), 0) + 5 * crowding
    )


def edited(cast: Cast, image: NDArray) -> NDArray:
    target = cast.roles[str(cast.target)]
    if not cast.insertion:
        return without(image, [target.box])
    kinds = VEHICLES if target.kind in VEHICLES else (target.kind,)
    if not (
        donors := [own for own in cast.roles.values() if own is not target and own.kind in kinds]
    ):
        raise CallError(REJECTED, f"the scene has no {target.kind} to copy")
    donor = min(donors, key=lambda own: _unfitness(cast, own, target))
    across = 0 if donor.velocity is None else donor.velocity[0]
    faces_away = bool(across * np.cos(np.radians(cast.insertion.heading)) < 0)
    cutout, image = Cutout.of(image, without(image, [donor.box]), donor.box), image.copy()
    cutout.paste(image, target.box, mirrored=faces_away)
    return image
