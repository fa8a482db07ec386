"""The tables of a comparison."""

from collections.abc import Iterator

from ..pipeline.results import STATUSES
from ..protocol.comparison import Comparison
from .grid import Cell, Column, Estimate, Grid
from .grid_cells import (
    FLOOR_NOTE,
    columns_of,
    estimate_of,
    floor_of,
)
from .image_grids import image_to_video_grids
from .text_grids import text_to_video_grids


def _ranking(found: Comparison) -> Grid:
    by_text, rows = found.protocol == "text_to_video", []
    statuses = [*STATUSES]
    statuses += ["unfinished"] * any(model["counts"]["unfinished"] for model in found.models)
    for model in found.models:
        low, high = model["rank_range"] or ("-", "-")
        score = estimate_of(model["metrics"]["realism"] if by_text else model["mean_emd"])
        row: list[Cell] = [
            model["name"],
            model["rank"],
            f"{low}" if low == high else f"{low} to {high}",
        ]
        row += [score] if by_text else [score, floor_of(model["mean_emd"])]
        row += [model["counts"][status] for status in statuses]
        rows.append([*row, model["clips_compared"], model["clips_missing"]])
    note = (
        "Realism is the mean reward, from 0 to 1; a clip that failed, or is unmeasurable, missing "
        "or too short, has 0."
        if by_text
        else "The mean of the next table's EMDs, with a worst-case charge for each failed, missing "
        f"or short clip. {FLOOR_NOTE}"
    )
    scores = [Column(found.ranked_by, digits=3), *[Column("floor", digits=3)] * (not by_text)]
    return Grid(
        name="ranking",
        title="Ranking" + ", on the prompts measured for every model" * found.bootstrap["common"],
        note=f"{note} Brackets hold 95% intervals.",
        columns=[
            *columns_of(["model", "rank", "could be"]),
            *scores,
            *columns_of([*statuses, "used", "missing"]),
        ],
        rows=rows,
    )


def _differences(found: Comparison) -> Iterator[Grid]:
    pairs: dict[tuple[str, str], list[str]] = {}
    for own in found.differences:
        told = f"{own['figure']} {own['value']:+.2g}"
        pairs.setdefault((own["a"], own["b"]), []).extend([told] * own["real"])
    if not pairs:
        return
    of_what = "of the figures" if found.protocol == "text_to_video" else "of the EMDs and figures"
    note = f"First minus second, {of_what}. The risk that any is called real by chance is 5%."
    yield Grid(
        name="real-differences",
        title="Differences that are real",
        note=note,
        columns=columns_of(["first", "second", "differ in"]),
        rows=[[*pair, ", ".join(told) or "nothing for sure"] for pair, told in pairs.items()],
        labels=3,
    )
    yield Grid(
        name="differences",
        title="All differences",
        note=f"{note} * is real; p is adjusted by Holm's rule, but the intervals are not.",
        columns=[
            *columns_of(["first", "second", "figure"]),
            *(Column(n, "", 3) for n in ("by", "p")),
        ],
        rows=[
            [
                d["a"],
                d["b"],
                d["figure"],
                estimate_of(d),
                None if d["p"] is None else Estimate(d["p"]),
            ]
            for d in found.differences
        ],
        labels=3,
        is_detail=True,
    )


def _by_height(found: Comparison) -> Iterator[Grid]:
    failures = "disappearance", "appearance", "merge"
    groups = [(own["name"], own) for own in found.models] + [("(real)", found.reference)]
    rows: list[list[Cell]] = [
        [
            name,
            f"{band['from']} to {band['to']}" if band["to"] else f"{band['from']} or more",
            band["tracks"],
            *(estimate_of(band[failure]) for failure in failures),
        ]
        for name, own in groups
        for band in own.get("by_height", ())
    ]
    if rows:
        yield Grid(
            name="failures-by-height",
            title="Failures by height in the picture",
            note="The share of tracks, by their mean height.",
            columns=[
                Column("model"),
                Column("height", "pixels"),
                *columns_of(["tracks", *failures]),
            ],
            rows=rows,
            labels=2,
            is_detail=True,
        )


def grids_of(found: Comparison) -> list[Grid]:
    own = text_to_video_grids if found.protocol == "text_to_video" else image_to_video_grids
    return [_ranking(found), *own(found), *_by_height(found), *_differences(found)]
