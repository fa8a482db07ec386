"""Other tools' names for the six classes."""

import re

from ...errors import InputError
from ...settings import TrafficSettings
from ..records.scenario import CLASSES

IGNORED = "ignore"
_NAMES = {
    "HDV": "hdv humandrivenvehicle car truck bus van vehicle",
    "AV": "av autonomousvehicle",
    "PED": "ped pedestrian person",
    "BC": "bc bicycle cyclist bike",
    "SCO": "sco scooter escooter",
    "MC": "mc motorcycle motorbike motorcyclist",
}
_USUAL = {name: kind for kind, names in _NAMES.items() for name in names.split()}


def _letters(name: str) -> str:
    return re.sub(r"(?<=\S)[\s_-]+", "", name.strip().lower()).removesuffix(".0")


def known_class(name: str, settings: TrafficSettings) -> str | None:
    """One of the six, or IGNORED."""
    given = {_letters(theirs): ours for theirs, ours in settings.classes.items()}
    return (_USUAL | given).get(_letters(name))


def class_of(name: str, settings: TrafficSettings) -> str:
    if found := known_class(name, settings):
        return found
    told = "names no class" if _letters(name) == "-1" else f"has the class {name[:40]!r}"
    raise InputError(
        f'{told}; in --settings, under [traffic.classes], set "{name[:40]}" to '
        f"{', '.join(CLASSES)} or {IGNORED}",
        code="unknown_class",
    )
