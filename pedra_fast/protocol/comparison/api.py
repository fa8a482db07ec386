"""`compare`, from stored runs to a ranking."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from typing import Any, Literal, TypeAlias

from ...data import Notice
from ...errors import UsageError
from ...metrics.trajectories import EDGES
from ...pipeline import Scores
from ...runs.reader import RunReader, run_folder
from ..bootstrap import CONFIDENCE_LEVEL, Bootstrap, checked_bootstrap
from ..reference import load_reference
from . import image_to_video, text_to_video
from .checks import collect_user_metrics, comparability_warnings, require_same_settings
from .clips import ClipGroup
from .coverage import add_missing_clips, finished_clips, restrict_to_common_units
from .grouping import group_by_model, real_clips, run_names
from .imputation import borrow_events, impute_reward_inputs
from .ranking import paired_differences, rank_models

SCHEMA = 1
# These bound the memory: each unit has a weight in each resample, and each pair of models a test.
_MAX_WEIGHTS, _MAX_MODELS = 250_000_000, 100

RunLike: TypeAlias = str | PathLike[str] | Scores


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
    user_metrics: list[dict[str, Any]] = field(repr=False)
    warnings: tuple[Notice, ...]
    # The clips that were compared, for the report's examples.
    _clips: dict[str, ClipGroup] = field(repr=False, compare=False)  # by model
    _real: ClipGroup | None = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"schema": SCHEMA, **copy.deepcopy(public)} | {
            "warnings": [*map(asdict, self.warnings)],
            "edges": {name: edges.tolist() for name, edges in EDGES.items()},
        }


def compare(
    runs: RunLike | Iterable[RunLike],
    *,
    reference: RunLike | None = None,
    common: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Ranks the models of some stored runs. The options are those of `pedra compare`.

    `reference` is a run of real clips, for image to video. For text to video it is a file from
    `pedra reference`, or None for the reference that ships with the package.
    """
    resamples, seed = checked_bootstrap(resamples, seed)
    opened = _open_runs(runs)
    reference_path = None if reference is None else run_folder(reference)
    real_run = (
        RunReader(reference_path) if reference_path and not reference_path.is_file() else None
    )
    all_runs = [*opened, *filter(None, [real_run])]
    require_same_settings(all_runs)
    user_metrics = collect_user_metrics(all_runs)

    all_real = replace(real_clips(real_run), user_metrics=user_metrics) if real_run else None
    all_models = [
        replace(clips, user_metrics=user_metrics)
        for clips in group_by_model(opened, set(all_real.scene) if all_real else set())
    ]
    if len(all_models) > _MAX_MODELS:
        raise UsageError(
            f"the runs have {len(all_models):,} models, and the limit is {_MAX_MODELS}; the first "
            "folder of a clip is taken for its model, so name the models in a manifest",
            code="too_large",
        )
    models, real = all_models, all_real and finished_clips(all_real)
    warnings = [*comparability_warnings([*all_models, *filter(None, [all_real])])]
    if real:
        models = image_to_video.restrict_to_real_scenes(models, real, warnings)
    if common:
        models = restrict_to_common_units([*map(finished_clips, models)], warnings)
    models = borrow_events(add_missing_clips(models, warnings))

    bootstrap = _bootstrap([*models, *filter(None, [real])], resamples, seed)
    if real:
        result = image_to_video.evaluate(models, real, bootstrap)
    else:
        crowds = load_reference(reference_path)
        models = impute_reward_inputs(models, crowds, warnings, common=common)
        result = text_to_video.evaluate(models, crowds, bootstrap)

    # Users' metrics are not tested: a larger family would change the p-values, and so the ranks.
    differences = paired_differences(result.statistics, skip={m.name for m in user_metrics})
    names = run_names(opened)
    delivered = {clips.name: clips.where(~clips.is_missing) for clips in models}
    documents = {
        name: {"run": _displayed_folder(clips.run, names[clips.run]), "seconds": clips.seconds}
        | result.models[name]
        | {"counts": whole.counts, "clips_compared": len(clips), "units": len(set(clips.unit))}
        | {"clips_missing": len(due) - len(clips)}
        for (name, clips), due, whole in zip(delivered.items(), models, all_models, strict=True)
    }
    # Among models of equal rank, the one with more seconds of video is listed first.
    order = sorted(delivered, key=lambda name: -round(delivered[name].column("seconds").sum()))
    scores = {name: result.statistics[name][result.ranked_by].value for name in order}
    ranks = rank_models(scores, differences, result.ranked_by, sign=result.sign)
    return Comparison(
        protocol="image_to_video" if real else "text_to_video",
        ranked_by=result.ranked_by,
        bootstrap={
            "resamples": resamples,
            "seed": seed,
            "level": CONFIDENCE_LEVEL,
            "common": bool(common),
        },
        models=[{"name": name} | rank | documents[name] for name, rank in ranks.items()],
        differences=differences,
        user_metrics=[
            {"name": m.name, "unit": m.unit, "direction": m.direction} for m in user_metrics
        ],
        warnings=(*warnings, *result.warnings),
        _clips=delivered,
        _real=real or None,
        **result.overall,
    )


def _open_runs(runs: RunLike | Iterable[RunLike]) -> list[RunReader]:
    is_single = isinstance(runs, str | PathLike) or not isinstance(runs, Iterable)
    folders = [*map(run_folder, [runs] if is_single else runs)]  # type: ignore[arg-type]
    if not folders:
        raise UsageError("runs: expected at least one folder that `pedra score --out` made")
    return [*map(RunReader, {folder.resolve(): folder for folder in folders}.values())]


def _displayed_folder(run: RunReader, name: str) -> str:
    """The folder as it was given, unless that reveals the folders above it."""
    return name if run.folder.is_absolute() or ".." in run.folder.parts else str(run.folder)


def _bootstrap(groups: Sequence[ClipGroup], resamples: int, seed: int) -> Bootstrap:
    """Stratified by the groups that have a unit, and by its scene and category."""
    groups_of_unit = defaultdict(set)
    categories: dict[str, tuple[str, ...]] = {}
    for index, clips in enumerate(groups):
        for unit, *category in zip(
            clips.unit, clips.scene, clips.density, clips.interaction, strict=True
        ):
            groups_of_unit[unit].add(index)
            categories.setdefault(unit, tuple(category))
    if len(categories) * resamples > _MAX_WEIGHTS:
        raise UsageError(
            f"{resamples:,} resamples of {len(categories):,} prompts or clips are over the limit "
            f"of {_MAX_WEIGHTS:,} together; lower --resamples",
            code="too_large",
        )
    strata = {unit: (frozenset(groups_of_unit[unit]), categories[unit]) for unit in categories}
    return Bootstrap(strata, resamples, seed)
