"""Blind names for outputs, and the file that a rating page saves."""

from typing import Literal

from pydantic import Field

from .base import Checksum, Name, Record
from .results import PREDICATES, Id

QUESTIONS: dict[str, tuple[str, ...]] = {
    "generator": PREDICATES,
    "editor": ("completion", "geometry", "preservation"),
}


class Alias(Record):
    """It stays in the folder of results, which raters do not get."""

    record: Literal["alias"] = "alias"
    id: Name
    output: Id
    sha256: Checksum


class Ratings(Record):
    record: Literal["ratings"] = "ratings"
    rater: Name
    is_adjudication: bool = False
    ratings: dict[Name, dict[Name, Literal["pass", "fail"]]] = Field(
        description="By blind name, the answer to each question."
    )
