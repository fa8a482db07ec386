"""What column names mean."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ..errors import InputError

_SPELLINGS = {
    "frame": "frame frames frameid frameno framenr framenum framenumber frameidx frameindex fr",
    "time": "time t timestamp timestep seconds secs sec",
    "id": "id persid personid person pedid ped pedestrianid pedestrian trackid track agentid agent "
    "objectid trackerid objid targetid",
    "x": "x posx xpos positionx xposition worldx xworld",
    "y": "y posy ypos positiony yposition worldy yworld",
    "z": "z posz zpos positionz zposition worldz zworld",
    "longitude": "longitude lon lng long",
    "latitude": "latitude lat",
    "centre_x": "cx xc xcenter xcentre centerx centrex",
    "centre_y": "cy yc ycenter ycentre centery centrey",
    "left": "left bbleft bboxleft x1 xmin minx xtl bboxx1",
    "top": "top bbtop bboxtop y1 ymin miny ytl bboxy1",
    "right": "right bbright bboxright x2 xmax maxx xbr bboxx2",
    "bottom": "bottom bbbottom bboxbottom y2 ymax maxy ybr bboxy2",
    "width": "width w bbwidth bboxwidth bboxw",
    "height": "height h bbheight bboxheight bboxh",
    "score": "score conf confidence",
    "class_name": "classname labelname categoryname typename",
    "class": "class cls label category type agenttype objecttype objectclass classid labelid "
    "categoryid typeid",
}
_ROLES = {name: role for role, names in _SPELLINGS.items() for name in names.split()}
# These words also occur in titles, so they do not make a line a header.
_WEAK_ROLES = {"class", "class_name", "z"}

_UNIT_SPELLINGS = {
    "m": "m metre metres meter meters",
    "cm": "cm centimetre centimetres centimeter centimeters",
    "mm": "mm millimetre millimetres millimeter millimeters",
    "px": "px pixel pixels",
    "ft": "ft foot feet",
    "in": "inch inches",
    "km": "km kilometre kilometres kilometer kilometers",
    "deg": "deg degree degrees",
}
UNITS = {name: unit for unit, names in _UNIT_SPELLINGS.items() for name in names.split()}
_TIME_SPELLINGS = {
    1: "s sec secs second seconds",
    1e-3: "ms msec millis milliseconds",
    1e-6: "us µs micros microseconds",
    1e-9: "ns nanoseconds",
}
SECONDS = {name: unit for unit, names in _TIME_SPELLINGS.items() for name in names.split()}


@dataclass(frozen=True)
class TableHeader:
    columns: dict[str, int]  # the index of each role, such as "frame" or "x"
    width: int
    units: frozenset[str]  # the stated units of x and y
    seconds: float | None  # seconds per unit of the time column, if its name says


@lru_cache(maxsize=256)  # a run's files share their header
def _role_and_unit(name: str) -> tuple[str | None, str | None]:
    words = re.findall(r"[^\W_]+", name.lower())
    if role := _ROLES.get("".join(words)):
        return role, words[0] if words[0] in SECONDS else None
    # An unknown unit, as in "x [yd]", is kept so that the error can name it.
    if len(words) > 1 and (words[-1] in UNITS | SECONDS or re.search(r"[(\[/]", name)):
        stem = words[:-2] if words[-2] == "in" else words[:-1]
        return _ROLES.get("".join(stem)), UNITS.get(words[-1], words[-1])
    return None, None


def known_roles(names: list[str]) -> set[str]:
    return {role for role, _ in map(_role_and_unit, names) if role} - _WEAK_ROLES


def parse_header(names: list[str]) -> TableHeader | None:
    """None unless at least three of the names are known."""
    if len(known_roles(names)) < 3:
        return None
    meanings = [_role_and_unit(name) for name in names]
    roles = [role for role, _ in meanings]
    for role in ("frame", "id", "x", "y", "left", "top"):
        if roles.count(role) > 1:
            first, second, *_ = (name for name in names if _role_and_unit(name)[0] == role)
            raise InputError(
                f"the columns {first!r} and {second!r} could both be {role}; rename one",
                code="ambiguous_columns",
            )
    columns = {role: roles.index(role) for role in roles if role}
    if "class_name" in columns:
        columns["class"] = columns.pop("class_name")
    positions = ("x", "y", "centre_x", "centre_y")
    return TableHeader(
        columns,
        len(names),
        frozenset(unit for role, unit in meanings if unit and role in positions),
        SECONDS.get(meanings[columns["time"]][1] or "") if "time" in columns else None,
    )
