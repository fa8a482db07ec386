"""Gathers what the page shows, and writes it."""

from pathlib import Path

from ...protocol.comparison import Comparison
from ...protocol.reference import load_reference
from ..grids import grids_of
from ..page.document import write_page
from ..page.drawing import plot_style
from . import plots, standing
from .birds_eye import MOST_SECONDS
from .examples import examples_of
from .footage import footage_of


def write_report(out: Path, found: Comparison, reference: str | None) -> None:
    """`reference` is what `compare` was given."""
    real, models = found._real, found.models
    crowds = load_reference(Path(reference) if reference and not real else None)
    with plot_style():
        examples = {own["name"]: examples_of(found._clips[own["name"]], crowds) for own in models}
        of_real = examples_of(real, crowds) if real else None
        pictures = {
            "distributions": plots.distributions(models),
            "speed_density": plots.speed_density(models, found.reference["speed_density"]),
            "by_height": plots.failures_by_height([*models, *[found.reference] * bool(real)]),
        }
    worst = [clip for own in examples.values() for clip in own.least_real + own.most_losses]
    groups = [*found._clips.values(), *filter(None, [real])]
    write_page(
        out,
        __package__,
        "comparison",
        found=found,
        by_text=not real,
        score_of=standing.score_of,
        scale=standing.scale_of(found),
        rivals=standing.rivals_of_first(found),
        findings=standing.findings_of(found),
        examples=examples,
        real_examples=of_real,
        footage=footage_of([clip.wanted for clip in worst]),
        most_seconds=MOST_SECONDS,
        few_tracks=plots.FEW_TRACKS,
        grids=grids_of(found),
        runs=[*dict.fromkeys(own.run for own in groups)],
        **pictures,
    )
