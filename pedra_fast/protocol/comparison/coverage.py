"""Makes all models cover the same prompts for the same time.

A model is accountable for every clip that another model delivered, and for as many seconds: a
missing or short clip has less chance to go wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...data import Notice
from ...errors import UsageError
from ...kernels.arrays import NDArray
from ...runs.store.view import UNFINISHED
from ..suites.prompts import find_prompt_name
from .clips import ClipGroup

# As a fraction of the smaller model's units. Fewer common names may be chance, as with seeds.
_MIN_OVERLAP = 0.5
# In seconds. Lengths this close are one length at two frame rates.
_LENGTH_TOLERANCE = 0.25
# Generators make 4 s or more. A clip is too short if it is under both of these: seconds, and a
# fraction of its prompt's longest clip.
_MIN_SECONDS, _MIN_LENGTH_FRACTION = 3.5, 2 / 3

_Category = tuple[str, str, str]  # scene, density, interaction


class _ModelCoverage(NamedTuple):
    clips: ClipGroup
    units: frozenset[str]  # also of unfinished clips, which show what the model was asked for
    is_suite: bool
    indices: dict[str, list[int]]  # of the finished clips, by unit
    categories: dict[_Category, list[str]]  # the units of the finished clips


class EvaluatedLengths(NamedTuple):
    """For each clip of one model."""

    seconds: NDArray  # how much of it is evaluated; 0 if it is too short or was not measured
    ends_early: NDArray  # it is evaluated, but for less time than the other clips of its prompt


def finished_clips(clips: ClipGroup) -> ClipGroup:
    if not (is_finished := clips.column("status") != UNFINISHED).any():
        raise UsageError(
            f"{clips.run.folder}: no clip{clips.name and f' of {clips.name}'} is scored yet; "
            "finish its `pedra score`",
            code="bad_run",
        )
    return clips.where(is_finished)


def add_missing_clips(models: Sequence[ClipGroup], warnings: list[Notice]) -> list[ClipGroup]:
    """Each model's finished clips, plus a missing clip for each that only other models have."""
    coverages, completed = [*map(_coverage, models)], []
    for model in coverages:
        clips, others = finished_clips(model.clips), [c for c in coverages if c is not model]
        for unmatched in _unmatched_clips(model, others):
            clips = clips.with_missing(unmatched)
        if count := int(clips.is_missing.sum()):
            example = clips.unit[clips.is_missing][0].lstrip("/")[:80]
            message = (
                f"lacks {count:,} of {len(clips):,} clips that other models have, such as one of "
                f"{example}; they count as failed. Add them, or pass --common"
            )
            warnings.append(Notice("missing_clips", f"{clips.name}: {message}"))
        if others and not any(_have_same_prompts(model, other) for other in others):
            message = (
                "shares no prompts with another model, so a clip that it left out goes unnoticed; "
                "give clips of one prompt the same file name or `prompt` label"
            )
            warnings.append(Notice("other_prompts", f"{clips.name}: {message}"))
        completed.append(clips)
    return completed


def _coverage(clips: ClipGroup) -> _ModelCoverage:
    indices: dict[str, list[int]] = defaultdict(list)
    categories: dict[_Category, list[str]] = defaultdict(list)
    scenes = np.where(clips.scene == "", clips.column("scene"), clips.scene)
    for index in np.flatnonzero(clips.column("status") != UNFINISHED).tolist():
        if not indices[unit := clips.unit[index]]:
            categories[scenes[index], clips.density[index], clips.interaction[index]].append(unit)
        indices[unit].append(index)
    units = frozenset(clips.unit)
    is_suite = any(map(find_prompt_name, units))
    return _ModelCoverage(clips, units, is_suite, dict(indices), dict(categories))


def _have_same_prompts(a: _ModelCoverage, b: _ModelCoverage) -> bool:
    smaller = min(len(a.units), len(b.units))
    return (a.is_suite and b.is_suite) or len(a.units & b.units) >= _MIN_OVERLAP * smaller


def _unmatched_clips(
    model: _ModelCoverage, others: Sequence[_ModelCoverage]
) -> Iterator[ClipGroup]:
    """The other models' clips that have no counterpart in `model`. Between models that name their
    clips differently, only a whole scene or category can be missed."""
    counts = Counter({unit: len(indices) for unit, indices in model.indices.items()})
    covered = set(model.categories)
    # Models with the same prompts come first, since they show exactly what is missing.
    for other in sorted(others, key=lambda o: (not _have_same_prompts(model, o), -len(o.indices))):
        if _have_same_prompts(model, other):
            units = [*other.indices]
        elif any(any(category) for category in model.categories.keys() & other.categories.keys()):
            units = [
                u for c, members in other.categories.items() if c not in covered for u in members
            ]
        else:
            continue
        covered |= other.categories.keys()
        indices = [index for unit in units for index in other.indices[unit][counts[unit] :]]
        counts |= Counter({unit: len(other.indices[unit]) for unit in units})
        if indices:
            yield other.clips.where(np.array(indices))


def restrict_to_common_units(
    models: Sequence[ClipGroup], warnings: list[Notice]
) -> list[ClipGroup]:
    """`--common`: the prompts that were measured for every model, with the samples of the smallest
    suite. A model that lacks some of those samples is still accountable for them."""
    common = set.intersection(*(set(clips.unit[clips.is_ok]) for clips in models))
    if not common:
        raise UsageError(
            "no prompt was measured for every model; give clips of one prompt the same file name "
            "or `prompt` label, or leave out --common",
            code="no_common_prompt",
        )
    kept = [clips.where(np.array([unit in common for unit in clips.unit])) for clips in models]
    numbers = _sample_numbers(kept)
    last = min(number.max() for number in numbers)
    kept = [clips.where(number <= last) for clips, number in zip(kept, numbers, strict=True)]
    if dropped := sum(map(len, models)) - sum(map(len, kept)):
        message = (
            f"--common leaves out {dropped:,} clips, which flatters a model that failed or "
            "omitted its hard prompts; leave it out for a final ranking"
        )
        warnings.append(Notice("common_only", message))
    return kept


def _sample_numbers(models: Sequence[ClipGroup]) -> list[NDArray]:
    """Each clip's index among the samples of its unit: among all models' files if those have the
    same names, and else among its model's."""
    files: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in models])
    for model, clips in enumerate(models):
        for unit, file in zip(clips.unit, clips.file, strict=True):
            files[unit][model].append(file)
    numbers: dict[tuple[int, str], int] = {}
    for by_model in files.values():
        union = {file for names in by_model for file in names}
        are_shared = len(union) <= max(map(len, by_model))
        for model, names in enumerate(by_model):
            ordered = sorted(union if are_shared else names, key=lambda name: (len(name), name))
            numbers |= {(model, name): number for number, name in enumerate(ordered)}
    return [np.array([numbers[i, file] for file in clips.file]) for i, clips in enumerate(models)]


def evaluated_lengths(models: Sequence[ClipGroup], *, common: bool) -> list[EvaluatedLengths]:
    """Text to video: a prompt is evaluated for the length of its shortest clip that is not too
    short. With `common`, no clip is too short."""
    if len(models) == 1:
        (clips,) = models
        return [EvaluatedLengths(clips.column("seconds") * clips.is_ok, np.zeros(len(clips), bool))]
    all_lengths, limits = _lengths_by_unit(models, models), {}
    for unit, typical in _lengths_by_unit([*map(_typical_clips, models)], models).items():
        longest = all_lengths[unit].max()
        minimum = 0 if common else min(_MIN_SECONDS, _MIN_LENGTH_FRACTION * longest)
        limits[unit] = minimum, typical[typical >= minimum].min(initial=longest)
    lengths = []
    for clips in models:
        seconds = clips.column("seconds") * clips.is_ok
        minimum, limit = np.transpose([limits[unit] for unit in clips.unit])
        used = np.where(seconds > limit + _LENGTH_TOLERANCE, limit, seconds) * (seconds >= minimum)
        lengths.append(EvaluatedLengths(used, (used > 0) & (used + _LENGTH_TOLERANCE < limit)))
    return lengths


def short_continuations(models: Sequence[ClipGroup], real: ClipGroup) -> list[NDArray]:
    """Image to video: marks the clips that are shorter than both the real clip and some other
    generated clip of the same start frame."""
    generated, true = _lengths_by_unit(models, models), _lengths_by_unit([real], models)
    required = {unit: min(generated[unit].max(), true[unit].max()) for unit in generated}
    return [
        clips.is_ok
        & (clips.column("seconds") + _LENGTH_TOLERANCE < [required[unit] for unit in clips.unit])
        & (len(models) > 1)
        for clips in models
    ]


def short_clips_warning(clips: ClipGroup, is_short: NDArray, hint: str) -> Iterator[Notice]:
    if is_short.any():
        seconds = np.median(clips.column("seconds")[is_short])
        message = (
            f"{is_short.sum():,} clips, of about {seconds:.3g} s, are too short beside the other "
            f"models', and count as failed; generate longer ones, or {hint}"
        )
        yield Notice("short_clips", f"{clips.name}: {message}")


def _typical_clips(clips: ClipGroup) -> ClipGroup:
    """Without the clips under the model's median length, which must not truncate other models'."""
    clips = clips.where(clips.is_ok)
    return clips.where(clips.column("seconds") + _LENGTH_TOLERANCE >= (clips.seconds or 0))


def _lengths_by_unit(
    models: Sequence[ClipGroup], queries: Sequence[ClipGroup]
) -> dict[str, NDArray]:
    """For each unit of `queries`, the lengths of the models' measured clips of that unit. A model
    that has none contributes its median."""
    lengths: dict[str, list[float]] = {unit: [] for clips in queries for unit in clips.unit}
    for clips in (clips.where(clips.is_ok) for clips in models if clips.is_ok.any()):
        by_unit, median = defaultdict(list), [clips.seconds or 0.0]
        for unit, seconds in zip(clips.unit, clips.column("seconds").tolist(), strict=True):
            by_unit[unit].append(seconds)
        for unit, values in lengths.items():
            values += by_unit.get(unit, median)
    return {unit: np.array(values or [0.0]) for unit, values in lengths.items()}
