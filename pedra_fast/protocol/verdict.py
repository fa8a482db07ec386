from dataclasses import dataclass, field
from typing import Any

from ..data import Notice
from .bootstrap import Series


@dataclass(kw_only=True)
class Verdict:
    """What either protocol finds."""

    ranked_by: str
    sign: int  # 1 if more of that figure is better
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's JSON
    series: dict[str, dict[str, Series]] = field(default_factory=dict)  # for their differences
    overall: dict[str, Any] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
