"""Tracks several classes. A detector wavers between car and truck, so those are one kind."""

from collections.abc import Sequence

import numpy as np

from ..data import Detections, RowFlag, Tracks
from ..data.boxes import centre, intersection_area
from ..data.columns import equal_pairs, group_of_rows
from ..data.rows import PERSON
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..models.detectors.detector import Boxes
from ..settings import TrackerSettings
from .cues import Cues
from .shots import one_after_another
from .tracker import track

CYCLIST, _BICYCLE = "cyclist", "bicycle"
_VEHICLES, TWO_WHEELERS = ("car", "truck", "bus"), (_BICYCLE, "motorcycle")
_GROUPS = {
    "vehicle": (*_VEHICLES, "motorcycle"),
    "all": (PERSON, CYCLIST, *_VEHICLES, *TWO_WHEELERS),
}
# A rider covers this share of the smaller box, in this share of their own rows.
_RIDER_OVERLAP, _RIDING_SHARE = 0.3, 0.6
# A vehicle's outline changes as it turns, so its box is less steady than a person's.
_VEHICLE_NOISE = 2
# Where two-wheelers are not tracked: the score of one, and the share of rows that makes a rider.
_MOUNT_SCORE, _MOUNTED_SHARE = 0.5, 0.5


def wanted_classes(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.lower().replace(";", ",").split(",") if name.strip()]
    if not names:
        raise UsageError("--classes: expected names such as person,vehicle,cyclist, or all")
    return tuple(dict.fromkeys(one for name in names for one in _GROUPS.get(name, (name,))))


def _kind(name: str) -> tuple[str, ...]:
    name = _BICYCLE if name == CYCLIST else name
    return next((kind for kind in (_VEHICLES, TWO_WHEELERS) if name in kind), (name,))


def kinds_of(classes: Sequence[str]) -> NDArray:
    """A number for each class, which those of one kind share."""
    return np.unique([_kind(name)[0] for name in classes], return_inverse=True)[1]


def without_mounts(found: Boxes, classes: Sequence[str], wanted: int) -> tuple[Boxes, NDArray]:
    """The boxes of the first `wanted` classes, and flags for the people who sit on a two-wheeler.
    A rider is centred over it, with the hips at its top and the feet above its wheels' bottom."""
    names = np.array(classes)[found.label]
    mount = found.box[np.isin(names, TWO_WHEELERS) & (found.score >= _MOUNT_SCORE)]
    person = found.box[:, None]
    offset = np.abs(centre(person) - centre(mount))[..., 0] / mount[:, 2]
    top, bottom = (
        (mount[:, 1] + end * mount[:, 3] - person[..., 1]) / person[..., 3] for end in (0, 1)
    )
    astride = (offset < 0.3) & (top > 0.2) & (top < 0.8) & (bottom > 0.97) & (bottom < 1.5)
    riding, keep = astride.any(axis=1) & (names == PERSON), found.label < wanted
    return found.where(keep), (riding * int(RowFlag.RIDING))[keep]


def without_riders(tracks: Tracks) -> Tracks:
    """For tracks of people alone, by the flags of `without_mounts`."""
    if not (tracks.flags & RowFlag.RIDING).any():
        return tracks
    owner = group_of_rows(tracks.offsets)
    seen = np.bincount(owner, tracks.flags & RowFlag.FILLED == 0)
    riding = np.bincount(owner, tracks.flags & RowFlag.RIDING > 0) >= _MOUNTED_SHARE * seen
    return tracks._where(~riding[owner])


def classes_to_detect(wanted: Sequence[str]) -> tuple[str, ...]:
    """Whole kinds, so that the vote among them is fair, and people, who may be riders."""
    return tuple(dict.fromkeys([PERSON, *(one for name in wanted for one in _kind(name))]))


def _for_vehicles(settings: TrackerSettings) -> TrackerSettings:
    factors = dict.fromkeys(("speed_spread", "speed_drift", "size_drift"), settings.vehicle_speed)
    factors |= dict.fromkeys(("position_noise", "size_noise"), _VEHICLE_NOISE)
    return settings.model_copy(update={k: f * getattr(settings, k) for k, f in factors.items()})


def _rides(tracks: Tracks) -> tuple[NDArray, NDArray]:
    """Pairs of tracks: a person, and the two-wheeler that they stay on top of."""
    names, owner = np.array(tracks.classes)[tracks.label], group_of_rows(tracks.offsets)
    people, wheels = np.flatnonzero(names == PERSON), np.flatnonzero(np.isin(names, TWO_WHEELERS))
    i, j = equal_pairs(tracks.frame[wheels], tracks.frame[people])
    mount, rider = tracks.box[wheels[i]], tracks.box[people[j]]
    smaller = np.minimum(mount[:, 2:].prod(axis=1), rider[:, 2:].prod(axis=1))
    astride = (intersection_area(mount, rider) > _RIDER_OVERLAP * smaller) & (
        rider[:, 1] < mount[:, 1]
    )
    pairs = np.column_stack([owner[people[j]], owner[wheels[i]]])[astride]
    pairs, together = np.unique(pairs, axis=0, return_counts=True)
    riding = together >= _RIDING_SHARE * np.diff(tracks.offsets)[pairs[:, 0]]
    return pairs[riding, 0], pairs[riding, 1]


def track_classes(
    detections: Detections, wanted: Sequence[str], settings: TrackerSettings, cues: Cues
) -> Tracks:
    """A ridden bicycle is a cyclist, and no rider is a person."""
    parts, names = [], np.array(detections.classes)[detections.label]
    for kind in dict.fromkeys(map(_kind, detections.classes)):
        own, on_foot = np.isin(names, kind), kind == (PERSON,)
        chosen = settings if on_foot else _for_vehicles(settings)
        parts.append(track(detections._where(own), chosen, cues.of_rows(own), upright=on_foot))
    classes = (*detections.classes, CYCLIST)
    tracks = one_after_another(parts, classes=classes)

    riders, mounts = _rides(tracks)
    label, owner = tracks.label.copy(), tracks.id - 1
    is_bicycle = np.array(classes)[label] == _BICYCLE
    if CYCLIST in wanted:
        label[is_bicycle & np.isin(owner, mounts)] = len(classes) - 1
    asked = np.isin(classes, wanted)[label]
    return tracks._rebuilt(label=label)._where(asked & ~np.isin(owner, riders))
