"""The tables of image to video."""

from collections.abc import Iterator, Sequence

from ..metrics import METRICS
from ..pipeline.results import STATUSES
from ..protocol.comparison import Comparison
from ..protocol.image_to_video import ENOUGH_DETECTIONS, ENOUGH_TRAJECTORIES, RANKED
from .grid import Cell, Column, Grid
from .grid_cells import (
    FLOOR_NOTE,
    Json,
    columns_of,
    estimate_of,
    figure_cells,
    floor_of,
    with_values,
)


def _emd_rows(group: Json, names: Sequence[str], *first: str) -> list[list[Cell]]:
    """Plain EMDs get rows where some scene has no normalised one."""
    emds = [group["emd"][name] for name in names]
    rows: list[list[Cell]] = [
        [*first, "EMD", *map(estimate_of, emds), *figure_cells(group, ["mot_confidence"])],
        [*first, "floor", *map(floor_of, emds), ""],
    ]
    plain = [
        own["plain"] if own["value"] is None or own.get("scenes_skipped") else None for own in emds
    ]
    if any(map(estimate_of, plain)):
        rows.append([*first, "plain EMD", *(estimate_of(own) if own else "" for own in plain), ""])
    if any(skipped := [own.get("scenes_skipped") or "" for own in emds]):
        rows.append([*first, "scenes skipped", *skipped, ""])
    return rows


def image_to_video_grids(found: Comparison) -> Iterator[Grid]:
    note = f"{FLOOR_NOTE} Where the real sample is constant, only the plain EMD exists."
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
                *columns_of(["model", ""]),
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
            *columns_of(["model", "scene", ""]),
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
        shown = with_values([own for _, own in groups], names)
        yield Grid(
            name=name,
            title=f"{title}, mean over scenes",
            note="A real path's error is to the real paths of other clips." * (name == "paths"),
            columns=columns_of(["model", *shown]),
            rows=[[model, *figure_cells(own, shown)] for model, own in groups],
            is_detail=name != "paths",
        )
    sizes = "trajectories", "detections"
    yield Grid(
        name="scenes",
        title="Sample sizes",
        note=f"The paper asks for {ENOUGH_TRAJECTORIES} trajectories or {ENOUGH_DETECTIONS:,} "
        "detections in each scene.",
        columns=columns_of(["model", "scene", *STATUSES, *sizes, "enough"]),
        rows=[
            [
                model,
                scene,
                *map(own["counts"].get, STATUSES),
                *map(own.get, sizes),
                "yes" if own["enough"] else "no",
            ]
            for model, group in groups
            for scene, own in group["scenes"].items()
        ],
        labels=2,
    )
