"""A site's lanes, connections and conflict zones, in normalized image coordinates."""

from typing import Annotated, Literal

from pydantic import Field

from .base import MAX_ITEMS, Line, Name, Polygon, Record, Size, StrictModel, Text, Word

Maneuver = Literal["straight", "left_turn", "right_turn", "left_shift", "right_shift", "u_turn"]


class Region(StrictModel):
    id: Name
    polygon: Polygon


class StopLine(StrictModel):
    id: Name
    line: Line


class Connection(StrictModel):
    """A legal way from an approach lane to an exit lane."""

    lane: Name
    exit: Name
    maneuver: Annotated[Maneuver, Word]
    path: Line = Field(description="Its centre line, in the direction of travel.")
    corridor: Polygon | None = Field(
        default=None, description="Beside the two lanes. The default is as wide as they are."
    )


Regions = Annotated[list[Region], Field(max_length=MAX_ITEMS)]


class Topology(Record):
    record: Literal["topology"] = "topology"
    site: Name
    revision: Name = Field(default="1", description="Raise it when the drawing changes.")
    size: Size
    credit: Text = ""
    lanes: Regions = Field(min_length=1)
    connections: list[Connection] = Field(min_length=1, max_length=MAX_ITEMS)
    conflict_zones: Regions = []
    stop_lines: list[StopLine] = Field(default=[], max_length=MAX_ITEMS)
    crosswalks: Regions = []
    entry_regions: Regions = Field(
        default=[], description="Where new actors may enter. With none, the image's edges."
    )
    occluders: Regions = Field(default=[], description="Trees and the like, which hide actors.")
