"""Finds a table's header among its titles and comments, and interprets the column names."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from ...errors import InputError
from ..text import MISSING, SEPARATORS, is_comment, is_number, split_cells, split_numbers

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

_MAX_PREAMBLE_LINES = 10_000
_MAX_LINE_LENGTH = 1 << 16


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


def split_preamble(text: str) -> tuple[list[str], str, int]:
    """The lines before the first row of numbers, that row's separator, and its number of cells."""
    preamble: list[str] = []
    header_separator = None
    for match in islice(re.finditer(r"^.*", text, re.MULTILINE), _MAX_PREAMBLE_LINES):
        if len(line := match[0]) > _MAX_LINE_LENGTH:
            raise InputError(
                f"line {len(preamble) + 1} is over {_MAX_LINE_LENGTH:,} characters; "
                "expected one row for each person and frame",
                code="too_large",
            )
        if not is_comment(line):
            separator, cells = split_numbers(line)
            if header_separator and re.search("[0-9]", line):
                return preamble, header_separator, len(split_cells(line, header_separator))
            if looks_like_a_row(separator, cells) and not _is_title(cells, text, match.end()):
                return preamble, separator, len(cells)
            header_separator = _header_separator(line) or header_separator
        preamble.append(line)
    raise InputError(
        "has no rows of numbers; expected columns such as frame,id,x,y", code="no_rows"
    )


def _header_separator(line: str) -> str | None:
    separators = (
        candidate for candidate in SEPARATORS if parse_header(_header_cells(line, candidate))
    )
    return None if is_comment(line) else next(separators, None)


def _is_title(cells: list[str], text: str, end: int) -> bool:
    """A line such as "Recorded 2024 05 17" is no row if a header follows it."""
    if all(is_number(cell) or cell in MISSING for cell in cells):
        return False
    return any(map(_header_separator, text[end : end + 2000].splitlines()[:10]))


def looks_like_a_row(separator: str, cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    words = sum(not is_number(cell) and cell not in MISSING for cell in cells)
    if separator == " " and words > 1:  # more likely a title
        return False
    return numbers >= 3 or (numbers == 2 and len(cells) >= 4 and not words)


def _header_cells(line: str, separator: str) -> list[str]:
    if is_comment(line) and not line.startswith(f"#{separator.strip() or '#'}"):
        line = re.sub(r"^[\s#%/]+(\w+:)?\s*", "", line)
    # In "x (m) y (m)", each unit belongs to the name before it.
    return split_cells(re.sub(r" +(?=[(\[])", "", line) if separator == " " else line, separator)


def find_header(preamble: list[str], separator: str, width: int) -> tuple[TableHeader | None, int]:
    """The header, and how many lines come before the rows."""
    for number, line in reversed(list(enumerate(preamble, 1))):
        # A header in a comment is often typed with other separators than the rows have.
        for candidate in (separator, *SEPARATORS) if is_comment(line) else (separator,):
            names = _header_cells(line, candidate)
            if is_comment(line) and len(names) != width:
                continue
            if header := parse_header(names):
                below = split_cells(preamble[number], separator) if number < len(preamble) else []
                units = {UNITS.get(cell.strip("()[]").lower()) for cell in below} - {None}
                if units and not any(map(is_number, below)):
                    return replace(header, units=header.units | set(map(str, units))), number + 1
                return header, len(preamble) if is_comment(line) else number
    return None, len(preamble)


def find_unknown_header(preamble: list[str], separator: str, width: int) -> str | None:
    """The line in the header's position, if it has too few known names to be parsed as one."""
    for line in reversed(preamble):
        names = _header_cells(line, separator)
        fits = len(names) == width and sum(map(bool, names)) > 2
        if is_comment(line):
            if fits and len(known_roles(names)) >= 2:
                return line
        elif any(names):
            return line if fits else None
    return None
