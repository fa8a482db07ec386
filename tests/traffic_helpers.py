"""A synthetic scene's files, and outputs for it."""

import json
from functools import cache

import numpy as np

from pedra_fast import traffic
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.rendering import render_frame
from pedra_fast.traffic.example.scenes import KINDS, SyntheticScene, inject_faults
from pedra_fast.traffic.example.simulation import SIZE
from pedra_fast.traffic.records.files import to_json
from pedra_fast.traffic.scenario.drawing import encode_png

SMALL = 640, 360
PREDICATES = "initial", "behavior", "relation", "preservation"


@cache
def scene():
    return SyntheticScene(1)


@cache
def _files():
    files = {"topology.json": to_json(scene().junction.topology).encode()}
    for kind in KINDS:
        files[f"scene/{kind}.json"] = to_json(scene().scenario(kind)).encode()
        files[f"scene/{kind}.png"] = encode_png(render_frame(scene().rollout(kind), 0, SIZE))
    return files


def write_scene(folder):
    """Gives the folder of its scenarios, each of which has its true first frame beside it."""
    (folder / "scene").mkdir(parents=True)
    for name, content in _files().items():
        (folder / name).write_bytes(content)
    return folder / "scene"


def edited(path, changes):
    """Sets values in a JSON file, by keys such as "program.0.mode". None removes one."""
    document = json.loads(path.read_text())
    for keys, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in keys.split("."))
        part = document
        for key in parents:
            part = part[key]
        if value is None:
            del part[last]
        elif last == len(part):
            part.append(value)
        else:
            part[last] = value
    path.write_text(json.dumps(document))
    return path


def rollout_of(kind, *faults):
    return inject_faults(scene(), kind, faults, np.random.default_rng(1))


def write_tracks(path, rollout, noise=0.02):
    write_mot(path, rollout.tracks(np.random.default_rng(0), noise=noise))
    return path


def problems(path):
    [file] = traffic.validate(path)["files"]
    return [f"{problem['field']}: {problem['message']}" for problem in file["problems"]]


def verified(output, scenario, **options):
    [result] = traffic.verify(output, scenario=scenario, **options)["outputs"]
    return result


def causes(output):
    return {finding["cause"] for finding in output["score"]["findings"]}


class Records:
    """A folder of results, written as another program would."""

    def __init__(self, folder):
        self.folder, self.lines = folder, {"executions": [], "scores": [], "relations": []}

    def add(self, scenario, repeat, passes, *, score=None, relation=None, **execution):
        id = f"{scenario}/{repeat}/{execution.get('variant')}" + "/more" * len(relation or {})
        fields = {"id": id, "scenario": scenario, "repeat": repeat, "model": "m", **execution}
        verdict = dict.fromkeys(PREDICATES, "pass") | {"behavior": "pass" if passes else "fail"}
        self.lines["executions"].append(fields)
        self.lines["scores"].append({"id": id, "automatic": verdict} | (score or {}))
        self.lines["relations"].append({"id": id, **(relation or {})})
        return id

    def summary(self, **options):
        (self.folder / "traffic.json").write_text(
            '{"format": "pedra_fast traffic results", "version": 1}'
        )
        for name, lines in self.lines.items():
            (self.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return traffic.summarize(self.folder, **options)

    def generator(self):
        return self.summary()["generators"][0]
