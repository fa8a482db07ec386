"""What the user says about the inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..data.columns import checked_fps, checked_size
from ..errors import InputError, UsageError

FORMATS = ("mot", "obsmat", "sgan", "petrack", "csv")
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def checked_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if str(value).lower() not in choices:
        raise UsageError(f"{name}: expected one of {', '.join(choices)}, got {value!r}")
    return str(value).lower()


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    fps: float | None = None
    size: tuple[int, int] | None = None
    box_size: tuple[int, int] | None = None
    format: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        checks: dict[str, Callable[[Any], object]] = {
            "fps": checked_fps,
            "size": lambda size: checked_size("size", size),
            "box_size": lambda size: checked_size("box_size", size),
            "format": lambda name: checked_choice("format", name, FORMATS),
            "unit": lambda name: checked_choice("unit", name, tuple(METRES_PER_UNIT)),
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None:
                try:
                    object.__setattr__(self, name, check(value))
                except InputError as error:
                    raise UsageError(str(error)) from None


def no_frame_rate(subject: str = "the file") -> InputError:
    return InputError(
        f"{subject} does not give its frame rate; pass --fps with the frame numbers per second",
        code="missing_fps",
    )
