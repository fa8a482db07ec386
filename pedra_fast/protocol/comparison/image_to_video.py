"""The image-to-video protocol: each model's EMD to the real continuations of its start frames,
scene by scene."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data import Notice
from ...errors import UsageError
from ...kernels.arrays import NDArray
from ..bootstrap import Bootstrap, BootstrapStatistic, mean_statistic
from .clips import ClipGroup
from .coverage import short_clips_warning, short_continuations
from .emd import (
    EMD_METRICS,
    EmdEstimate,
    clustered_samples,
    estimate_emds,
    mean_emd,
    resampled_clips,
)
from .imputation import EmdBounds, LostClipPenalty, emd_bounds
from .paths import path_error
from .ranking import ProtocolResult
from .statistics import (
    confidence_intervals,
    failures_by_height,
    metric_means,
    pooled_histograms,
    speed_density,
    summarize_trajectories,
)

# The paper asks for one or the other in each scene.
MIN_TRAJECTORIES, MIN_DETECTIONS = 150, 1500
# The columns of the paper's table. The mean of their EMDs ranks the models.
RANKED_METRICS = (
    "velocity",
    "acceleration",
    "distance",
    "collision",
    "population",
    "flow",
    "disappearance",
)


class _SceneResult:
    """One model's clips of a scene, compared with `real`; or the real clips themselves."""

    def __init__(
        self, clips: ClipGroup, bootstrap: Bootstrap, real: "_SceneResult | None" = None
    ) -> None:
        self.clips, weights = clips, bootstrap.of(clips.unit.tolist())
        self.summary = summary = summarize_trajectories(clips, keep_samples=True)
        self.resampled = resampled_clips(clips, summary, weights)
        real_paths = (real or self).summary.paths
        errors = path_error(summary.paths, real_paths, len(clips), leave_clip_out=real is None)
        self.statistics = metric_means(clips, weights) | {
            "path_error": weights.mean(*errors),
            "path_diversity": weights.mean(*summary.diversity),
        }
        self.plain: dict[str, EmdEstimate] = {}
        self.normalised: dict[str, EmdEstimate] = {}
        if real:
            seed = bootstrap.seed + 1 + zlib.crc32(real.clips.scene[0].encode(errors="replace"))
            self.plain, self.normalised = estimate_emds(self.resampled, real.resampled, seed)
        self.sizes = _sample_sizes(clips)

    def bounds(self, real: "_SceneResult") -> dict[str, EmdBounds]:
        by_clip = clustered_samples(self.clips, self.summary, np.arange(len(self.clips)))
        return {
            name: emd_bounds(by_clip[name], real.resampled.samples[name], self.clips.unit)
            for name in RANKED_METRICS
        }

    def has_sample(self, metric: str) -> bool:
        return len(self.resampled.samples[metric].values) > 0

    def to_dict(self) -> dict[str, Any]:
        metrics = confidence_intervals(self.statistics)
        document = {"counts": self.clips.counts, **self.sizes, "metrics": metrics}
        emd = {
            name: self.normalised[name].to_dict() | {"plain": plain.to_dict()}
            for name, plain in self.plain.items()
        }
        return document | ({"emd": emd} if emd else {})


class _SceneEmds(NamedTuple):
    """What the ranking needs of a `_SceneResult`, whose samples are too large to keep."""

    clips: ClipGroup
    is_lost: NDArray  # missing, not measured or too short
    normalised: dict[str, EmdEstimate]
    bounds: dict[str, EmdBounds]


def evaluate(models: Sequence[ClipGroup], real: ClipGroup, bootstrap: Bootstrap) -> ProtocolResult:
    result = ProtocolResult(ranked_by="mean_emd", sign=-1)
    truth = {scene: _SceneResult(clips, bootstrap) for scene, clips in _split(real).items()}
    _, document = _average_scenes(real, truth, bootstrap)
    result.overall = {"reference": {"name": real.run.name, "seconds": real.seconds} | document}
    result.warnings += _small_sample_warning("the real clips", truth)
    scene_emds = {}
    for clips, is_short in zip(models, short_continuations(models, real), strict=True):
        is_lost = is_short | ~(clips.is_ok | _unmeasurable_like_real(clips, real))
        scenes = {s: _SceneResult(c, bootstrap, truth[s]) for s, c in _split(clips).items()}
        means, document = _average_scenes(clips, scenes, bootstrap)
        emds, emd_document = _average_emds(list(scenes.values()))
        without_emd = {name: mean for name, mean in means.items() if name not in EMD_METRICS}
        result.statistics[clips.name] = emds | without_emd
        result.models[clips.name] = (
            emd_document
            | {"clips_too_short": int(is_short.sum()), "clips_charged": int(is_lost.sum())}
            | document
            | {"real_shares": pooled_histograms([truth[s].summary.histograms for s in scenes])}
        )
        result.warnings += _small_sample_warning(clips.name, scenes)
        result.warnings += _missing_sample_warning(clips.name, scenes, truth)
        result.warnings += short_clips_warning(clips, is_short, "cut the real clips to that length")
        scene_emds[clips.name] = {
            name: _SceneEmds(
                scene.clips,
                is_lost[clips.scene == name],
                scene.normalised,
                scene.bounds(truth[name]),
            )
            for name, scene in scenes.items()
        }
    for clips, score in zip(models, _ranking_emds(scene_emds, truth, bootstrap), strict=True):
        if not clips.is_ok.any():  # charges alone say nothing about the model
            undefined = BootstrapStatistic(np.full(1 + bootstrap.resamples, np.nan), 0)
            score = EmdEstimate(undefined, undefined)
        name = clips.name
        result.statistics[name] = {"mean_emd": score.observed} | result.statistics[name]
        result.models[name] = {"mean_emd": score.to_dict()} | result.models[name]
    return result


def restrict_to_real_scenes(
    models: Sequence[ClipGroup], real: ClipGroup, warnings: list[Notice]
) -> list[ClipGroup]:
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


def _split(clips: ClipGroup) -> dict[str, ClipGroup]:
    return {scene: clips.where(clips.scene == scene) for scene in sorted(set(clips.scene))}


def _sample_sizes(clips: ClipGroup) -> dict[str, Any]:
    # In a file without confidences, interpolated rows cannot be told from detected ones.
    scored = clips.column("mot_confidence_count")
    detections = int(np.where(scored > 0, scored, clips.column("population_sum")).sum())
    tracks = int(clips.column("velocity_count").sum())
    enough = tracks >= MIN_TRAJECTORIES or detections >= MIN_DETECTIONS
    return {"trajectories": tracks, "detections": detections, "enough": enough}


def _unmeasurable_like_real(clips: ClipGroup, real: ClipGroup) -> NDArray:
    """If the real clip shows nobody, so does a faithful continuation."""
    real = real.where(real.column("status") == "unmeasurable")
    causes = set(zip(real.unit, real.column("reason_code"), strict=True))
    return np.array(
        [cause in causes for cause in zip(clips.unit, clips.column("reason_code"), strict=True)]
    )


def _average_scenes(
    clips: ClipGroup, scenes: Mapping[str, _SceneResult], bootstrap: Bootstrap
) -> tuple[dict[str, BootstrapStatistic], dict[str, Any]]:
    """The means over scenes, and the JSON of a model or of the real clips."""
    results = list(scenes.values())
    means = {
        name: mean_statistic([scene.statistics[name] for scene in results], independent=True)
        for name in results[0].statistics
    }
    units_by_scene = np.concatenate([scene.clips.unit for scene in results]).tolist()
    sums, counts = (np.concatenate([scene.summary.speeds[i] for scene in results]) for i in (0, 1))
    return means, {
        "counts": clips.counts,
        "metrics": confidence_intervals(means),
        "scenes": {name: scene.to_dict() for name, scene in scenes.items()},
        "by_height": failures_by_height(clips, bootstrap.of(clips.unit.tolist())),
        "speed_density": speed_density(sums, counts, bootstrap.of(units_by_scene)),
        "shares": pooled_histograms([scene.summary.histograms for scene in results]),
    }


def _average_emds(
    scenes: Sequence[_SceneResult],
) -> tuple[dict[str, BootstrapStatistic], dict[str, Any]]:
    """Each metric's EMD as a mean over scenes, and the JSON. The statistic is the plain EMD if no
    scene has a normalised one."""
    means, document, statistics = {}, {}, {}
    for name in EMD_METRICS:
        normalised = [scene.normalised[name] for scene in scenes]
        means[name] = mean = mean_emd(normalised, independent=True)
        plain = mean_emd([scene.plain[name] for scene in scenes], independent=True)
        skipped = sum(emd.observed.value is None for emd in normalised)
        document[name] = mean.to_dict() | {"plain": plain.to_dict(), "scenes_skipped": skipped}
        statistics[name] = (plain if skipped == len(scenes) else mean).observed
    overall = mean_emd([means[name] for name in RANKED_METRICS], independent=False)
    return statistics, {"measured_emd": overall.to_dict(), "emd": document}


def _ranking_emds(
    scene_emds: Mapping[str, Mapping[str, _SceneEmds]],
    truth: Mapping[str, _SceneResult],
    bootstrap: Bootstrap,
) -> list[EmdEstimate]:
    """Each model's `mean_emd`: the mean over scenes and metrics, with the charges for lost clips.
    `scene_emds` is by model and then by scene."""
    charged: dict[str, list[dict[str, EmdEstimate]]] = {model: [] for model in scene_emds}
    for scene, real in truth.items():
        models = {model: scenes[scene] for model, scenes in scene_emds.items() if scene in scenes}
        in_scene = _charge_lost_clips([*models.values()], real, bootstrap)
        for model, emds in zip(models, in_scene, strict=True):
            charged[model].append(emds)
    return [
        mean_emd(
            [mean_emd([s[name] for s in scenes], independent=True) for name in RANKED_METRICS],
            independent=False,
        )
        for scenes in charged.values()
    ]


def _charge_lost_clips(
    models: Sequence[_SceneEmds], real: _SceneResult, bootstrap: Bootstrap
) -> list[dict[str, EmdEstimate]]:
    """Each model's normalised EMDs in one scene, with the charges for its lost clips."""
    charged, real_bounds = [dict(model.normalised) for model in models], real.bounds(real)
    for name in RANKED_METRICS:
        sample, needs_size = real.resampled.samples[name], name == "disappearance"
        real_std = sample.std(real.resampled.weights.unit_weights[:1])[0]
        if np.isnan(real_std) or (needs_size and not any(m.clips.has_boxes.any() for m in models)):
            continue
        penalty = LostClipPenalty([m.bounds[name] for m in models], real_bounds[name], real_std)
        for (clips, is_lost, *_), emds in zip(models, charged, strict=True):
            lacks_events = clips.is_ok & ~clips.has_events & needs_size
            # Without events, every track may have vanished, or none.
            worst_case = 50 + abs(np.average(sample.values, weights=sample.mass) - 50)
            observed = penalty.apply(
                emds[name].observed,
                clips.unit,
                is_lost | lacks_events,
                bootstrap.of(clips.unit.tolist()),
                min_charge=worst_case * lacks_events.any(),
            )
            emds[name] = emds[name]._replace(observed=observed)
    return charged


def _small_sample_warning(name: str, scenes: Mapping[str, _SceneResult]) -> Iterator[Notice]:
    if small := [s or "(no label)" for s, result in scenes.items() if not result.sizes["enough"]]:
        message = (
            f"{name}: under the paper's {MIN_TRAJECTORIES} trajectories or "
            f"{MIN_DETECTIONS:,} detections in {', '.join(small)[:200]}; add clips"
        )
        yield Notice("too_few_trajectories", message)


def _missing_sample_warning(
    name: str, scenes: Mapping[str, _SceneResult], truth: Mapping[str, _SceneResult]
) -> Iterator[Notice]:
    missing = {
        metric
        for scene, result in scenes.items()
        for metric in RANKED_METRICS
        if truth[scene].has_sample(metric) and not result.has_sample(metric)
    }
    if missing:
        message = (
            f"{name}: has no {', '.join(sorted(missing))} in a scene where the real clips do; "
            "mean_emd takes the worst case, or skips what no model's kind of input can give"
        )
        yield Notice("missing_samples", message)
