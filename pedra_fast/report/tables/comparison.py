"""Lays out a `Comparison` as tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ...metrics import METRICS
from ...pipeline.results import STATUSES
from ...protocol.comparison import Comparison
from ...protocol.comparison.image_to_video import MIN_DETECTIONS, MIN_TRAJECTORIES, RANKED_METRICS
from ...protocol.suites.prompts import AXES
from .result_table import Cell, Column, Estimate, ResultTable, estimate_of, terminal_lines

Json: TypeAlias = Mapping[str, Any]

_PATH_METRICS = ("path_error", "path_diversity")
_UNITS = {metric.name: metric.unit for metric in METRICS} | dict.fromkeys(_PATH_METRICS, "m")
# The columns of the paper's two text-to-video tables. All other metrics go in "more-metrics".
_MODEL_COLUMNS = (
    "velocity",
    "acceleration",
    "collision",
    "population",
    "flow",
    "nearest_neighbor",
    "disappearance",
    "mot_confidence",
)
_PROMPT_COLUMNS = ("velocity", "collision", "population", "flow", "nearest_neighbor")
_MAX_DIGITS = 9
_FLOOR_NOTE = (
    "Lower is better. The floor is what real clips give against real clips at that sample size "
    "(up to its 95th percentile); * is above it."
)
_RANGE_NOTE = (
    "Real rows give the mean of the data sets (and the lowest to the highest), in windows of the "
    "clips' length and with their mix of populations."
)


def comparison_tables(comparison: Comparison) -> list[ResultTable]:
    tables = [_ranking(comparison)]
    if comparison.protocol == "text_to_video":
        tables += [*_beside_reference(comparison), *_by_category(comparison)]
    else:
        tables += [*_emds(comparison), *_scene_means(comparison), _sample_sizes(comparison)]
    return [*tables, *_user_metrics(comparison), *_by_height(comparison), *_differences(comparison)]


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """What `pedra compare` prints."""
    for table in comparison_tables(comparison):
        if not table.is_detail:
            yield from terminal_lines(table)
            yield ""
    yield "`pedra report`, --tables and --json have more."


def _columns(names: Sequence[str]) -> list[Column]:
    return [Column(name, _UNITS.get(name, "")) for name in names]


def _mean_cells(group: Json, names: Sequence[str]) -> list[Cell]:
    return [estimate_of(group["metrics"].get(name)) for name in names]


def _range_cells(ranges: Json, names: Sequence[str]) -> list[Cell]:
    return [
        Estimate(real["mean"], real["low"], real["high"], is_range=True) if real else None
        for real in map(ranges.get, names)
    ]


def _floor_cell(emd: Json) -> Estimate | None:
    if emd["floor"] is None:
        return None
    return Estimate(emd["floor"], 0, emd["floor_high"], is_range=True)


def _with_values(groups: Sequence[Json], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(_mean_cells(group, [name])[0] for group in groups)]


def _models_and_real(comparison: Comparison) -> list[tuple[str, Json]]:
    return [*((m["name"], m) for m in comparison.models), ("(real)", comparison.reference)]


def _ranking(comparison: Comparison) -> ResultTable:
    by_realism, rows = comparison.protocol == "text_to_video", []
    statuses = [*STATUSES]
    statuses += ["unfinished"] * any(model["counts"]["unfinished"] for model in comparison.models)
    for model in comparison.models:
        low, high = model["rank_range"] or ("-", "-")
        rank_range = f"{low}" if low == high else f"{low} to {high}"
        row: list[Cell] = [model["name"], model["rank"], rank_range]
        if by_realism:
            row += [estimate_of(model["metrics"]["realism"])]
        else:
            row += [estimate_of(model["mean_emd"]), _floor_cell(model["mean_emd"])]
        row += [model["counts"][status] for status in statuses]
        rows.append([*row, model["clips_compared"], model["clips_missing"]])
    note = (
        "Realism is the mean reward, from 0 to 1; a clip that failed, or is unmeasurable, missing "
        "or too short, has 0."
        if by_realism
        else "The mean of the next table's EMDs, with a worst-case charge for each failed, missing "
        f"or short clip. {_FLOOR_NOTE}"
    )
    scores = [comparison.ranked_by] if by_realism else [comparison.ranked_by, "floor"]
    is_common = comparison.bootstrap["common"]
    return ResultTable(
        name="ranking",
        title="Ranking" + ", on the prompts measured for every model" * is_common,
        note=f"{note} Brackets hold 95% confidence intervals.",
        columns=[
            *_columns(["model", "rank", "could be"]),
            *(Column(name, digits=3) for name in scores),
            *_columns([*statuses, "used", "missing"]),
        ],
        rows=rows,
    )


def _beside_reference(comparison: Comparison) -> Iterator[ResultTable]:
    def rows(names: Sequence[str]) -> Iterator[list[Cell]]:
        for model in comparison.models:
            yield [model["name"], "generated", *_mean_cells(model, names)]
            yield [model["name"], "real, matched", *_range_cells(model["real"], names)]
        overall = comparison.reference["ranges"]["all"]
        yield ["", "real, all densities", *_range_cells(overall, names)]

    published = map(comparison.reference["published"].get, _MODEL_COLUMNS)
    yield ResultTable(
        name="metrics",
        title="Each model beside real crowds",
        note=f"{_RANGE_NOTE} The published row is the paper's, from other data, code and lengths.",
        columns=_columns(["model", "clips", *_MODEL_COLUMNS]),
        rows=[
            *rows(_MODEL_COLUMNS),
            ["", "real, as published", *(None if v is None else Estimate(v) for v in published)],
        ],
        labels=2,
    )
    others = _with_values(comparison.models, [n for n in _UNITS if n not in _MODEL_COLUMNS])
    yield ResultTable(
        name="more-metrics",
        title="The other metrics",
        note=_RANGE_NOTE,
        columns=_columns(["model", "clips", *others]),
        rows=[*rows(others)],
        labels=2,
        is_detail=True,
    )


def _category_rows(group: Json, *labels: str) -> Iterator[list[Cell]]:
    for axis in AXES:
        for level, category in group[f"by_{axis}"].items():
            means = _mean_cells(category, ("realism", *_PROMPT_COLUMNS))
            ranges = _range_cells(category["real"], _PROMPT_COLUMNS)
            yield [*labels, level, "generated", *means, *map(category["counts"].get, STATUSES)]
            yield [*labels, level, "real", None, *ranges, *[""] * len(STATUSES)]


def _by_category(comparison: Comparison) -> Iterator[ResultTable]:
    assert comparison.average is not None
    if not (rows := [*_category_rows(comparison.average)]):
        return
    rises = [f"{m['name']}: {m['population_rises'] or 'not known'}" for m in comparison.models]
    columns = _columns(["prompt", "clips", "realism", *_PROMPT_COLUMNS, *STATUSES])
    yield ResultTable(
        name="prompts",
        title="By prompt category, averaged over the models",
        note=f"Does population rise with the prompt's density? {'; '.join(rises)}.",
        columns=columns,
        rows=rows,
        labels=2,
    )
    yield ResultTable(
        name="prompts-by-model",
        title="By prompt category, for each model",
        note=_RANGE_NOTE,
        columns=[Column("model"), *columns],
        rows=[row for model in comparison.models for row in _category_rows(model, model["name"])],
        labels=3,
        is_detail=True,
    )


def _emd_rows(group: Json, names: Sequence[str], *labels: str) -> Iterator[list[Cell]]:
    """Plain EMDs get a row if some scene has no normalised one."""
    emds = [group["emd"][name] for name in names]
    yield [*labels, "EMD", *map(estimate_of, emds), *_mean_cells(group, ["mot_confidence"])]
    yield [*labels, "floor", *map(_floor_cell, emds), ""]
    plain = [e["plain"] if e["value"] is None or e.get("scenes_skipped") else None for e in emds]
    if any(map(estimate_of, plain)):
        yield [*labels, "plain EMD", *(estimate_of(emd) if emd else "" for emd in plain), ""]
    if any(skipped := [emd.get("scenes_skipped") or "" for emd in emds]):
        yield [*labels, "scenes skipped", *skipped, ""]


def _emds(comparison: Comparison) -> Iterator[ResultTable]:
    def columns(labels: Sequence[str], names: Sequence[str]) -> list[Column]:
        return [*_columns(labels), *(Column(name, digits=3) for name in (*names, "mot_confidence"))]

    note = f"{_FLOOR_NOTE} Where the real sample is constant, only the plain EMD exists."
    models, metrics = comparison.models, [*comparison.models[0]["emd"]]
    for name, title, names in (
        ("emd", "Normalised EMD to the real clips, mean over scenes", RANKED_METRICS),
        ("more-emd", "The other metrics", [name for name in metrics if name not in RANKED_METRICS]),
    ):
        yield ResultTable(
            name=name,
            title=title,
            note=note,
            columns=columns(["model", ""], names),
            rows=[row for model in models for row in _emd_rows(model, names, model["name"])],
            labels=2,
            is_detail=name != "emd",
        )
    yield ResultTable(
        name="emd-by-scene",
        title="Normalised EMD in each scene",
        note=note,
        columns=columns(["model", "scene", ""], metrics),
        rows=[
            row
            for model in models
            for scene, result in model["scenes"].items()
            for row in _emd_rows(result, metrics, model["name"], scene)
        ],
        labels=3,
        is_detail=True,
    )


def _scene_means(comparison: Comparison) -> Iterator[ResultTable]:
    groups = _models_and_real(comparison)
    for name, title, names in (
        ("paths", "Paths, by DTW", _PATH_METRICS),
        ("metrics", "The metrics' values", [metric.name for metric in METRICS]),
    ):
        shown = _with_values([group for _, group in groups], names)
        yield ResultTable(
            name=name,
            title=f"{title}, mean over scenes",
            note="A real path's error is to the real paths of other clips." * (name == "paths"),
            columns=_columns(["model", *shown]),
            rows=[[label, *_mean_cells(group, shown)] for label, group in groups],
            is_detail=name != "paths",
        )


def _sample_sizes(comparison: Comparison) -> ResultTable:
    sizes = "trajectories", "detections"
    return ResultTable(
        name="scenes",
        title="Sample sizes",
        note=f"The paper asks for {MIN_TRAJECTORIES} trajectories or {MIN_DETECTIONS:,} "
        "detections in each scene.",
        columns=_columns(["model", "scene", *STATUSES, *sizes, "enough"]),
        rows=[
            [
                label,
                scene,
                *map(result["counts"].get, STATUSES),
                *map(result.get, sizes),
                "yes" if result["enough"] else "no",
            ]
            for label, group in _models_and_real(comparison)
            for scene, result in group["scenes"].items()
        ],
        labels=2,
    )


def _user_metrics(comparison: Comparison) -> Iterator[ResultTable]:
    if not (metrics := comparison.user_metrics):
        return
    groups = [(label, group) for label, group in _models_and_real(comparison) if "metrics" in group]
    columns = []
    for metric in metrics:
        largest = max(abs(group["metrics"][metric["name"]]["value"] or 0) for _, group in groups)
        # The scale of a user's metric is not known, so a small one gets three significant digits.
        digits = 2 - math.floor(math.log10(largest)) if 0 < largest < 1 else 2
        columns.append(Column(metric["name"], metric["unit"], min(digits, _MAX_DIGITS)))
    names = [column.name for column in columns]
    yield ResultTable(
        name="user-metrics",
        title="Your metrics" + ", mean over scenes" * (comparison.protocol == "image_to_video"),
        note="These have no real range, and do not affect the ranking.",
        columns=[Column("model"), *columns],
        rows=[[label, *_mean_cells(group, names)] for label, group in groups],
    )


def _by_height(comparison: Comparison) -> Iterator[ResultTable]:
    failures = "disappearance", "appearance", "merge"
    rows: list[list[Cell]] = [
        [
            label,
            f"{band['from']} to {band['to']}" if band["to"] else f"{band['from']} or more",
            band["tracks"],
            *(estimate_of(band[failure]) for failure in failures),
        ]
        for label, group in _models_and_real(comparison)
        for band in group.get("by_height", ())
    ]
    if rows:
        yield ResultTable(
            name="failures-by-height",
            title="Failures by height in the image",
            note="The percentage of tracks, by their mean box height.",
            columns=[Column("model"), Column("height", "pixels"), *_columns(["tracks", *failures])],
            rows=rows,
            labels=2,
            is_detail=True,
        )


def _differences(comparison: Comparison) -> Iterator[ResultTable]:
    significant: dict[tuple[str, str], list[str]] = {}
    rows: list[list[Cell]] = []
    for test in comparison.differences:
        listed = significant.setdefault((test["a"], test["b"]), [])
        if test["real"]:
            listed.append(f"{test['figure']} {test['value']:+.2g}")
        p = None if test["p"] is None else Estimate(test["p"])
        rows.append([test["a"], test["b"], test["figure"], estimate_of(test), p])
    if not rows:
        return
    subject = "means" if comparison.protocol == "text_to_video" else "EMDs and means"
    note = f"First minus second, of the {subject}. The family-wise error rate is 5%."
    yield ResultTable(
        name="real-differences",
        title="Significant differences",
        note=note,
        columns=_columns(["first", "second", "differ in"]),
        rows=[[*pair, ", ".join(listed) or "none"] for pair, listed in significant.items()],
        labels=3,
    )
    yield ResultTable(
        name="differences",
        title="All paired differences",
        note=f"{note} * is significant; p has Holm's correction, but the intervals do not.",
        columns=[*_columns(["first", "second", "figure"]), Column("by", "", 3), Column("p", "", 3)],
        rows=rows,
        labels=3,
        is_detail=True,
    )
