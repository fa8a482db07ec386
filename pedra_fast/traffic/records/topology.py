"""A site's roads, in shares of the picture's width and height."""

from typing import Annotated, Literal

from pydantic import Field

from .base import MOST_PARTS, Line, Name, Part, Polygon, Record, Size, Text, Word

Maneuver = Literal["straight", "left_turn", "right_turn", "left_shift", "right_shift", "u_turn"]


class Region(Part):
    id: Name
    polygon: Polygon


class StopLine(Part):
    id: Name
    line: Line


class Connection(Part):
    """A legal way from an approach lane to an exit lane."""

    lane: Name
    exit: Name
    maneuver: Annotated[Maneuver, Word]
    path: Line = Field(description="Its centre line, in the direction of travel.")
    corridor: Polygon | None = Field(
        default=None, description="Beside the two lanes. The default is as wide as they are."
    )


Regions = Annotated[list[Region], Field(max_length=MOST_PARTS)]


class Topology(Record):
    record: Literal["topology"] = "topology"
    site: Name
    revision: Name = Field(default="1", description="Raise it when the drawing changes.")
    size: Size
    credit: Text = ""
    lanes: Regions = Field(min_length=1)
    connections: list[Connection] = Field(min_length=1, max_length=MOST_PARTS)
    conflict_zones: Regions = []
    stop_lines: list[StopLine] = Field(default=[], max_length=MOST_PARTS)
    crosswalks: Regions = []
    entry_regions: Regions = Field(
        default=[], description="Where new actors may enter. With none, the picture's edges."
    )
    occluders: Regions = Field(default=[], description="Trees and the like, which hide actors.")
