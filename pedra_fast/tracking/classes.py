"""Multi-class tracking: people, vehicles, two-wheelers and their riders.

A detector's label flickers between car and truck, so classes are tracked by superclass.
"""

from collections.abc import Sequence

import numpy as np

from ..data import Detections, RowFlag, Tracks
from ..data.boxes import area, centre, intersection_area
from ..data.columns import equal_pairs, group_of_rows
from ..data.rows import PERSON
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..models.detectors.detector import Boxes
from ..settings import TrackerSettings
from .cues import Cues
from .tracker import concatenate_tracks, track

_CYCLIST, _BICYCLE = "cyclist", "bicycle"
_VEHICLES, TWO_WHEELERS = ("car", "truck", "bus"), (_BICYCLE, "motorcycle")
_SHORTHANDS = {
    "vehicle": (*_VEHICLES, "motorcycle"),
    "all": (PERSON, _CYCLIST, *_VEHICLES, *TWO_WHEELERS),
}
# A vehicle's outline changes as it turns, so its box is this many times as noisy as a person's.
_VEHICLE_NOISE_FACTOR = 2
# With tracks of two-wheelers: a rider overlaps this fraction of the smaller box, in this fraction
# of the rider's rows.
_RIDER_OVERLAP, _MIN_OVERLAPPING_ROWS = 0.3, 0.6
# With only their detections: the least score of one, and the fraction of rows that makes a rider.
_MIN_TWO_WHEELER_SCORE, _MIN_RIDING_ROWS = 0.5, 0.5


def parse_classes(text: str) -> tuple[str, ...]:
    """The class names in the value of `--classes`."""
    words = [word.strip() for word in text.lower().replace(";", ",").split(",") if word.strip()]
    if not words:
        raise UsageError("--classes: expected names such as person,vehicle,cyclist, or all")
    return tuple(dict.fromkeys(name for word in words for name in _SHORTHANDS.get(word, (word,))))


def classes_to_detect(wanted: Sequence[str]) -> tuple[str, ...]:
    """Whole superclasses, so that the vote on a label is fair, and people, who may be riders."""
    members = (member for name in wanted for member in _superclass(name))
    return tuple(dict.fromkeys([PERSON, *members]))


def superclass_ids(classes: Sequence[str]) -> NDArray:
    """For each class, an id that all of its superclass have."""
    return np.unique([_superclass(name)[0] for name in classes], return_inverse=True)[1]


def _superclass(name: str) -> tuple[str, ...]:
    name = _BICYCLE if name == _CYCLIST else name
    return next((group for group in (_VEHICLES, TWO_WHEELERS) if name in group), (name,))


def track_classes(
    detections: Detections, wanted: Sequence[str], settings: TrackerSettings, cues: Cues
) -> Tracks:
    """Tracks each superclass separately, and keeps the `wanted` classes. A ridden bicycle becomes
    a cyclist, and the tracks of riders are dropped."""
    parts, names = [], np.array(detections.classes)[detections.label]
    for superclass in dict.fromkeys(map(_superclass, detections.classes)):
        rows, pedestrians = np.isin(names, superclass), superclass == (PERSON,)
        adapted = settings if pedestrians else _vehicle_settings(settings)
        parts.append(
            track(detections._where(rows), adapted, cues.select(rows), pedestrians=pedestrians)
        )
    classes = (*detections.classes, _CYCLIST)
    tracks = concatenate_tracks(parts, classes=classes)

    riders, ridden = _rider_pairs(tracks)
    label, track_index = tracks.label.copy(), tracks.id - 1
    if _CYCLIST in wanted:
        is_bicycle = np.array(classes)[label] == _BICYCLE
        label[is_bicycle & np.isin(track_index, ridden)] = len(classes) - 1
    is_wanted = np.isin(classes, wanted)[label]
    return tracks._rebuilt(label=label)._where(is_wanted & ~np.isin(track_index, riders))


def _vehicle_settings(settings: TrackerSettings) -> TrackerSettings:
    factors = dict.fromkeys(("speed_spread", "speed_drift", "size_drift"), settings.vehicle_speed)
    factors |= dict.fromkeys(("position_noise", "size_noise"), _VEHICLE_NOISE_FACTOR)
    scaled = {name: factor * getattr(settings, name) for name, factor in factors.items()}
    return settings.model_copy(update=scaled)


def _rider_pairs(tracks: Tracks) -> tuple[NDArray, NDArray]:
    """The track indices of each rider, and of the two-wheeler that the rider stays on top of."""
    names, track_index = np.array(tracks.classes)[tracks.label], group_of_rows(tracks.offsets)
    people, bikes = np.flatnonzero(names == PERSON), np.flatnonzero(np.isin(names, TWO_WHEELERS))
    i, j = equal_pairs(tracks.frame[bikes], tracks.frame[people])
    bike, person = tracks.box[bikes[i]], tracks.box[people[j]]
    overlaps = intersection_area(bike, person) > _RIDER_OVERLAP * np.minimum(
        area(bike), area(person)
    )
    is_on_top = overlaps & (person[:, 1] < bike[:, 1])
    pairs = np.column_stack([track_index[people[j]], track_index[bikes[i]]])[is_on_top]
    pairs, count = np.unique(pairs, axis=0, return_counts=True)
    is_riding = count >= _MIN_OVERLAPPING_ROWS * np.diff(tracks.offsets)[pairs[:, 0]]
    return pairs[is_riding, 0], pairs[is_riding, 1]


def flag_riders(boxes: Boxes, classes: Sequence[str], kept_classes: int) -> tuple[Boxes, NDArray]:
    """One frame's boxes of the first `kept_classes` classes, and their flags: RIDING for a person
    who is centred over a two-wheeler, with the hips at its top and the feet above its bottom."""
    names = np.array(classes)[boxes.label]
    bike = boxes.box[np.isin(names, TWO_WHEELERS) & (boxes.score >= _MIN_TWO_WHEELER_SCORE)]
    person = boxes.box[:, None]
    offset = np.abs(centre(person) - centre(bike))[..., 0] / bike[:, 2]
    # The two-wheeler's top and bottom, as fractions of the way down the person.
    top, bottom = (
        (bike[:, 1] + side * bike[:, 3] - person[..., 1]) / person[..., 3] for side in (0, 1)
    )
    is_astride = (offset < 0.3) & (top > 0.2) & (top < 0.8) & (bottom > 0.97) & (bottom < 1.5)
    is_riding, keep = is_astride.any(axis=1) & (names == PERSON), boxes.label < kept_classes
    return boxes.where(keep), (is_riding * int(RowFlag.RIDING))[keep]


def drop_riders(tracks: Tracks) -> Tracks:
    """Drops the people whom `flag_riders` flagged in enough of their observed rows."""
    if not (tracks.flags & RowFlag.RIDING).any():
        return tracks
    track_index = group_of_rows(tracks.offsets)
    observed = np.bincount(track_index, tracks.flags & RowFlag.FILLED == 0)
    riding = np.bincount(track_index, tracks.flags & RowFlag.RIDING > 0)
    return tracks._where((riding < _MIN_RIDING_ROWS * observed)[track_index])
