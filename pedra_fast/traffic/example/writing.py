"""`pedra traffic example`: every step of the protocol, on files that it makes up."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...io.manifest import ManifestRow, manifest_csv
from ...io.output import output_errors
from ...io.tables.mot import write_mot
from .. import api
from ..marking import as_png
from ..new_files import write_new
from ..records.behavior import Sample
from ..records.files import as_document, read_records
from ..records.results import VARIANTS
from .agents import Take
from .faults import FAULTS, Rng, planted
from .junction import SIZE, Junction
from .rendering import film, frame_of
from .scenes import PARTNERS, Scene

_SCENES, _REPEATS = 4, 2
# How often each made-up generator goes wrong with the full interface, and by how much more
# under each other condition.
_CARELESSNESS = {"careful": 0.2, "careless": 0.6}
_EXTRA = dict(zip(VARIANTS, (0.5, 0.4, 0.25, 0.1, 0), strict=True))
_AUDITED = {"program": 0.7, "anchor": 0.6, "program+anchor": 0.3}


def voc_of(take: Take) -> str:
    boxes = take.boxes(np.zeros(1))[:, 0] * np.tile(SIZE, 2) + (1, 1, 0, 0)
    sides = "<xmin>{:.0f}</xmin><ymin>{:.0f}</ymin><xmax>{:.0f}</xmax><ymax>{:.0f}</ymax>"
    objects = (
        f"  <object><name>{agent.kind}</name><bndbox>{sides.format(*box)}</bndbox></object>\n"
        for agent, box in zip(take.agents, boxes, strict=True)
        if not np.isnan(box[0])
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*SIZE)
    return f"<annotation>\n  {size}\n{''.join(objects)}</annotation>\n"


class _Example:
    def __init__(self, folder: Path) -> None:
        self.folder, self.rng = folder, np.random.default_rng(0)
        self.junction = Junction(1)
        self.scenes = [Scene(seed, self.junction) for seed in range(1, _SCENES + 1)]
        self.takes: dict[str, tuple[Scene, str]] = {}

    def write_scenarios(self) -> None:
        files: dict[str, str | bytes] = {"topology.json": as_document(self.junction.topology)}
        for scene, (kind, factual) in product(self.scenes, PARTNERS.items()):
            for own in (kind, factual):
                files[f"{scene.name}/{own}.json"] = as_document(scene.scenario(own))
            files[f"{scene.name}/{factual}.png"] = as_png(frame_of(scene.take(factual), 0, SIZE))
        write_new(self.folder, files)

    def edit(self, scene: Scene, kind: str) -> ManifestRow:
        """The made-up editor draws every other insertion at the wrong scale."""
        is_bad = kind == "insertion" and self.scenes.index(scene) % 2 == 1
        take, name = (
            planted(scene, kind, ["wrong_scale"] * is_bad, self.rng),
            f"edits/{scene.name}-{kind}",
        )
        write_new(
            self.folder,
            {f"{name}.png": as_png(frame_of(take, 0, SIZE)), f"{name}.xml": voc_of(take)},
        )
        files = {
            "path": f"{name}.png",
            "tracks": f"{name}.xml",
            "scenario": f"{scene.name}/{kind}.json",
        }
        return files | {"model": "painter", "repeat": 1}

    def output(self, scene: Scene, kind: str, risk: float, **cells: Any) -> ManifestRow:
        rng: Rng = self.rng
        possible = [name for name, fault in FAULTS.items() if kind in fault.kinds]
        count = int(rng.random() < risk) + int(rng.random() < risk / 5)
        take = planted(scene, kind, [*rng.choice(possible, count, replace=False)], rng)
        path = Path("outputs", "-".join(map(str, [scene.name, kind, *cells.values()])) + ".txt")
        (self.folder / "outputs").mkdir(exist_ok=True)
        write_mot(self.folder / path, take.tracks(rng))
        row = {"path": str(path), "scenario": f"{scene.name}/{kind}.json", **cells}
        if not self.takes:
            film(take, self.folder / path.with_suffix(".mp4"), SIZE)
            row |= {"path": str(path.with_suffix(".mp4")), "tracks": str(path)}
        self.takes[str(row["path"])] = scene, kind
        return row

    def first_passes(self) -> Iterator[ManifestRow]:
        cases = product(self.scenes, PARTNERS, _CARELESSNESS.items(), range(1, _REPEATS + 1))
        for scene, kind, (model, risk), repeat in cases:
            slot = {"model": model, "repeat": repeat}
            for variant in reversed(VARIANTS if model == "careful" else VARIANTS[-1:]):
                yield self.output(scene, kind, risk + _EXTRA[variant], **slot, variant=variant)
            yield self.output(scene, PARTNERS[kind], risk / 3, **slot, variant="full")
            for parts, factor in _AUDITED.items() if model == "careless" else ():
                yield self.output(scene, kind, risk * factor, **slot, substituted=parts)
        failed = {"path": "outputs/never-came.mp4", "scenario": "scene-1/removal.json"}
        yield failed | {"model": "careless", "repeat": _REPEATS + 1, "error": "policy_block"}

    def repairs(self, verified: dict[str, Any]) -> Iterator[ManifestRow]:
        for own in verified["outputs"]:
            execution, repair = own["execution"], own["score"].get("repair")
            is_plain = execution["variant"] == "full" and not (own["relation"] or {}).get(
                "substituted"
            )
            if repair and is_plain and execution["intervention"]:
                scene, kind = self.takes[str(Path(own["file"]).relative_to(self.folder))]
                slot = {name: execution[name] for name in ("model", "repeat")}
                yield self.output(scene, kind, 0.5, **slot, repair=repair["rule"])

    def verify(self, name: str, rows: list[ManifestRow]) -> dict[str, Any]:
        columns = dict.fromkeys((key for row in rows for key in row), "")
        write_new(self.folder, {name: manifest_csv([{**columns, **row} for row in rows])})
        return api.verify(self.folder / name, out=self.folder / "results")

    def reason(self) -> None:
        """The made-up reasoner expects everyone to go on as in the last second, and straight."""
        folder, samples = self.folder, self.folder / "samples.jsonl"
        (folder / "observed").mkdir()
        for scene in self.scenes:
            take = scene.take("both")
            write_mot(folder / f"observed/{scene.name}.txt", take.tracks(self.rng, 6, 0.01))
        api.samples(folder / "observed", out=samples, topology=folder / "topology.json", stride=3)
        lines = []
        for sample in read_records(Sample, samples):
            has_moved = np.abs(np.subtract(sample.history[-1], sample.history[-7])).max() > 0.005
            labels = ["keep_moving" if has_moved else "stationary", "straight_trend"]
            lines.append(
                json.dumps({"sample": sample.id, "response": json.dumps({"labels": labels})})
            )
        write_new(folder, {"responses.jsonl": "\n".join(lines) + "\n"})
        api.grade(samples, folder / "responses.jsonl", model="as-before", out=folder / "results")


def run_example(folder: Path) -> dict[str, Any]:
    with output_errors(folder):
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder}: is not empty; remove it, or choose another folder")
        (example := _Example(folder)).write_scenarios()
        edits = [example.edit(scene, kind) for scene, kind in product(example.scenes, PARTNERS)]
        for variant in VARIANTS:
            files = {"out": folder / "compiled" / variant, "anchor": folder / str(edits[1]["path"])}
            api.compile(folder / str(edits[1]["scenario"]), variant=variant, **files)  # type: ignore[arg-type]
        verified = example.verify("outputs.csv", [*edits, *example.first_passes()])
        if repairs := [*example.repairs(verified)]:
            example.verify("repairs.csv", repairs)
        example.reason()
    return api.summarize(folder / "results", report=folder / "report.html")
