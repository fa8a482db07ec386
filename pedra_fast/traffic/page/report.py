"""Gathers what the page shows, and writes it."""

from pathlib import Path
from typing import Any

from ...report.page.document import write_page
from ..records.results import PREDICATES
from ..summary.grids import grids_of, verdict_note
from ..summary.slots import Results
from .overlays import WIDTH, cards_of

_MOST_LISTED = 50


def write_report(out: Path, results: Results, summary: dict[str, Any]) -> None:
    cards, stages = cards_of(results)
    slots = results.slots.values()
    edits = (own for own in slots if own.execution.stage == "editor" and own.score)
    write_page(
        out,
        __package__,
        "traffic",
        summary=summary,
        whose=verdict_note(summary),
        grids=grids_of(summary),
        cards=cards,
        stages=stages,
        width=WIDTH,
        predicates=PREDICATES,
        failed=[own.execution for own in slots if own.decided_by == "failed"],
        edits=[own for own in edits if own.score.findings],
        most_listed=_MOST_LISTED,
    )
