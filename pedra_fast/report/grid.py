"""A table of a comparison, before it is put into any format."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Estimate(NamedTuple):
    """A figure with its 95% interval, or with `is_range`, a range that the table's note names."""

    value: float
    low: float | None = None
    high: float | None = None
    is_range: bool = False
    is_marked: bool = False  # the table's note says what that means

    def value_text(self, digits: int) -> str:
        return f"{self.value:z.{digits}f}{'*' * self.is_marked}"

    def interval_text(self, digits: int) -> str:
        if self.low is None or self.high is None:
            return ""
        ends = f"{self.low:z.{digits}f}, {self.high:z.{digits}f}"
        return f"({ends})" if self.is_range else f"[{ends}]"


# A text may be a user's. None is a figure that cannot be computed.
Cell: TypeAlias = str | int | Estimate | None


class Column(NamedTuple):
    name: str
    unit: str = ""
    digits: int = 2


@dataclass(frozen=True, kw_only=True)
class Grid:
    name: str  # fit for a file's name, and unique in its comparison
    title: str
    note: str
    columns: list[Column]
    rows: list[list[Cell]]
    labels: int = 1  # how many of the first columns say what a row is
    is_detail: bool = False  # the terminal leaves it out
