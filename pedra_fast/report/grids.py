"""The tables of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..metrics import METRICS
from ..protocol.categories import AXES
from ..protocol.comparison import Comparison
from ..protocol.image_to_video import ENOUGH_DETECTIONS, ENOUGH_TRAJECTORIES, RANKED
from .grid import Cell, Column, Estimate, Grid

Json = Mapping[str, Any]

_UNITS = {metric.name: metric.unit for metric in METRICS}
_UNITS |= {"path_error": "m", "path_diversity": "m"}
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
_FLOOR = (
    "Lower is better. The floor is what real clips give against real clips at that sample size "
    "(up to its 95th percentile); * is above it."
)


def _estimate(figure: Json | None) -> Estimate | None:
    if not figure or figure["value"] is None:
        return None
    is_marked = bool(figure.get("above_floor") or figure.get("real"))
    return Estimate(figure["value"], figure["low"], figure["high"], is_marked=is_marked)


def _range(own: Json | None) -> Estimate | None:
    return Estimate(own["mean"], own["low"], own["high"], is_range=True) if own else None


def _floor(emd: Json) -> Estimate | None:
    return None if emd["floor"] is None else Estimate(emd["floor"], 0, emd["floor_high"], True)


def _columns(names: Sequence[str]) -> list[Column]:
    return [Column(name, _UNITS.get(name, "")) for name in names]


def _figures(group: Json, names: Sequence[str]) -> list[Cell]:
    return [_estimate(group["metrics"].get(name)) for name in names]


def _ranges(ranges: Json, names: Sequence[str]) -> list[Cell]:
    return [_range(ranges.get(name)) for name in names]


def _with_values(groups: Sequence[Json], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(_figures(own, [name])[0] for own in groups)]


def _ranking(found: Comparison) -> Grid:
    by_text, rows = found.protocol == "text_to_video", []
    statuses = ["ok", "unmeasurable", "failed"]
    statuses += ["unfinished"] * any(own["counts"]["unfinished"] for own in found.models)
    for own in found.models:
        low, high = own["rank_range"] or ("-", "-")
        score = _estimate(own["metrics"]["realism"] if by_text else own["mean_emd"])
        row: list[Cell] = [
            own["name"],
            own["rank"],
            f"{low}" if low == high else f"{low} to {high}",
        ]
        row += [score] if by_text else [score, _floor(own["mean_emd"])]
        rows.append([*row, *(own["counts"][status] for status in statuses), own["clips_compared"]])
    note = (
        "Realism is the mean reward, from 0 to 1; a clip that failed or is unmeasurable has 0."
        if by_text
        else f"The mean of the next table's EMDs, over the clips that could be measured. {_FLOOR}"
    )
    scores = [Column(found.ranked_by, digits=3), *[Column("floor", digits=3)] * (not by_text)]
    return Grid(
        name="ranking",
        title="Ranking" + ", on the prompts measured for every model" * found.bootstrap["common"],
        note=f"{note} Brackets hold 95% intervals.",
        columns=[*_columns(["model", "rank", "could be"]), *scores, *_columns([*statuses, "used"])],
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
        columns=_columns(["first", "second", "differ in"]),
        rows=[[*pair, ", ".join(told) or "nothing for sure"] for pair, told in pairs.items()],
        labels=3,
    )
    yield Grid(
        name="differences",
        title="All differences",
        note=f"{note} * is real; p is adjusted by Holm's rule, but the intervals are not.",
        columns=[
            *_columns(["first", "second", "figure"]),
            *(Column(n, "", 3) for n in ("by", "p")),
        ],
        rows=[
            [
                d["a"],
                d["b"],
                d["figure"],
                _estimate(d),
                None if d["p"] is None else Estimate(d["p"]),
            ]
            for d in found.differences
        ],
        labels=3,
        is_detail=True,
    )


def _beside_real(found: Comparison, names: Sequence[str]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for own in found.models:
        rows.append([own["name"], "generated", *_figures(own, names)])
        rows.append([own["name"], "real, matched", *_ranges(own["real"], names)])
    published = (found.reference["published"].get(name) for name in names)
    return [
        *rows,
        ["", "real, all densities", *_ranges(found.reference["ranges"]["all"], names)],
        ["", "real, as published", *(None if v is None else Estimate(v) for v in published)],
    ]


def _by_prompt(group: Json, *first: str) -> Iterator[list[Cell]]:
    for axis in AXES:
        for level, own in group[f"by_{axis}"].items():
            counts = [own["counts"][status] for status in ("ok", "unmeasurable", "failed")]
            yield [*first, level, "generated", *_figures(own, ("realism", *_OF_PROMPTS)), *counts]
            yield [*first, level, "real", None, *_ranges(own["real"], _OF_PROMPTS), "", "", ""]


def _text_to_video(found: Comparison) -> Iterator[Grid]:
    others = [name for name in _UNITS if name not in _OF_MODELS]
    published = "The published row is the paper's, from other data, code and lengths."
    for name, title, names in (
        ("metrics", "Each model beside real crowds", _OF_MODELS),
        ("more-metrics", "The other metrics", _with_values(found.models, others)),
    ):
        is_first = name == "metrics"
        yield Grid(
            name=name,
            title=title,
            note=f"{_MATCHED} {published * is_first}".strip(),
            columns=_columns(["model", "clips", *names]),
            rows=_beside_real(found, names)[: None if is_first else -1],
            labels=2,
            is_detail=not is_first,
        )
    assert found.average is not None
    if not (rows := [*_by_prompt(found.average)]):
        return
    rises = [f"{own['name']}: {own['population_rises'] or 'not known'}" for own in found.models]
    columns = _columns(["prompt", "clips", "realism", *_OF_PROMPTS, "ok", "unmeasurable", "failed"])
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


def _emd_rows(group: Json, names: Sequence[str], *first: str) -> list[list[Cell]]:
    """Plain EMDs get rows where some scene has no normalised one."""
    emds = [group["emd"][name] for name in names]
    rows: list[list[Cell]] = [
        [*first, "EMD", *map(_estimate, emds), *_figures(group, ["mot_confidence"])],
        [*first, "floor", *map(_floor, emds), ""],
    ]
    plain = [
        own["plain"] if own["value"] is None or own.get("scenes_skipped") else None for own in emds
    ]
    if any(map(_estimate, plain)):
        rows.append([*first, "plain EMD", *(_estimate(own) if own else "" for own in plain), ""])
    if any(skipped := [own.get("scenes_skipped") or "" for own in emds]):
        rows.append([*first, "scenes skipped", *skipped, ""])
    return rows


def _image_to_video(found: Comparison) -> Iterator[Grid]:
    note = f"{_FLOOR} Where the real sample is constant, only the plain EMD exists."
    compared = [*found.models[0]["emd"]]
    for name, title, names in (
        ("emd", "Normalised EMD to the real clips, mean over scenes", RANKED),
        ("more-emd", "The other metrics", [name for name in compared if name not in RANKED]),
    ):
        yield Grid(
            name=name,
            title=title,
            note=note,
            columns=[
                *_columns(["model", ""]),
                *(Column(n, "", 3) for n in (*names, "mot_confidence")),
            ],
            rows=[row for own in found.models for row in _emd_rows(own, names, own["name"])],
            labels=2,
            is_detail=name != "emd",
        )
    scenes = [(own["name"], *pair) for own in found.models for pair in own["scenes"].items()]
    yield Grid(
        name="emd-by-scene",
        title="Normalised EMD in each scene",
        note=note,
        columns=[
            *_columns(["model", "scene", ""]),
            *(Column(name, "", 3) for name in (*compared, "mot_confidence")),
        ],
        rows=[row for name, scene, own in scenes for row in _emd_rows(own, compared, name, scene)],
        labels=3,
        is_detail=True,
    )
    groups = [(own["name"], own) for own in found.models] + [("(real)", found.reference)]
    paths = ["path_error", "path_diversity"]
    for name, title, names in (
        ("paths", "Paths, by DTW", paths),
        ("metrics", "The metrics as they are", [metric.name for metric in METRICS]),
    ):
        shown = _with_values([own for _, own in groups], names)
        yield Grid(
            name=name,
            title=f"{title}, mean over scenes",
            note="A real path's error is to the real paths of other clips." * (name == "paths"),
            columns=_columns(["model", *shown]),
            rows=[[model, *_figures(own, shown)] for model, own in groups],
            is_detail=name != "paths",
        )
    statuses, sizes = ("ok", "unmeasurable", "failed"), ("trajectories", "detections")
    yield Grid(
        name="scenes",
        title="Sample sizes",
        note=f"The paper asks for {ENOUGH_TRAJECTORIES} trajectories or {ENOUGH_DETECTIONS:,} "
        "detections in each scene.",
        columns=_columns(["model", "scene", *statuses, *sizes, "enough"]),
        rows=[
            [
                model,
                scene,
                *map(own["counts"].get, statuses),
                *map(own.get, sizes),
                "yes" if own["enough"] else "no",
            ]
            for model, group in groups
            for scene, own in group["scenes"].items()
        ],
        labels=2,
    )


def _by_height(found: Comparison) -> Iterator[Grid]:
    failures = "disappearance", "appearance", "merge"
    groups = [(own["name"], own) for own in found.models] + [("(real)", found.reference)]
    rows: list[list[Cell]] = [
        [
            name,
            f"{band['from']} to {band['to']}" if band["to"] else f"{band['from']} or more",
            band["tracks"],
            *(_estimate(band[failure]) for failure in failures),
        ]
        for name, own in groups
        for band in own.get("by_height", ())
    ]
    if rows:
        yield Grid(
            name="failures-by-height",
            title="Failures by height in the picture",
            note="The share of tracks, by their mean height.",
            columns=[Column("model"), Column("height", "pixels"), *_columns(["tracks", *failures])],
            rows=rows,
            labels=2,
            is_detail=True,
        )


def grids_of(found: Comparison) -> list[Grid]:
    own = _text_to_video if found.protocol == "text_to_video" else _image_to_video
    return [_ranking(found), *own(found), *_by_height(found), *_differences(found)]
