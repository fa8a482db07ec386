"""What a generator is asked to do with one observed scene."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from .base import (
    MAX_HORIZON,
    MAX_ITEMS,
    Box,
    File,
    Interval,
    Name,
    Polygon,
    Record,
    RelativePath,
    Seconds,
    Size,
    StrictModel,
    Text,
    Word,
    normalize_word,
)
from .topology import Maneuver

_Class = Literal["HDV", "AV", "PED", "BC", "SCO", "MC"]
ActorClass = Annotated[
    _Class, BeforeValidator(lambda name: name.strip().upper() if isinstance(name, str) else name)
]
Mode = Literal["stationary", "keep_moving", "slowing_or_stop", "start_moving"]
CLASSES: tuple[str, ...] = get_args(_Class)
VEHICLES, PEDESTRIAN = ("HDV", "AV"), "PED"
MOTORISED = (*VEHICLES, "MC")
MOVING_MODES: tuple[Mode, ...] = (
    "keep_moving",
    "slowing_or_stop",
)  # of an actor that is already moving

_Speed = Annotated[float, Field(ge=-2, le=2)]
_Names = Annotated[list[Name], Field(max_length=MAX_ITEMS)]


class Route(StrictModel):
    lane: Name
    exit: Name

    def __str__(self) -> str:
        return f"{self.lane} -> {self.exit}"


class Step(StrictModel):
    time: Seconds = Field(description="In seconds from the observed frame.")
    box: Box


_Track = Annotated[list[Step], Field(max_length=10_000)]


class Actor(StrictModel):
    """A road user in the observed frame."""

    id: Name = Field(description="Unique in the scenario.")
    kind: ActorClass = Field(alias="class", description="Its class.")
    box: Box
    description: Text = Field(default="", description="Such as 'white SUV', for prompts.")
    state: Annotated[Literal["stationary", "moving", "free"], Word] = Field(
        default="free", description="What it must go on doing if it has no program."
    )
    velocity: tuple[_Speed, _Speed] | None = Field(
        default=None, description="In normalized coordinates per second."
    )
    route: Route | None = Field(
        default=None, description="The default is every route that fits its position and heading."
    )
    track: _Track = Field(default=[], description="Its boxes in the real clip. No model sees them.")


class Order(StrictModel):
    """This actor enters the zone before, or after, another."""

    zone: Name
    passes: Annotated[Literal["before", "after"], Word]
    actor: Name


class ActorProgram(StrictModel):
    """Equation 2 of the paper."""

    actor: Name
    maneuver: Annotated[Maneuver, Word]
    route: Route
    mode: Annotated[Mode, Word]
    order: list[Order] = Field(default=[], max_length=MAX_ITEMS)
    window: Interval = Field(description="In seconds from the observed frame.")
    uncertainty: Text = Field(default="", description="For audit. It changes no verdict.")
    reach_exit: bool = Field(
        default=False, description="Whether it must be in its exit by the window's end."
    )


class Removal(StrictModel):
    type: Literal["removal"] = Field(default="removal", description="The kind of intervention.")
    actor: Name = Field(description="The id of the removed actor.")
    track: _Track = Field(default=[], description="Its boxes in the real clip.")
    region: Polygon | None = Field(
        default=None, description="The area that must stay empty. The default is its box."
    )
    persistence: float | None = Field(
        default=None, gt=0, description="The seconds for which it stays away. The default is all."
    )
    anchor: RelativePath | None = Field(default=None, description="An audited edited image.")


class Insertion(StrictModel):
    type: Literal["insertion"] = Field(default="insertion", description="The kind of intervention.")
    actor: Name = Field(description="A new id.")
    kind: ActorClass = Field(alias="class", description="Its class.")
    description: Text = Field(default="", description="Such as 'dark blue sedan', for prompts.")
    entry_lane: Name = Field(description="The id of the lane that it stands in.")
    box: Box
    heading: float = Field(
        ge=-360, le=360, description="Degrees in the image: 0 is right, and 90 is up."
    )
    scale_range: Interval = Field(
        default=(0.7, 1.4), description="The allowed range of its size over that of `box`."
    )
    anchor: RelativePath | None = Field(default=None, description="An audited edited image.")


def _with_plain_type(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    pairs = (
        ("type", normalize_word(value)) if normalize_word(k) == "type" else (k, value)
        for k, value in given.items()
    )
    return dict(pairs)


Intervention = Annotated[
    Removal | Insertion, Field(discriminator="type"), BeforeValidator(_with_plain_type)
]


class Source(StrictModel):
    clip: RelativePath = Field(description="The real clip.")
    frames: tuple[int, int] = Field(
        description="The first frame of the history, and the observed frame."
    )


class TopologyFile(StrictModel):
    path: RelativePath = Field(description="Relative to the scenario's file.")
    revision: Name = Field(description="It must match the topology's.")


class Image(File):
    size: Size


class Scenario(Record):
    record: Literal["scenario"] = "scenario"
    id: Name = Field(description="The scenario's name in results.")
    site: Name = Field(description="It must match the topology's.")
    illumination: Annotated[Literal["day", "night"], Word] | None = Field(
        default=None, description="Only recorded."
    )
    source: Source | None = Field(default=None, description="Where the observed frame comes from.")
    topology: TopologyFile = Field(description="The site's topology.")
    image: Image = Field(description="The observed frame.")
    horizon: float = Field(default=8, ge=1, le=MAX_HORIZON, description="Seconds to generate.")
    actors: list[Actor] = Field(
        max_length=MAX_ITEMS, description="The road users in the observed frame."
    )
    intervention: Intervention | None = Field(
        default=None, description="None in a factual scenario."
    )
    program: list[ActorProgram] = Field(
        default=[], max_length=MAX_ITEMS, description="One entry per controlled actor."
    )
    interacting: _Names = Field(
        default=[],
        description="Actors that interact, in addition to those that have a program, or can reach "
        "a conflict zone of the target within the horizon: at their speed, but at least 2 sizes/s "
        "(1.2 on foot).",
    )
    preserve: _Names = Field(
        default=[], description="Actors to preserve, even if they would interact."
    )
    constraints: list[Text] = Field(
        default=[],
        max_length=100,
        description="Sentences for the `full` prompt. They are not verified.",
    )
    factual: Name | None = Field(
        default=None, description="The id of its partner without the intervention."
    )
