"""Which clips each model answers for: those that it delivered, and those that its rivals did."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Notice
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..runs.store.view import UNFINISHED
from .categories import prompt_in
from .clips import Clips

# Of the smaller model's units. Fewer names in common may be chance, as with random seeds.
_LEAST_OVERLAP = 0.5

_Kind = tuple[str, str, str]


class _Delivered(NamedTuple):
    """One model's clips. An unfinished clip shows what the model was asked, and no more."""

    clips: Clips
    asked: frozenset[str]
    is_suite: bool
    places: dict[str, list[int]]  # of the finished clips, by unit
    kinds: dict[_Kind, list[str]]  # their units, by scene and kind of prompt


def _delivered(clips: Clips) -> _Delivered:
    places: dict[str, list[int]] = defaultdict(list)
    kinds: dict[_Kind, list[str]] = defaultdict(list)
    scenes = np.where(clips.scene == "", clips.column("scene"), clips.scene)
    for place in np.flatnonzero(clips.column("status") != UNFINISHED).tolist():
        if not places[unit := clips.unit[place]]:
            kinds[scenes[place], clips.density[place], clips.interaction[place]].append(unit)
        places[unit].append(place)
    asked = frozenset(clips.unit)
    return _Delivered(clips, asked, any(map(prompt_in, asked)), dict(places), dict(kinds))


def _share_prompts(a: _Delivered, b: _Delivered) -> bool:
    smaller = min(len(a.asked), len(b.asked))
    return (a.is_suite and b.is_suite) or len(a.asked & b.asked) >= _LEAST_OVERLAP * smaller


def _owed(model: _Delivered, rivals: Sequence[_Delivered]) -> Iterator[Clips]:
    """The rivals' clips that the model has no counterpart of. Where their names have nothing in
    common, only a whole scene or kind of prompt can be missed."""
    counts = Counter({unit: len(places) for unit, places in model.places.items()})
    kinds = set(model.kinds)
    # Those with the same prompts come first, since they tell exactly what is missing.
    for rival in sorted(rivals, key=lambda r: (not _share_prompts(model, r), -len(r.places))):
        if _share_prompts(model, rival):
            units = [*rival.places]
        elif any(any(kind) for kind in model.kinds.keys() & rival.kinds.keys()):
            units = [unit for kind, of in rival.kinds.items() if kind not in kinds for unit in of]
        else:
            continue
        kinds |= rival.kinds.keys()
        places = [place for unit in units for place in rival.places[unit][counts[unit] :]]
        counts |= Counter({unit: len(rival.places[unit]) for unit in units})
        if places:
            yield rival.clips.where(np.array(places))


def finished(clips: Clips) -> Clips:
    if not (is_done := clips.column("status") != UNFINISHED).any():
        raise UsageError(
            f"{clips.run.folder}: no clip{clips.name and f' of {clips.name}'} is scored yet; "
            "finish its `pedra score`",
            code="bad_run",
        )
    return clips.where(is_done)


def with_missing(models: Sequence[Clips], warnings: list[Notice]) -> list[Clips]:
    """Each model's finished clips, and a missing one for each that only its rivals have."""
    delivered, completed = [*map(_delivered, models)], []
    for model in delivered:
        clips, rivals = finished(model.clips), [r for r in delivered if r is not model]
        for others in _owed(model, rivals):
            clips = clips.lacking(others)
        if count := int(clips.is_missing.sum()):
            example = clips.unit[clips.is_missing][0].lstrip("/")[:80]
            message = (
                f"lacks {count:,} of {len(clips):,} clips that other models have, such as one of "
                f"{example}; they count as failed. Add them, or pass --common"
            )
            warnings.append(Notice("missing_clips", f"{clips.name}: {message}"))
        if rivals and not any(_share_prompts(model, rival) for rival in rivals):
            message = (
                "shares no prompts with another model, so a clip that it left out goes unnoticed; "
                "give clips of one prompt the same file name or `prompt` label"
            )
            warnings.append(Notice("other_prompts", f"{clips.name}: {message}"))
        completed.append(clips)
    return completed


def _sample_numbers(models: Sequence[Clips]) -> list[NDArray]:
    """Each clip's place among the samples of its unit: by the files of all models if those have
    the same names, and else by its own model's."""
    files: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in models])
    for index, clips in enumerate(models):
        for unit, file in zip(clips.unit, clips.file, strict=True):
            files[unit][index].append(file)
    numbers: dict[tuple[int, str], int] = {}
    for by_model in files.values():
        every = {file for names in by_model for file in names}
        are_shared = len(every) <= max(map(len, by_model))
        for index, names in enumerate(by_model):
            in_order = sorted(every if are_shared else names, key=lambda name: (len(name), name))
            numbers |= {(index, name): number for number, name in enumerate(in_order)}
    return [np.array([numbers[i, file] for file in clips.file]) for i, clips in enumerate(models)]


def on_common_units(models: Sequence[Clips], warnings: list[Notice]) -> list[Clips]:
    """The prompts that were measured for every model, with the samples of the smallest suite. A
    model that lacks some of those samples still answers for them."""
    shared = set.intersection(*(set(clips.unit[clips.is_ok]) for clips in models))
    if not shared:
        raise UsageError(
            "no prompt was measured for every model; give clips of one prompt the same file name "
            "or `prompt` label, or leave out --common",
            code="no_common_prompt",
        )
    kept = [clips.where(np.array([unit in shared for unit in clips.unit])) for clips in models]
    numbers = _sample_numbers(kept)
    last = min(of_model.max() for of_model in numbers)
    kept = [clips.where(of_model <= last) for clips, of_model in zip(kept, numbers, strict=True)]
    if left_out := sum(map(len, models)) - sum(map(len, kept)):
        message = (
            f"--common leaves out {left_out:,} clips, which flatters a model that failed or "
            "omitted its hard prompts; leave it out for a final ranking"
        )
        warnings.append(Notice("common_only", message))
    return kept
