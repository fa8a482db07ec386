"""Sorts the clips of some runs into models, scenes, categories and units."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ..runs.reader import RunReader
from .categories import AXES, is_category, level_in, level_named, prompt_in
from .clips import Clips
from .naming import distinct_names

Labels = dict[str, str]


def _labels(run: RunReader) -> list[Labels]:
    return [*map(json.loads, run.column("labels"))]


def _level(axis: str, labels: Labels, parts: list[str]) -> str:
    if axis in labels:
        return level_named(axis, labels[axis]) or ""
    return level_in(axis, [labels.get("category", ""), *reversed(parts)]) or ""


def _units(labels: Sequence[Labels], names: list[str], scenes: list[str]) -> list[str]:
    """A prompt that all of a scene's clips have says nothing about which of them belong
    together."""
    prompts = defaultdict(set)
    for own, scene in zip(labels, scenes, strict=True):
        prompts[scene].add(own.get("prompt"))
    return [
        f"{scene}/"
        + (
            own.get("start")
            or prompt_in(name.rpartition("/")[2])
            or (len(prompts[scene]) > 1 and own.get("prompt"))
            or name.removeprefix(f"{scene}/").removeprefix(f"scene={scene}/")
        )
        for own, name, scene in zip(labels, names, scenes, strict=True)
    ]


def _without_model(stems: list[str], name: str) -> list[str]:
    """So that wan_001 and ltx_001 are clips of one prompt."""
    pattern = re.compile(rf"^{re.escape(name)}[-_. ]+(?=.)|(?<=.)[-_. ]+{re.escape(name)}$")
    is_named = name and all(map(pattern.search, stems))
    return [pattern.sub("", stem, count=1) for stem in stems] if is_named else stems


def _clips(
    name: str, run: RunReader, rows: list[int], labels: list[Labels], all_scenes: list[str]
) -> Clips:
    clip_labels, scenes = [labels[row] for row in rows], [all_scenes[row] for row in rows]
    paths = [PurePosixPath(id) for id in run.column("clip")[rows]]
    of_model, stems = (name, f"model={name}"), _without_model([p.stem for p in paths], name)
    parts = [
        [part for part in path.parent.parts if part not in of_model] + [stem]
        for path, stem in zip(paths, stems, strict=True)
    ]
    levels = {
        axis: np.array(
            [_level(axis, *pair) for pair in zip(clip_labels, parts, strict=True)], object
        )
        for axis in AXES
    }
    files = [*map("/".join, parts)]
    return Clips(
        name=name,
        run=run,
        row=np.array(rows, int),
        unit=np.array(_units(clip_labels, files, scenes), object),
        file=np.array(files, object),
        scene=np.array(scenes, object),
        sized_copy=np.full(len(rows), None),
        **levels,
    )


def real_clips(run: RunReader) -> Clips:
    """Where no clip has a scene, the first folder is taken for it, since real clips have no
    model."""
    labels = _labels(run)
    label = "scene" if any("scene" in own for own in labels) else "model"
    return _clips("", run, [*range(len(labels))], labels, [own.get(label, "") for own in labels])


def _models_in(run: RunReader, scenes: Collection[str]) -> list[Clips]:
    labels = _labels(run)
    names = {own["model"] for own in labels if "model" in own}
    # Without a manifest, the first folder is labelled as the model, whatever it is.
    are_scenes = bool(names) and names <= set(scenes)
    are_models = not are_scenes and not all(map(is_category, names))
    rows = defaultdict(list)
    for row, own in enumerate(labels):
        rows[own.get("model", run.name) if are_models else run.name].append(row)
    only, label = min(scenes) if len(scenes) == 1 else "", "model" if are_scenes else "scene"
    of_clips = [own.get(label, only) if any(scenes) else "" for own in labels]
    return [_clips(name, run, own, labels, of_clips) for name, own in rows.items()]


def run_names(runs: Sequence[RunReader]) -> dict[RunReader, str]:
    names = distinct_names([run.folder for run in runs], [run.name for run in runs])
    return dict(zip(runs, names, strict=True))


def models_of(runs: Sequence[RunReader], scenes: Collection[str]) -> list[Clips]:
    """`scenes` are those of the real clips, if there are any."""
    models, names = [model for run in runs for model in _models_in(run, scenes)], run_names(runs)
    counts = Counter(model.name for model in models)

    def told_apart(model: Clips) -> Clips:
        is_its_run = model.name == model.run.name and sum(m.run is model.run for m in models) == 1
        return replace(model, name=names[model.run] + f"/{model.name}" * (not is_its_run))

    return [told_apart(model) if counts[model.name] > 1 else model for model in models]
