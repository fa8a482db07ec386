"""`compare`: from stored runs to a ranking."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..data import Notice
from ..errors import UsageError
from ..metrics.trajectories import EDGES
from ..pipeline import Scores
from ..runs.reader import RunReader, run_folder
from . import image_to_video, text_to_video
from .bootstrap import LEVEL, Resamples
from .clips import Clips
from .coverage import finished, on_common_units, with_missing
from .differences import differences, ranks
from .fairness import cautions, require_same_settings
from .grouping import models_of, real_clips, run_names
from .reference import load_reference
from .reward_inputs import with_reward_inputs
from .track_ends import with_sized_copies

SCHEMA = 1
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 100, 100_000
# Each unit has a weight in each resample, and each pair of models has its differences.
_MOST_WEIGHTS, _MOST_MODELS = 250_000_000, 100

Run: TypeAlias = str | PathLike[str] | Scores


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The attributes are the keys of `pedra compare --json`."""

    protocol: Literal["text_to_video", "image_to_video"]
    ranked_by: str
    bootstrap: dict[str, Any]
    models: list[dict[str, Any]] = field(repr=False)  # best first
    reference: dict[str, Any] = field(repr=False)
    average: dict[str, Any] | None = field(default=None, repr=False)
    differences: list[dict[str, Any]] = field(repr=False)
    warnings: tuple[Notice, ...]
    _clips: dict[str, Clips] = field(repr=False, compare=False)  # each model's that were compared
    _real: Clips | None = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        told = {name: own for name, own in vars(self).items() if not name.startswith("_")}
        return {"schema": SCHEMA, **copy.deepcopy(told)} | {
            "warnings": [*map(asdict, self.warnings)],
            "edges": {name: edges.tolist() for name, edges in EDGES.items()},
        }


def checked_bootstrap(resamples: int, seed: int) -> tuple[int, int]:
    count = _checked("resamples", resamples, _FEWEST_RESAMPLES, _MOST_RESAMPLES)
    return count, _checked("seed", seed, 0, 2**32 - 1)


def _opened(runs: Run | Iterable[Run]) -> list[RunReader]:
    is_one = isinstance(runs, str | PathLike) or not isinstance(runs, Iterable)
    folders = [*map(run_folder, [runs] if is_one else runs)]  # type: ignore[arg-type]
    if not folders:
        raise UsageError("runs: expected at least one folder that `pedra score --out` made")
    return [*map(RunReader, {folder.resolve(): folder for folder in folders}.values())]


def _shown_folder(run: RunReader, name: str) -> str:
    """As it was given, unless that tells where it lies."""
    return name if run.folder.is_absolute() or ".." in run.folder.parts else str(run.folder)


def _resamples(groups: Sequence[Clips], count: int, seed: int) -> Resamples:
    owners = defaultdict(set)
    kinds: dict[str, tuple[str, ...]] = {}
    for place, clips in enumerate(groups):
        for unit, *kind in zip(
            clips.unit, clips.scene, clips.density, clips.interaction, strict=True
        ):
            owners[unit].add(place)
            kinds.setdefault(unit, tuple(kind))
    if len(owners) * count > _MOST_WEIGHTS:
        raise UsageError(
            f"{count:,} resamples of {len(owners):,} prompts or clips are over the limit of "
            f"{_MOST_WEIGHTS:,} together; lower --resamples",
            code="too_large",
        )
    return Resamples({u: (frozenset(own), kinds[u]) for u, own in owners.items()}, count, seed)


def _checked(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"{name}: expected a whole number from {least} to {most}, got {value!r}")
    return int(value)


def compare(
    runs: Run | Iterable[Run],
    *,
    reference: Run | None = None,
    common: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Ranks the models of some stored runs. The options are those of `pedra compare`.

    `reference` is a run of real clips, for image to video. For text to video it is a file from
    `pedra reference`, or None for the figures that ship with the package.
    """
    (count, seed), opened = checked_bootstrap(resamples, seed), _opened(runs)
    place = None if reference is None else run_folder(reference)
    real_run = RunReader(place) if place and not Path(place).is_file() else None
    require_same_settings([*opened, *filter(None, [real_run])])
    all_real = real_clips(real_run) if real_run else None
    whole = models_of(opened, set(all_real.scene) if all_real else set())
    if len(whole) > _MOST_MODELS:
        raise UsageError(
            f"the runs have {len(whole):,} models, and the limit is {_MOST_MODELS}; the first "
            "folder of a clip is taken for its model, so name the models in a manifest",
            code="too_large",
        )
    models, real = whole, all_real and finished(all_real)
    warnings = [*cautions([*whole, *filter(None, [all_real])])]
    if real:
        models = image_to_video.in_real_scenes(models, real, warnings)
    if common:
        models = on_common_units([*map(finished, models)], warnings)
    models = with_sized_copies(with_missing(models, warnings))
    drawn = _resamples([*models, *filter(None, [real])], count, seed)
    if real:
        verdict = image_to_video.judge(models, real, drawn)
    else:
        crowds = load_reference(place)
        models = with_reward_inputs(models, crowds, warnings, common=common)
        verdict = text_to_video.judge(models, crowds, drawn)

    found, names = differences(verdict.series), run_names(opened)
    delivered = {clips.name: clips.where(~clips.is_missing) for clips in models}
    told = {
        name: {"run": _shown_folder(clips.run, names[clips.run]), "seconds": clips.seconds}
        | verdict.models[name]
        | {"counts": every.counts, "clips_compared": len(clips), "units": len(set(clips.unit))}
        | {"clips_missing": len(completed) - len(clips)}
        for (name, clips), completed, every in zip(delivered.items(), models, whole, strict=True)
    }
    # Of models that share a rank, the one that showed more is listed first.
    by_footage = sorted(delivered, key=lambda name: -round(delivered[name].column("seconds").sum()))
    scores = {name: verdict.series[name][verdict.ranked_by].value for name in by_footage}
    ranked = ranks(scores, found, verdict.ranked_by, sign=verdict.sign)
    return Comparison(
        protocol="image_to_video" if real else "text_to_video",
        ranked_by=verdict.ranked_by,
        bootstrap={"resamples": count, "seed": seed, "level": LEVEL, "common": bool(common)},
        models=[{"name": name} | rank | told[name] for name, rank in ranked.items()],
        differences=found,
        warnings=(*warnings, *verdict.warnings),
        _clips=delivered,
        _real=real or None,
        **verdict.overall,
    )
