"""Each model against the real continuations of its start frames, scene by scene."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import Notice
from ..errors import UsageError
from ..kernels.arrays import NDArray
from .bootstrap import Resamples, Series, mean_of
from .charges import Bounds, Charges, bounds_of
from .clips import Clips
from .details import details_of, shares_of, speed_density
from .distances import COMPARED, Distance, distances, mean_distance, pools_of, side_of
from .figures import failures_by_height, figures_of, metric_means
from .lengths import short_clips_warning, short_continuations
from .paths import errors
from .verdict import Verdict

ENOUGH_TRAJECTORIES, ENOUGH_DETECTIONS = 150, 1500
# The columns of the paper's table. Their mean ranks the models.
RANKED = (
    "velocity",
    "acceleration",
    "distance",
    "collision",
    "population",
    "flow",
    "disappearance",
)


class _Scene:
    """One model's clips of it, or the real ones."""

    def __init__(self, clips: Clips, resamples: Resamples, real: "_Scene | None" = None) -> None:
        self.clips, weights = clips, resamples.of(clips.unit.tolist())
        self.details = details = details_of(clips, keeps_samples=True)
        self.side = side_of(clips, details, weights)
        real_paths = (real or self).details.paths
        self.series = metric_means(clips, weights) | {
            "path_error": weights.mean(
                *errors(details.paths, real_paths, len(clips), are_real=real is None)
            ),
            "path_diversity": weights.mean(*details.diversity),
        }
        self.plain: dict[str, Distance] = {}
        self.normalised: dict[str, Distance] = {}
        if real:
            seed = resamples.seed + 1 + zlib.crc32(real.clips.scene[0].encode(errors="replace"))
            self.plain, self.normalised = distances(self.side, real.side, seed)
        self.sizes = _sizes(clips)

    def bounds(self, real: "_Scene") -> dict[str, Bounds]:
        pools, units = (
            pools_of(self.clips, self.details, np.arange(len(self.clips))),
            self.clips.unit,
        )
        return {name: bounds_of(pools[name], real.side.pools[name], units) for name in RANKED}

    def to_dict(self) -> dict[str, Any]:
        told = {"counts": self.clips.counts, **self.sizes, "metrics": figures_of(self.series)}
        emd = {
            name: self.normalised[name].to_dict() | {"plain": own.to_dict()}
            for name, own in self.plain.items()
        }
        return told | ({"emd": emd} if emd else {})


class _Measured(NamedTuple):
    """What the ranking needs of one model's `_Scene`, whose samples are too large to keep."""

    clips: Clips
    is_lost: NDArray  # missing, not measured or too short
    normalised: dict[str, Distance]
    bounds: dict[str, Bounds]


def _sizes(clips: Clips) -> dict[str, Any]:
    """Where a file has no scores, filled rows cannot be told from detected ones."""
    scored = clips.column("mot_confidence_count")
    detections = int(np.where(scored > 0, scored, clips.column("population_sum")).sum())
    tracks = int(clips.column("velocity_count").sum())
    enough = tracks >= ENOUGH_TRAJECTORIES or detections >= ENOUGH_DETECTIONS
    return {"trajectories": tracks, "detections": detections, "enough": enough}


def _over_scenes(
    clips: Clips, scenes: Mapping[str, _Scene], resamples: Resamples
) -> tuple[dict[str, Series], dict[str, Any]]:
    parts = list(scenes.values())
    series = {
        name: mean_of([own.series[name] for own in parts], are_independent=True)
        for name in parts[0].series
    }
    in_order = np.concatenate([own.clips.unit for own in parts]).tolist()
    sums, counts = (np.concatenate([own.details.speeds[i] for own in parts]) for i in (0, 1))
    return series, {
        "counts": clips.counts,
        "metrics": figures_of(series),
        "scenes": {name: own.to_dict() for name, own in scenes.items()},
        "by_height": failures_by_height(clips, resamples.of(clips.unit.tolist())),
        "speed_density": speed_density(sums, counts, resamples.of(in_order)),
        "shares": shares_of([own.details.histograms for own in parts]),
    }


def _emd_over_scenes(scenes: Sequence[_Scene]) -> tuple[dict[str, Series], dict[str, Any]]:
    means, told, series = {}, {}, {}
    for name in COMPARED:
        each = [own.normalised[name] for own in scenes]
        means[name] = mean_distance(each, are_independent=True)
        plain = mean_distance([own.plain[name] for own in scenes], are_independent=True)
        skipped = sum(own.found.value is None for own in each)
        told[name] = means[name].to_dict() | {"plain": plain.to_dict(), "scenes_skipped": skipped}
        series[name] = (plain if skipped == len(each) else means[name]).found
    overall = mean_distance([means[name] for name in RANKED], are_independent=False)
    return series, {"measured_emd": overall.to_dict(), "emd": told}


def _charged(
    models: Sequence[_Measured], real: _Scene, resamples: Resamples
) -> list[dict[str, Distance]]:
    """In one scene, each model's normalised EMDs with the charges for what it lost."""
    charged, of_real = [dict(model.normalised) for model in models], real.bounds(real)
    for name in RANKED:
        pool, needs_size = real.side.pools[name], name == "disappearance"
        deviation = pool.deviations(real.side.weights.of_units[:1])[0]
        if np.isnan(deviation) or (needs_size and not any(m.clips.has_boxes.any() for m in models)):
            continue
        charges = Charges([model.bounds[name] for model in models], of_real[name], deviation)
        for (clips, is_lost, *_), emds in zip(models, charged, strict=True):
            is_unknown = clips.is_ok & ~clips.has_events & needs_size
            # For all that is known, every track vanished, or none.
            least = (50 + abs(np.average(pool.values, weights=pool.mass) - 50)) * is_unknown.any()
            found, weights = emds[name].found, resamples.of(clips.unit.tolist())
            found = charges.charged(found, clips.unit, is_lost | is_unknown, weights, least)
            emds[name] = emds[name]._replace(found=found)
    return charged


def _mean_emds(
    measured: Mapping[str, Mapping[str, _Measured]],
    truth: Mapping[str, _Scene],
    resamples: Resamples,
) -> list[Distance]:
    """`measured` is by model and then by scene."""
    scenes: dict[str, list[dict[str, Distance]]] = {model: [] for model in measured}
    for scene, real in truth.items():
        models = {model: of[scene] for model, of in measured.items() if scene in of}
        for model, emds in zip(models, _charged([*models.values()], real, resamples), strict=True):
            scenes[model].append(emds)
    return [
        mean_distance(
            [mean_distance([emds[name] for emds in each], are_independent=True) for name in RANKED],
            are_independent=False,
        )
        for each in scenes.values()
    ]


def _by_scene(clips: Clips) -> dict[str, Clips]:
    return {scene: clips.where(clips.scene == scene) for scene in sorted(set(clips.scene))}


def in_real_scenes(models: Sequence[Clips], real: Clips, warnings: list[Notice]) -> list[Clips]:
    scenes = set(real.scene)

    def warn(problem: str, names: set[str]) -> None:
        if listed := ", ".join(name or "(no label)" for name in sorted(names)):
            warnings.append(Notice("other_scenes", f"{problem}: {listed[:200]}"))

    for model in models:
        if scenes.isdisjoint(model.scene):
            raise UsageError(
                f"{model.run.folder}: {model.name} has none of the scenes of {real.run.folder} "
                f"({', '.join(sorted(scenes))[:200]}); label each clip's scene, by a manifest or "
                "its folder, and score it again",
                code="no_common_scene",
            )
        problem = "has clips of scenes that have no real ones, which are left out"
        warn(f"{model.name} {problem}", set(model.scene) - scenes)
    unused = scenes.difference(*(model.scene for model in models))
    warn("no model has these scenes, so the means are over the others", unused)
    return [model.where(np.isin(model.scene, [*scenes])) for model in models]


def _cautions(name: str, scenes: Mapping[str, _Scene]) -> list[Notice]:
    notices = []
    if thin := [scene or "(no label)" for scene, own in scenes.items() if not own.sizes["enough"]]:
        message = (
            f"{name}: under the paper's {ENOUGH_TRAJECTORIES} trajectories or "
            f"{ENOUGH_DETECTIONS:,} detections in {', '.join(thin)[:200]}; add clips"
        )
        notices.append(Notice("too_few_trajectories", message))
    return notices


def _missing(name: str, scenes: Mapping[str, _Scene], real: Mapping[str, _Scene]) -> list[Notice]:
    lacking = {
        metric
        for scene, own in scenes.items()
        for metric in RANKED
        if len(real[scene].side.pools[metric].values) and not len(own.side.pools[metric].values)
    }
    message = (
        f"{name}: has no {', '.join(sorted(lacking))} in a scene where the real clips do; "
        "mean_emd takes the worst case, or skips what no model's kind of input can give"
    )
    return [Notice("missing_samples", message)] * bool(lacking)


def _unmeasurable_as_real(clips: Clips, real: Clips) -> NDArray:
    """Where the real clip shows nobody, so does a faithful continuation."""
    real = real.where(real.column("status") == "unmeasurable")
    causes = set(zip(real.unit, real.column("reason_code"), strict=True))
    return np.array(
        [c in causes for c in zip(clips.unit, clips.column("reason_code"), strict=True)]
    )


def judge(models: Sequence[Clips], real: Clips, resamples: Resamples) -> Verdict:
    verdict = Verdict(ranked_by="mean_emd", sign=-1)
    truth = {scene: _Scene(own, resamples) for scene, own in _by_scene(real).items()}
    of_real = _over_scenes(real, truth, resamples)[1]
    verdict.overall = {"reference": {"name": real.run.name, "seconds": real.seconds} | of_real}
    verdict.warnings += _cautions("the real clips", truth)
    measured = {}
    for clips, is_short in zip(models, short_continuations(models, real), strict=True):
        is_lost = is_short | ~(clips.is_ok | _unmeasurable_as_real(clips, real))
        scenes = {s: _Scene(own, resamples, truth[s]) for s, own in _by_scene(clips).items()}
        means, told = _over_scenes(clips, scenes, resamples)
        series, emd = _emd_over_scenes(list(scenes.values()))
        as_they_are = {name: own for name, own in means.items() if name not in COMPARED}
        verdict.series[clips.name] = series | as_they_are
        real_shares = shares_of([truth[scene].details.histograms for scene in scenes])
        lost = {"clips_too_short": int(is_short.sum()), "clips_charged": int(is_lost.sum())}
        verdict.models[clips.name] = emd | lost | told | {"real_shares": real_shares}
        verdict.warnings += _cautions(clips.name, scenes) + _missing(clips.name, scenes, truth)
        verdict.warnings += short_clips_warning(
            clips, is_short, "cut the real clips to that length"
        )
        measured[clips.name] = {
            name: _Measured(
                scene.clips,
                is_lost[clips.scene == name],
                scene.normalised,
                scene.bounds(truth[name]),
            )
            for name, scene in scenes.items()
        }
    for clips, emd_of_all in zip(models, _mean_emds(measured, truth, resamples), strict=True):
        if not clips.is_ok.any():  # charges alone would be a number about nothing
            nothing = Series(np.full(1 + resamples.count, np.nan), 0)
            emd_of_all = Distance(nothing, nothing)
        name = clips.name
        verdict.series[name] = {"mean_emd": emd_of_all.found} | verdict.series[name]
        verdict.models[name] = {"mean_emd": emd_of_all.to_dict()} | verdict.models[name]
    return verdict
