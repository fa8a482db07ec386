"""The tables of text to video."""

from collections.abc import Iterator, Sequence

from ..pipeline.results import STATUSES
from ..protocol.categories import AXES
from ..protocol.comparison import Comparison
from .grid import Cell, Column, Estimate, Grid
from .grid_cells import UNITS, Json, columns_of, figure_cells, range_cells, with_values

# The columns of the paper's tables.
_OF_MODELS = (
    "velocity",
    "acceleration",
    "collision",
    "population",
    "flow",
    "nearest_neighbor",
    "disappearance",
    "mot_confidence",
)
_OF_PROMPTS = ("velocity", "collision", "population", "flow", "nearest_neighbor")
_MATCHED = (
    "Real rows give the mean of the data sets (and the lowest to the highest), in windows of the "
    "clips' length and with their mix of populations."
)


def _beside_real(found: Comparison, names: Sequence[str]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for own in found.models:
        rows.append([own["name"], "generated", *figure_cells(own, names)])
        rows.append([own["name"], "real, matched", *range_cells(own["real"], names)])
    published = (found.reference["published"].get(name) for name in names)
    return [
        *rows,
        ["", "real, all densities", *range_cells(found.reference["ranges"]["all"], names)],
        ["", "real, as published", *(None if v is None else Estimate(v) for v in published)],
    ]


def _by_prompt(group: Json, *first: str) -> Iterator[list[Cell]]:
    for axis in AXES:
        for level, own in group[f"by_{axis}"].items():
            counts = [own["counts"][status] for status in STATUSES]
            yield [
                *first,
                level,
                "generated",
                *figure_cells(own, ("realism", *_OF_PROMPTS)),
                *counts,
            ]
            yield [*first, level, "real", None, *range_cells(own["real"], _OF_PROMPTS), "", "", ""]


def text_to_video_grids(found: Comparison) -> Iterator[Grid]:
    others = [name for name in UNITS if name not in _OF_MODELS]
    published = "The published row is the paper's, from other data, code and lengths."
    for name, title, names in (
        ("metrics", "Each model beside real crowds", _OF_MODELS),
        ("more-metrics", "The other metrics", with_values(found.models, others)),
    ):
        is_first = name == "metrics"
        yield Grid(
            name=name,
            title=title,
            note=f"{_MATCHED} {published * is_first}".strip(),
            columns=columns_of(["model", "clips", *names]),
            rows=_beside_real(found, names)[: None if is_first else -1],
            labels=2,
            is_detail=not is_first,
        )
    assert found.average is not None
    if not (rows := [*_by_prompt(found.average)]):
        return
    rises = [f"{own['name']}: {own['population_rises'] or 'not known'}" for own in found.models]
    columns = columns_of(["prompt", "clips", "realism", *_OF_PROMPTS, *STATUSES])
    yield Grid(
        name="prompts",
        title="By kind of prompt, averaged over the models",
        note=f"Does population rise with the prompt's density? {'; '.join(rises)}.",
        columns=columns,
        rows=rows,
        labels=2,
    )
    yield Grid(
        name="prompts-by-model",
        title="By kind of prompt, for each model",
        note=_MATCHED,
        columns=[Column("model"), *columns],
        rows=[row for own in found.models for row in _by_prompt(own, own["name"])],
        labels=3,
        is_detail=True,
    )
