"""`pedra traffic example`: every step of the protocol, on synthetic files."""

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
from ..records.behavior import Sample
from ..records.files import read_records, to_json, write_new_files
from ..records.results import VARIANTS
from ..scenario.drawing import encode_png
from .rendering import render_frame, render_video
from .scenes import FAULTS, PARTNERS, Rng, SyntheticScene, inject_faults
from .simulation import SIZE, Junction, Rollout

_SCENES, _REPEATS = 4, 2
# Each synthetic generator's fault rate with the full interface, and the increase in other variants.
_FAULT_RATES = {"careful": 0.2, "careless": 0.6}
_EXTRA_FAULT_RATES = dict(zip(VARIANTS, (0.5, 0.4, 0.25, 0.1, 0), strict=True))
_AUDITED = {"program": 0.7, "anchor": 0.6, "program+anchor": 0.3}


def voc_annotation(rollout: Rollout) -> str:
    boxes = rollout.boxes(np.zeros(1))[:, 0] * np.tile(SIZE, 2) + (1, 1, 0, 0)
    sides = "<xmin>{:.0f}</xmin><ymin>{:.0f}</ymin><xmax>{:.0f}</xmax><ymax>{:.0f}</ymax>"
    objects = (
        f"  <object><name>{agent.kind}</name><bndbox>{sides.format(*box)}</bndbox></object>\n"
        for agent, box in zip(rollout.agents, boxes, strict=True)
        if not np.isnan(box[0])
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*SIZE)
    return f"<annotation>\n  {size}\n{''.join(objects)}</annotation>\n"


class _Example:
    def __init__(self, folder: Path) -> None:
        self.folder, self.rng = folder, np.random.default_rng(0)
        self.junction = Junction(1)
        self.scenes = [SyntheticScene(seed, self.junction) for seed in range(1, _SCENES + 1)]
        self.rollouts: dict[str, tuple[SyntheticScene, str]] = {}

    def write_scenarios(self) -> None:
        files: dict[str, str | bytes] = {"topology.json": to_json(self.junction.topology)}
        for scene, (kind, factual) in product(self.scenes, PARTNERS.items()):
            for scenario_kind in (kind, factual):
                files[f"{scene.name}/{scenario_kind}.json"] = to_json(scene.scenario(scenario_kind))
            files[f"{scene.name}/{factual}.png"] = encode_png(
                render_frame(scene.rollout(factual), 0, SIZE)
            )
        write_new_files(self.folder, files)

    def edit(self, scene: SyntheticScene, kind: str) -> ManifestRow:
        """The synthetic editor draws every other insertion at the wrong scale."""
        is_bad = kind == "insertion" and self.scenes.index(scene) % 2 == 1
        rollout = inject_faults(scene, kind, ["wrong_scale"] * is_bad, self.rng)
        name = f"edits/{scene.name}-{kind}"
        write_new_files(
            self.folder,
            {
                f"{name}.png": encode_png(render_frame(rollout, 0, SIZE)),
                f"{name}.xml": voc_annotation(rollout),
            },
        )
        files = {
            "path": f"{name}.png",
            "tracks": f"{name}.xml",
            "scenario": f"{scene.name}/{kind}.json",
        }
        return files | {"model": "painter", "repeat": 1}

    def output(
        self, scene: SyntheticScene, kind: str, fault_rate: float, **cells: Any
    ) -> ManifestRow:
        rng: Rng = self.rng
        possible = [name for name, fault in FAULTS.items() if kind in fault.kinds]
        count = int(rng.random() < fault_rate) + int(rng.random() < fault_rate / 5)
        rollout = inject_faults(scene, kind, [*rng.choice(possible, count, replace=False)], rng)
        path = Path("outputs", "-".join(map(str, [scene.name, kind, *cells.values()])) + ".txt")
        (self.folder / "outputs").mkdir(exist_ok=True)
        write_mot(self.folder / path, rollout.tracks(rng))
        row = {"path": str(path), "scenario": f"{scene.name}/{kind}.json", **cells}
        if not self.rollouts:
            render_video(rollout, self.folder / path.with_suffix(".mp4"), SIZE)
            row |= {"path": str(path.with_suffix(".mp4")), "tracks": str(path)}
        self.rollouts[str(row["path"])] = scene, kind
        return row

    def first_passes(self) -> Iterator[ManifestRow]:
        cases = product(self.scenes, PARTNERS, _FAULT_RATES.items(), range(1, _REPEATS + 1))
        for scene, kind, (model, fault_rate), repeat in cases:
            slot = {"model": model, "repeat": repeat}
            for variant in reversed(VARIANTS if model == "careful" else VARIANTS[-1:]):
                yield self.output(
                    scene, kind, fault_rate + _EXTRA_FAULT_RATES[variant], **slot, variant=variant
                )
            yield self.output(scene, PARTNERS[kind], fault_rate / 3, **slot, variant="full")
            for parts, factor in _AUDITED.items() if model == "careless" else ():
                yield self.output(scene, kind, fault_rate * factor, **slot, substituted=parts)
        failed = {"path": "outputs/never-came.mp4", "scenario": "scene-1/removal.json"}
        yield failed | {"model": "careless", "repeat": _REPEATS + 1, "error": "policy_block"}

    def repairs(self, verified: dict[str, Any]) -> Iterator[ManifestRow]:
        for output in verified["outputs"]:
            execution, repair = output["execution"], output["score"].get("repair")
            is_plain = execution["variant"] == "full" and not (output["relation"] or {}).get(
                "substituted"
            )
            if repair and is_plain and execution["intervention"]:
                scene, kind = self.rollouts[str(Path(output["file"]).relative_to(self.folder))]
                slot = {name: execution[name] for name in ("model", "repeat")}
                yield self.output(scene, kind, 0.5, **slot, repair=repair["rule"])

    def verify(self, name: str, rows: list[ManifestRow]) -> dict[str, Any]:
        columns = dict.fromkeys((key for row in rows for key in row), "")
        write_new_files(self.folder, {name: manifest_csv([{**columns, **row} for row in rows])})
        return api.verify(self.folder / name, out=self.folder / "results")

    def reason(self) -> None:
        """The synthetic reasoner predicts that each actor keeps its last state, and goes
        straight."""
        folder, samples = self.folder, self.folder / "samples.jsonl"
        (folder / "observed").mkdir()
        for scene in self.scenes:
            rollout = scene.rollout("both")
            write_mot(folder / f"observed/{scene.name}.txt", rollout.tracks(self.rng, 6, 0.01))
        api.samples(folder / "observed", out=samples, topology=folder / "topology.json", stride=3)
        lines = []
        for sample in read_records(Sample, samples):
            has_moved = np.abs(np.subtract(sample.history[-1], sample.history[-7])).max() > 0.005
            labels = ["keep_moving" if has_moved else "stationary", "straight_trend"]
            lines.append(
                json.dumps({"sample": sample.id, "response": json.dumps({"labels": labels})})
            )
        write_new_files(folder, {"responses.jsonl": "\n".join(lines) + "\n"})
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
