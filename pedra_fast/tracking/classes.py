"""Tracks several classes. A detector wavers between car and truck, so those are one kind."""

from collections.abc import Sequence

import numpy as np

from ..data import Detections, Tracks
from ..data.boxes import shared_area
from ..data.columns import equal_pairs, group_of_rows
from ..data.rows import PERSON
from ..errors import UsageError
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .cues import Cues
from .shots import one_after_another
from .tracker import track

CYCLIST, _BICYCLE = "cyclist", "bicycle"
_VEHICLES, _TWO_WHEELERS = ("car", "truck", "bus"), (_BICYCLE, "motorcycle")
_GROUPS = {
    "vehicle": (*_VEHICLES, "motorcycle"),
    "all": (PERSON, CYCLIST, *_VEHICLES, *_TWO_WHEELERS),
}
# A rider covers this share of the smaller box, in this share of their own rows.
_RIDER_OVERLAP, _RIDING_SHARE = 0.3, 0.6
# A vehicle's outline changes as it turns, so its box is less steady than a person's.
_VEHICLE_NOISE = 2


def wanted_classes(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.lower().replace(";", ",").split(",") if name.strip()]
    if not names:
        raise UsageError("--classes: expected names such as person,vehicle,cyclist, or all")
    return tuple(dict.fromkeys(one for name in names for one in _GROUPS.get(name, (name,))))


def _kind(name: str) -> tuple[str, ...]:
    name = _BICYCLE if name == CYCLIST else name
    return next((kind for kind in (_VEHICLES, _TWO_WHEELERS) if name in kind), (name,))


def classes_to_detect(wanted: Sequence[str]) -> tuple[str, ...]:
    """Whole kinds, so that the vote among them is fair, and people, who may be riders."""
    return tuple(dict.fromkeys([PERSON, *(one for name in wanted for one in _kind(name))]))


def _for_vehicles(settings: TrackerSettings) -> TrackerSettings:
    factors = dict.fromkeys(("speed_spread", "speed_drift", "size_drift"), settings.vehicle_speed)
    factors |= dict.fromkeys(("position_noise", "size_noise"), _VEHICLE_NOISE)
    return settings.model_copy(update={k: f * getattr(settings, k) for k, f in factors.items()})


def _rides(tracks: Tracks) -> tuple[Host, Host]:
    """Pairs of tracks: a person, and the two-wheeler that they stay on top of."""
    names, owner = np.array(tracks.classes)[tracks.label], group_of_rows(tracks.offsets)
    people, wheels = np.flatnonzero(names == PERSON), np.flatnonzero(np.isin(names, _TWO_WHEELERS))
    i, j = equal_pairs(tracks.frame[wheels], tracks.frame[people])
    mount, rider = tracks.box[wheels[i]], tracks.box[people[j]]
    smaller = np.minimum(mount[:, 2:].prod(axis=1), rider[:, 2:].prod(axis=1))
    astride = (shared_area(mount, rider) > _RIDER_OVERLAP * smaller) & (rider[:, 1] < mount[:, 1])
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
