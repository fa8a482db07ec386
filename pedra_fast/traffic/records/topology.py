"""A site's lanes, connections and conflict zones, in normalized image coordinates."""

from typing import Annotated, Literal

from pydantic import Field

from .base import MAX_ITEMS, Line, Name, Polygon, Record, Size, StrictModel, Text, Word

Maneuver = Literal["straight", "left_turn", "right_turn", "left_shift", "right_shift", "u_turn"]


class Region(StrictModel):
    id: Name = Field(description="Its name.")
    polygon: Polygon = Field(description="Its corners, in order.")


class StopLine(StrictModel):
    id: Name = Field(description="Its name.")
    line: Line = Field(description="Its points.")


class Connection(StrictModel):
    """A legal way from an approach lane to an exit lane."""

    lane: Name = Field(description="The id of the approach lane.")
    exit: Name = Field(description="The id of the exit lane.")
    maneuver: Annotated[Maneuver, Word] = Field(description="What an actor on this route does.")
    path: Line = Field(description="Its centre line, in the direction of travel.")
    corridor: Polygon | None = Field(
        default=None,
        description="With both lanes, the route's corridor. The default is a band of their width.",
    )


Regions = Annotated[list[Region], Field(max_length=MAX_ITEMS)]


class Topology(Record):
    record: Literal["topology"] = "topology"
    site: Name = Field(description="The site's name.")
    revision: Name = Field(
        default="1", description="Scenarios cite it. Raise it when the drawing changes."
    )
    size: Size
    credit: Text = Field(default="", description="The image's credit.")
    lanes: Regions = Field(min_length=1, description="Approaches and exits, not the junction.")
    connections: list[Connection] = Field(
        min_length=1, max_length=MAX_ITEMS, description="The legal routes."
    )
    conflict_zones: Regions = Field(
        default=[], description="Where routes cross. Entry times give the passing order."
    )
    stop_lines: list[StopLine] = Field(
        default=[], max_length=MAX_ITEMS, description="Where bystanders may stop."
    )
    crosswalks: Regions = Field(default=[], description="Where bystanders may stop.")
    entry_regions: Regions = Field(
        default=[], description="Where new actors may appear. The default is the image border."
    )
    occluders: Regions = Field(
        default=[], description="Where actors may appear and disappear, such as trees."
    )
