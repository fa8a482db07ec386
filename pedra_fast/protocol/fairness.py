"""What makes a comparison unfair: refused where it is a setting, and else a warning."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..data import Notice
from ..errors import UsageError
from ..runs.reader import RunReader
from ..settings import Settings
from .categories import AXES
from .clip_warnings import clip_warnings
from .clips import Clips

# Lengths or rates that differ by more than this share move some metrics visibly.
_ALIKE = 0.1
FEW_UNITS = 10


def _methods(run: RunReader, rows: Any = slice(None)) -> set[str]:
    texts = run.column("geometry")[rows]
    return {json.loads(text)["method"] for text in texts if text} - {None}


def _flat(settings: Settings) -> dict[str, Any]:
    tree = settings.model_dump(
        exclude={"version": True, "traffic": True, "detector": {"gpu_batch"}}
    )
    return {f"{name}.{key}": value for name, part in tree.items() for key, value in part.items()}


def _differing(a: RunReader, b: RunReader) -> Iterator[tuple[str, Any, Any]]:
    of_a, of_b = _flat(a.settings), _flat(b.settings)
    both_detected = all(run.record.get("runtimes") for run in (a, b))
    for key in (key for key in of_a if both_detected or not key.startswith("detector.")):
        # Naming the method that would have been chosen anyway changes nothing.
        if of_a[key] != of_b[key] and (key != "geometry.method" or _methods(a) != _methods(b)):
            yield key, of_a[key], of_b[key]
    of_a, of_b = a.record.get("models", {}), b.record.get("models", {})
    for name in sorted(of_a.keys() & of_b.keys()):
        if of_a[name] and of_b[name] and of_a[name] != of_b[name]:
            yield f"the revision of {name}", of_a[name], of_b[name]


def require_same_settings(runs: Sequence[RunReader]) -> None:
    for place, b in enumerate(runs):
        for a in runs[:place]:
            for what, first, second in _differing(a, b):
                raise UsageError(
                    f"{b.folder}: {what} is {second!r}, but {first!r} in {a.folder}; score both "
                    "with the same settings, which repeats only the stages that they affect",
                    code="different_settings",
                )


def _listed(values: Mapping[str, Any], form: str = "") -> str:
    return ", ".join(f"{name or 'the real clips'} {value:{form}}" for name, value in values.items())


def _spread(code: str, values: dict[str, float], unit: str, effect: str) -> Iterator[Notice]:
    if values and max(values.values()) > (1 + _ALIKE) * min(values.values()):
        yield Notice(code, f"{effect} ({_listed(values, '.3g')} {unit})")


def _of_one(clips: Clips) -> Iterator[Notice]:
    name, seconds = clips.name or "the real clips", clips.column("seconds")[clips.is_ok]
    if left := clips.counts["unfinished"]:
        message = f"{left:,} clips are not scored yet; finish its `pedra score`"
        yield Notice("unfinished", f"{name}: {message}")
    yield from clip_warnings(name, clips.run, clips.row)
    if not len(seconds):
        yield Notice("nothing_measured", f"{name}: no clip could be measured in metres")
        return
    low, high = np.quantile(seconds, [0.1, 0.9])
    if high > (1 + _ALIKE) ** 2 * low:
        message = f"clips last from {low:.3g} to {high:.3g} s; cut them to one length"
        yield Notice("unequal_lengths", f"{name}: {message}")
    if (units := len(set(clips.unit[clips.is_ok]))) < FEW_UNITS:
        message = f"only {units} prompts or clips were measured, so the intervals are rough"
        yield Notice("few_clips", f"{name}: {message}")
    for axis, levels in AXES.items():
        unsorted = clips.column("labels")[getattr(clips, axis) == ""]
        if odd := sorted({json.loads(text).get(axis, "") for text in unsorted} - {""}):
            message = f"the {axis} {odd[0][:40]!r} is none of {', '.join(levels)}, and has no row"
            yield Notice("unknown_category", f"{name}: {message}")


def cautions(groups: Sequence[Clips]) -> Iterator[Notice]:
    """`groups` are the models, and the real clips if there are any."""
    for clips in groups:
        yield from _of_one(clips)
    measured = {own.name: own.where(own.is_ok) for own in groups if own.is_ok.any()}
    seconds = {name: own.seconds or 0.0 for name, own in measured.items()}
    effect = "the clips differ in length, and shorter ones have less distance and more stationary"
    yield from _spread("unequal_lengths", seconds, "s", effect)
    rates = {
        name: float(np.median((own.column("population_count") - 1) / own.column("seconds")))
        for name, own in measured.items()
    }
    effect = "the clips are sampled at different rates, and lower ones have more acceleration"
    yield from _spread("unequal_rates", rates, "frames a second", effect)
    methods = {n: " and ".join(sorted(_methods(own.run, own.row))) for n, own in measured.items()}
    if len(set(methods.values())) > 1:
        message = f"the metres come from different methods ({_listed(methods)})"
        yield Notice("different_geometry", message)
    versions = {own.name: own.run.record.get("versions", {}).get("pedra_fast") for own in groups}
    if len(set(versions.values())) > 1:
        message = f"the runs are from different releases ({_listed(versions)}); score them again"
        yield Notice("different_versions", message)
