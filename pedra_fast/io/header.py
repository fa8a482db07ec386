"""What column names mean."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ..errors import InputError

_SPELLINGS = {
    "frame": "frame frames frameid frameno framenr framenum framenumber frameidx frameindex fr",
    "id": "id persid personid person pedid ped pedestrianid pedestrian trackid track agentid agent "
    "objectid trackerid",
    "x": "x posx xpos positionx xposition worldx xworld",
    "y": "y posy ypos positiony yposition worldy yworld",
    "left": "left bbleft bboxleft",
    "top": "top bbtop bboxtop",
    "width": "width w bbwidth bboxwidth",
    "height": "height h bbheight bboxheight",
    "score": "score conf confidence",
}
_ROLES = {name: role for role, names in _SPELLINGS.items() for name in names.split()}

_CLASS = re.compile(r"\W*(class|label|category|type)([ _-]?(id|name))?\W*", re.IGNORECASE)

_UNIT_SPELLINGS = {
    "m": "m metre metres meter meters",
    "cm": "cm centimetre centimetres centimeter centimeters",
    "mm": "mm millimetre millimetres millimeter millimeters",
    "px": "px pixel pixels",
    "ft": "ft foot feet",
}
UNITS = {name: unit for unit, names in _UNIT_SPELLINGS.items() for name in names.split()}


@dataclass(frozen=True)
class Header:
    columns: dict[str, int]  # by role
    width: int
    units: frozenset[str]  # those that x and y are said to be in
    classes: dict[str, int]  # the column that names the objects' class, if there is one


@lru_cache(maxsize=256)  # a run's files share their header
def _role_and_unit(name: str) -> tuple[str | None, str | None]:
    words = re.findall(r"[^\W_]+", name.lower())
    if role := _ROLES.get("".join(words)):
        return role, None
    # A unit that we do not know, as in "x [ft]", is kept, to be refused by name.
    if len(words) > 1 and (words[-1] in UNITS or re.search(r"[(\[/]", name)):
        stem = words[:-2] if words[-2] == "in" else words[:-1]
        return _ROLES.get("".join(stem)), UNITS.get(words[-1], words[-1])
    return None, None


def known_roles(names: list[str]) -> set[str]:
    return {role for role, _ in map(_role_and_unit, names) if role}


def parse_header(names: list[str]) -> Header | None:
    """None unless at least three of the names are known."""
    if len(known_roles(names)) < 3:
        return None
    meanings = [_role_and_unit(name) for name in names]
    roles = [role for role, _ in meanings]
    for role in ("frame", "id", "x", "y", "left", "top"):
        if roles.count(role) > 1:
            rivals = [repr(name) for name, own in zip(names, roles, strict=True) if own == role]
            raise InputError(
                f"the columns {' and '.join(rivals[:2])} could both be {role}; rename one",
                code="ambiguous_columns",
            )
    return Header(
        {role: roles.index(role) for role in roles if role},
        len(names),
        frozenset(unit for role, unit in meanings if unit and role in ("x", "y")),
        next(({"class": at} for at, name in enumerate(names) if _CLASS.fullmatch(name)), {}),
    )
