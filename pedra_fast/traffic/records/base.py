"""The base class of all records, their field types, and their validation errors."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ...errors import needs_extra

with needs_extra("traffic"):
    import shapely

VERSION = 1
MAX_ITEMS, MAX_POINTS, MAX_HORIZON = 500, 1000, 60


class Problem(NamedTuple):
    field: str  # such as program[1].route.exit
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


def normalize_word(value: Any) -> Any:
    """Accepts "Left turn" for left_turn."""
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


def suggestion(name: str, known: Iterable[str]) -> str:
    by_case = {candidate.lower(): candidate for candidate in known}
    if near := get_close_matches(name.lower(), by_case, 1, 0.7):
        return f"did you mean {by_case[near[0]]}?"
    listed = ", ".join([*by_case.values()][:20])
    return f"expected one of {listed}{', ...' * (len(by_case) > 20)}" if listed else "there is none"


class StrictModel(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """Normalizes the keys' spelling, and suggests a known key for an unknown one."""
        fields = cls.__pydantic_fields__
        if not isinstance(given, dict) or given.keys() <= fields.keys():
            return given
        known, plain = [field.alias or name for name, field in fields.items()], {}
        for key, value in given.items():
            if (word := normalize_word(key)) not in known or word in plain:
                cause = (
                    "is given twice" if word in plain else f"is not known; {suggestion(key, known)}"
                )
                raise PydanticCustomError("key", "this key {cause}", {"key": key, "cause": cause})
            plain[word] = value
        return plain


class Record(StrictModel):
    version: Literal[1] = Field(default=1, description="The format's version.")


def _check_normalized(value: Any) -> Any:
    if isinstance(value, int | float) and not 0 <= value <= 1:
        cause = "looks like pixels" if value > 2 else "is outside the image"
        raise ValueError(
            f"{str(value)[:20]} {cause}; give fractions of its width and height, from 0 to 1"
        )
    return value


def _check_polygon(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    polygon = shapely.Polygon(points)
    if polygon.convex_hull.area == 0:
        raise ValueError(
            "the polygon has no area; give at least three corners that are not in line"
        )
    if not polygon.is_valid:
        where = re.findall(r"[\d.e-]*\d[\d.e-]*", shapely.is_valid_reason(polygon))
        location = " at ({:.3f}, {:.3f})".format(*map(float, where[-2:])) if len(where) > 1 else ""
        raise ValueError(
            f"the polygon crosses itself{location}; list its corners in order around it"
        )
    return points


def _check_line(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if shapely.LineString(points).length < 1e-6:
        raise ValueError("the line has no length; give two different points")
    return points


def _check_box(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if min(box[2] - box[0], box[3] - box[1]) < 1e-6:
        raise ValueError("expected [left, top, right, bottom], with a width and a height")
    return box


def _check_interval(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[1] <= ends[0]:
        raise ValueError(f"{ends[1]:g} is not above {ends[0]:g}; give the lower one first")
    return ends


def _check_name(name: str) -> str:
    if not name.isprintable():
        raise ValueError("has a line break or a control character; give a plain name")
    return name


def _check_relative_path(path: str) -> str:
    if "\0" in path or re.match(r"/|[A-Za-z]:[/\\]", path):
        raise ValueError("expected a path from this file's folder, so that it can be moved")
    return path


Word = BeforeValidator(normalize_word)
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_check_name)]
Text = Annotated[str, Field(max_length=2000)]
RelativePath = Annotated[
    str, Field(min_length=1, max_length=4096), AfterValidator(_check_relative_path)
]
Checksum = Annotated[str, Field(pattern="^[0-9a-f]{64}$", description="SHA-256.")]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Interval = Annotated[tuple[Seconds, Seconds], AfterValidator(_check_interval)]
Side = Annotated[int, Field(ge=1, le=10**6)]
Size = Annotated[tuple[Side, Side], Field(description="Width and height, in pixels.")]
Normalized = Annotated[float, Field(ge=0, le=1), BeforeValidator(_check_normalized)]
Point = tuple[Normalized, Normalized]
Line = Annotated[
    list[Point], Field(min_length=2, max_length=MAX_POINTS), AfterValidator(_check_line)
]
Polygon = Annotated[
    list[Point], Field(min_length=3, max_length=MAX_POINTS), AfterValidator(_check_polygon)
]
Box = Annotated[
    tuple[Normalized, Normalized, Normalized, Normalized],
    Field(description="Left, top, right and bottom, as fractions of the image."),
    AfterValidator(_check_box),
]


class File(StrictModel):
    path: RelativePath = Field(description="Relative to the record's file.")
    sha256: Checksum | None = Field(default=None, description="The file's SHA-256.")


def _problem(error: Any) -> Problem:
    steps, context = list(error["loc"]), error.get("ctx", {})
    if steps[:1] == ["intervention"]:
        del steps[1:2]  # the name of its type
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "key":
        steps.append(context["key"][:60])
    elif error["type"] == "missing":
        message = "is missing; add it"
    elif error["type"] in ("model_type", "model_attributes_type"):
        message = "expected an object, in { }"
    elif error["type"] != "value_error":
        # A user may have typed the API key itself into these fields, so their values are never
        # shown.
        is_secret = steps[-1:] in (["key_env"], ["base_url"])
        got = (
            ""
            if is_secret or isinstance(error["input"], dict | list)
            else f", got {error['input']!r:.60}"
        )
        message = message[0].lower() + message[1:].removeprefix("nput should be") + got
        message = re.sub("^i ", "expected ", message)
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return Problem(field.removeprefix("."), message)


def validation_problems(error: ValidationError) -> list[Problem]:
    """One problem for each field: a polygon given in pixels would have one for each number."""
    problems: dict[str, Problem] = {}
    for problem in map(_problem, error.errors(include_url=False)):
        problems.setdefault(re.sub(r"(\[\d+\])+$", "", problem.field), problem)
    return [*problems.values()]


def duplicate_problems(field: str, names: Iterable[str], key: str = "") -> Iterator[Problem]:
    firsts: dict[str, int] = {}
    for index, name in enumerate(names):
        if (first := firsts.setdefault(name, index)) != index:
            yield Problem(f"{field}[{index}]{key}", f"{name} is also {field}[{first}]; keep one")


def unknown_name_problems(
    field: str, what: str, name: str, known: Iterable[str]
) -> Iterator[Problem]:
    if name not in (known := list(known)):
        yield Problem(field, f"there is no {what} {name!r}; {suggestion(name, known)}")
