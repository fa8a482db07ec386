"""The options that say how to read an input: frame rate, size, format and unit."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..data.columns import checked_fps, checked_size
from ..errors import InputError, UsageError
from .tables.header import parse_header

FORMATS = ("mot", "obsmat", "sgan", "petrack", "csv", "sdd", "edinburgh", "mot-world")
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
DEGREES = "deg"

_UNIT = re.compile(r"(\d{1,6}(?:\.\d{0,20})?|\.\d{1,20})? ?(m|cm|mm)")


def checked_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if str(value).lower() not in choices:
        raise UsageError(f"{name}: expected one of {', '.join(choices)}, got {value!r}")
    return str(value).lower()


def metres_per_unit(unit: str) -> float:
    """The length of a unit such as "cm", or "24.7mm" for a pixel."""
    if not (match := _UNIT.fullmatch(unit)) or not float(match[1] or 1):
        raise UsageError(
            f"unit: expected m, cm, mm, deg, or a pixel's length such as 24.7mm, got {unit!r}"
        )
    return float(match[1] or 1) * METRES_PER_UNIT[match[2]]


def _checked_unit(unit: object) -> str:
    if (name := str(unit).lower()) != DEGREES:
        metres_per_unit(name)
    return name


def _checked_format(format: object) -> str:
    """A format's name, or the names of the columns."""
    name = str(format).lower()
    if name not in FORMATS and not parse_header(name.split(",")):
        raise UsageError(
            f"format: expected one of {', '.join(FORMATS)}, or the columns' names, such as "
            f"frame,id,x,y; got {format!r}"
        )
    return name


def _checked_stride(stride: Any) -> float:
    if isinstance(stride, bool) or not isinstance(stride, Real) or not 1 <= float(stride) <= 1000:
        raise UsageError(f"stride: expected a number from 1 to 1000, got {stride!r}")
    return float(stride)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    fps: float | None = None
    size: tuple[int, int] | None = None
    box_size: tuple[int, int] | None = None
    format: str | None = None
    unit: str | None = None
    person_class: str | None = None  # comma-separated classes that count as people
    stride: float | None = None  # video frames per frame number of its tracks

    def __post_init__(self) -> None:
        checks: dict[str, Callable[[Any], object]] = {
            "fps": checked_fps,
            "size": lambda size: checked_size("size", size),
            "box_size": lambda size: checked_size("box_size", size),
            "format": _checked_format,
            "unit": _checked_unit,
            "person_class": lambda names: str(names).lower(),
            "stride": _checked_stride,
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None:
                try:
                    object.__setattr__(self, name, check(value))
                except InputError as error:
                    raise UsageError(str(error)) from None

    def pixel_length(self) -> float | None:
        """The length of a pixel in metres, for a file of positions in pixels."""
        if self.unit in (*METRES_PER_UNIT, DEGREES):
            raise InputError(
                f"is in pixels, but --unit says {self.unit}; leave it out, or give a pixel's "
                "length, such as 24.7mm",
                code="bad_unit",
            )
        return metres_per_unit(self.unit) if self.unit else None


def missing_fps_error(subject: str = "the file") -> InputError:
    return InputError(
        f"{subject} does not give its frame rate; pass --fps with the frame numbers per second",
        code="missing_fps",
    )
