"""What a generator is asked to do with one observed scene."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from .base import (
    LONGEST_HORIZON,
    MOST_PARTS,
    Box,
    File,
    Interval,
    Name,
    Part,
    Polygon,
    Record,
    RelativePath,
    Seconds,
    Size,
    Text,
    Word,
    as_word,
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
MOVING_MODES: tuple[Mode, ...] = ("keep_moving", "slowing_or_stop")  # those of one under way

_Speed = Annotated[float, Field(ge=-2, le=2)]
_Names = Annotated[list[Name], Field(max_length=MOST_PARTS)]


class Route(Part):
    lane: Name
    exit: Name

    def __str__(self) -> str:
        return f"{self.lane} -> {self.exit}"


class Step(Part):
    time: Seconds
    box: Box


_Track = Annotated[list[Step], Field(max_length=10_000)]


class Actor(Part):
    """A road user in the observed frame."""

    id: Name
    kind: ActorClass = Field(alias="class")
    box: Box
    description: Text = Field(default="", description="Such as 'white SUV', for prompts.")
    state: Annotated[Literal["stationary", "moving", "free"], Word] = Field(
        default="free", description="What it must go on doing if it has no program."
    )
    velocity: tuple[_Speed, _Speed] | None = Field(
        default=None, description="In shares of the picture a second."
    )
    route: Route | None = Field(
        default=None, description="The default is each that fits its motion."
    )
    track: _Track = Field(default=[], description="Where it really went. No model sees it.")


class Order(Part):
    """This actor enters the zone before, or after, another."""

    zone: Name
    passes: Annotated[Literal["before", "after"], Word]
    actor: Name


class ActorProgram(Part):
    """Equation 2 of the paper."""

    actor: Name
    maneuver: Annotated[Maneuver, Word]
    route: Route
    mode: Annotated[Mode, Word]
    order: list[Order] = Field(default=[], max_length=MOST_PARTS)
    window: Interval = Field(description="In seconds from the observed frame.")
    uncertainty: Text = Field(default="", description="For audit. It changes no verdict.")
    reach_exit: bool = Field(
        default=False, description="Whether it must be in its exit by the window's end."
    )


class Removal(Part):
    type: Literal["removal"] = "removal"
    actor: Name
    track: _Track = Field(default=[], description="Where it really went.")
    region: Polygon | None = Field(
        default=None, description="To stay empty. The default is its box."
    )
    persistence: float | None = Field(
        default=None, gt=0, description="The seconds for which it stays away. The default is all."
    )
    anchor: RelativePath | None = Field(default=None, description="An audited edited picture.")


class Insertion(Part):
    type: Literal["insertion"] = "insertion"
    actor: Name
    kind: ActorClass = Field(alias="class")
    description: Text = ""
    entry_lane: Name
    box: Box
    heading: float = Field(
        ge=-360, le=360, description="Degrees in the picture: 0 is right, and 90 is up."
    )
    scale_range: Interval = Field(default=(0.7, 1.4), description="Its size over that of `box`.")
    anchor: RelativePath | None = Field(default=None, description="An audited edited picture.")


def _with_plain_type(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    pairs = (
        ("type", as_word(own)) if as_word(k) == "type" else (k, own) for k, own in given.items()
    )
    return dict(pairs)


Intervention = Annotated[
    Removal | Insertion, Field(discriminator="type"), BeforeValidator(_with_plain_type)
]


class Source(Part):
    clip: RelativePath
    frames: tuple[int, int] = Field(description="The first of the history, and the observed one.")


class TopologyFile(Part):
    path: RelativePath
    revision: Name


class Image(File):
    size: Size


class Scenario(Record):
    record: Literal["scenario"] = "scenario"
    id: Name
    site: Name
    illumination: Annotated[Literal["day", "night"], Word] | None = None
    source: Source | None = None
    topology: TopologyFile
    image: Image
    horizon: float = Field(default=8, ge=1, le=LONGEST_HORIZON, description="Seconds to generate.")
    actors: list[Actor] = Field(max_length=MOST_PARTS)
    intervention: Intervention | None = Field(
        default=None, description="None in a factual scenario."
    )
    program: list[ActorProgram] = Field(default=[], max_length=MOST_PARTS)
    interacting: _Names = Field(default=[], description="Beside those that are worked out.")
    preserve: _Names = Field(default=[], description="Beside those that are worked out.")
    constraints: list[Text] = Field(
        default=[], max_length=100, description="Added to the full prompt."
    )
    factual: Name | None = Field(
        default=None, description="The id of its partner without the intervention."
    )
