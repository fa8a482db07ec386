"""Behaviour samples, and a reasoner's answers to them."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from .base import Box, Name, Record, Word
from .results import Id
from .scenario import ActorClass, Mode

Trend = Literal["straight_trend", "left_turn", "right_turn"]
Shift = Literal["left_shift", "right_shift"]
Behavior = Literal[Mode, Trend, Shift]
BEHAVIORS: tuple[Behavior, ...] = get_args(Behavior)
FAMILIES = {
    label: family
    for family, labels in (("longitudinal", Mode), ("route-scale", Trend), ("lateral", Shift))
    for label in get_args(labels)
}
RATE, HISTORY, FUTURE = 6, 16, 9

Labels = list[Annotated[Behavior, Word]]


class Sample(Record):
    record: Literal["sample"] = "sample"
    id: Id
    clip: Id
    track: Name
    kind: ActorClass = Field(alias="class")
    frames: list[int] = Field(min_length=HISTORY + FUTURE, max_length=HISTORY + FUTURE)
    history: list[Box] = Field(min_length=HISTORY, max_length=HISTORY)
    future: list[Box] = Field(min_length=FUTURE, max_length=FUTURE)
    labels: Labels = Field(min_length=1)
    is_ambiguous: bool = Field(default=False, description="Its longitudinal label is not scored.")


class Answer(Record):
    record: Literal["answer"] = "answer"
    id: Id
    model: Name
    sample: Id
    clip: Id
    labels: Labels = Field(min_length=1)
    is_ambiguous: bool = False
    predicted: Labels | None = Field(description="Null if no answer could be parsed.")
