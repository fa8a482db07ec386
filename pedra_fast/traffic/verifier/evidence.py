"""What the checks of one output gather."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..records.results import Finding, Predicate

if TYPE_CHECKING:
    from .pixels import Pixels

Span = tuple[float, float]


def rounded(value: Any) -> float | None:
    return None if value is None or not np.isfinite(value) else round(float(value), 3)


@dataclass
class Evidence:
    pixels: "Pixels | None" = None
    findings: list[Finding] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def add(
        self,
        predicate: Predicate,
        cause: str,
        actor: str | None,
        span: Span,
        message: str,
        *,
        is_sure: bool = True,
    ) -> None:
        outcome: Literal["fail", "undecided"] = "fail" if is_sure else "undecided"
        start, end = (round(max(float(own), 0), 3) for own in span)
        self.findings.append(
            Finding(
                predicate=predicate,
                outcome=outcome,
                cause=cause,
                actor=actor,
                start=start,
                end=end,
                message=message,
            )
        )

    def causes(self, actor: str) -> set[str]:
        return {own.cause for own in self.findings if own.actor == actor}

    def put_down_to(self, cause: str, actor: str, effects: set[str]) -> None:
        """One act may show in two checks."""
        self.findings = [
            own.model_copy(update={"cause": cause})
            if own.actor == actor and own.cause in effects
            else own
            for own in self.findings
        ]
