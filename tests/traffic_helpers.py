"""A made-up scene's files, and outputs for it."""

import json
from functools import cache

import numpy as np

from pedra_fast import traffic
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.faults import planted
from pedra_fast.traffic.example.junction import SIZE
from pedra_fast.traffic.example.rendering import frame_of
from pedra_fast.traffic.example.scenes import KINDS, Scene
from pedra_fast.traffic.marking import as_png
from pedra_fast.traffic.records.files import as_document

SMALL = 640, 360
PREDICATES = "initial", "behavior", "relation", "preservation"


@cache
def scene():
    return Scene(1)


@cache
def _files():
    files = {"topology.json": as_document(scene().junction.topology).encode()}
    for kind in KINDS:
        files[f"scene/{kind}.json"] = as_document(scene().scenario(kind)).encode()
        files[f"scene/{kind}.png"] = as_png(frame_of(scene().take(kind), 0, SIZE))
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
        *way, last = (int(key) if key.isdigit() else key for key in keys.split("."))
        part = document
        for key in way:
            part = part[key]
        if value is None:
            del part[last]
        elif last == len(part):
            part.append(value)
        else:
            part[last] = value
    path.write_text(json.dumps(document))
    return path


def take_of(kind, *faults):
    return planted(scene(), kind, faults, np.random.default_rng(1))


def write_tracks(path, take, noise=0.02):
    write_mot(path, take.tracks(np.random.default_rng(0), noise=noise))
    return path


def problems(path):
    [file] = traffic.validate(path)["files"]
    return [f"{own['field']}: {own['message']}" for own in file["problems"]]


def verified(output, scenario, **options):
    [own] = traffic.verify(output, scenario=scenario, **options)["outputs"]
    return own


def causes(own):
    return {finding["cause"] for finding in own["score"]["findings"]}


class Records:
    """A folder of results, written as another program would."""

    def __init__(self, folder):
        self.folder, self.lines = folder, {"executions": [], "scores": [], "relations": []}

    def add(self, scenario, repeat, passes, *, score=None, relation=None, **execution):
        id = f"{scenario}/{repeat}/{execution.get('variant')}" + "/more" * len(relation or {})
        own = {"id": id, "scenario": scenario, "repeat": repeat, "model": "m", **execution}
        verdict = dict.fromkeys(PREDICATES, "pass") | {"behavior": "pass" if passes else "fail"}
        self.lines["executions"].append(own)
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
