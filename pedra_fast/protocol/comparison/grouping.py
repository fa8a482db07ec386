"""Assigns each clip its model, scene, category and sampling unit, from its labels and its path."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ...runs.reader import RunReader
from ..naming import distinct_names
from ..suites.prompts import AXES, find_level, find_prompt_name, is_category, parse_level
from .clips import ClipGroup

_Labels = dict[str, str]


def group_by_model(runs: Sequence[RunReader], scenes: Collection[str]) -> list[ClipGroup]:
    """One group for each model, uniquely named. `scenes` are those of the real clips, if any."""
    models, names = [model for run in runs for model in _models_in(run, scenes)], run_names(runs)
    counts = Counter(model.name for model in models)

    def qualified(model: ClipGroup) -> ClipGroup:
        is_its_run = model.name == model.run.name and sum(m.run is model.run for m in models) == 1
        return replace(model, name=names[model.run] + f"/{model.name}" * (not is_its_run))

    return [qualified(model) if counts[model.name] > 1 else model for model in models]


def real_clips(run: RunReader) -> ClipGroup:
    """If no clip has a `scene` label, the first folder is the scene: real clips have no model."""
    labels = _read_labels(run)
    key = "scene" if any("scene" in clip for clip in labels) else "model"
    return _group("", run, [*range(len(labels))], labels, [clip.get(key, "") for clip in labels])


def run_names(runs: Sequence[RunReader]) -> dict[RunReader, str]:
    names = distinct_names([run.folder for run in runs], [run.name for run in runs])
    return dict(zip(runs, names, strict=True))


def _read_labels(run: RunReader) -> list[_Labels]:
    return [*map(json.loads, run.column("labels"))]


def _models_in(run: RunReader, scenes: Collection[str]) -> list[ClipGroup]:
    labels = _read_labels(run)
    names = {clip["model"] for clip in labels if "model" in clip}
    # Without a manifest, the first folder is labelled as the model, whatever it is.
    are_scenes = bool(names) and names <= set(scenes)
    are_models = not are_scenes and not all(map(is_category, names))
    rows_by_model = defaultdict(list)
    for row, clip in enumerate(labels):
        rows_by_model[clip.get("model", run.name) if are_models else run.name].append(row)
    key, default = "model" if are_scenes else "scene", min(scenes) if len(scenes) == 1 else ""
    clip_scenes = [clip.get(key, default) if any(scenes) else "" for clip in labels]
    return [_group(name, run, rows, labels, clip_scenes) for name, rows in rows_by_model.items()]


def _group(
    name: str, run: RunReader, rows: list[int], run_labels: list[_Labels], run_scenes: list[str]
) -> ClipGroup:
    labels, scenes = [run_labels[row] for row in rows], [run_scenes[row] for row in rows]
    paths = [PurePosixPath(id) for id in run.column("clip")[rows]]
    stems = _strip_model_name([path.stem for path in paths], name)
    parts = [
        [part for part in path.parent.parts if part not in (name, f"model={name}")] + [stem]
        for path, stem in zip(paths, stems, strict=True)
    ]
    levels = {
        axis: np.array([_level(axis, *clip) for clip in zip(labels, parts, strict=True)], object)
        for axis in AXES
    }
    files = [*map("/".join, parts)]
    return ClipGroup(
        name=name,
        run=run,
        row=np.array(rows, int),
        unit=np.array(_units(labels, files, scenes), object),
        file=np.array(files, object),
        scene=np.array(scenes, object),
        event_source=np.full(len(rows), None),
        density=levels["density"],
        interaction=levels["interaction"],
    )


def _strip_model_name(stems: list[str], name: str) -> list[str]:
    """So that wan_001 and ltx_001 are clips of one prompt."""
    pattern = re.compile(rf"^{re.escape(name)}[-_. ]+(?=.)|(?<=.)[-_. ]+{re.escape(name)}$")
    is_in_all = name and all(map(pattern.search, stems))
    return [pattern.sub("", stem, count=1) for stem in stems] if is_in_all else stems


def _level(axis: str, labels: _Labels, path_parts: list[str]) -> str:
    if axis in labels:
        return parse_level(axis, labels[axis]) or ""
    return find_level(axis, [labels.get("category", ""), *reversed(path_parts)]) or ""


def _units(labels: Sequence[_Labels], files: list[str], scenes: list[str]) -> list[str]:
    """A prompt that all clips of a scene share is ignored: it does not pair them."""
    prompts = defaultdict(set)
    for clip, scene in zip(labels, scenes, strict=True):
        prompts[scene].add(clip.get("prompt"))
    return [
        f"{scene}/"
        + (
            clip.get("start")
            or find_prompt_name(file.rpartition("/")[2])
            or (len(prompts[scene]) > 1 and clip.get("prompt"))
            or file.removeprefix(f"{scene}/").removeprefix(f"scene={scene}/")
        )
        for clip, file, scene in zip(labels, files, scenes, strict=True)
    ]
