"""Each model against the real continuations of its start frames, scene by scene."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data import Notice
from ..errors import UsageError
from .bootstrap import Resamples, Series, mean_of
from .clips import Clips
from .details import details_of, shares_of, speed_density
from .distances import COMPARED, Distance, distances, mean_distance, side_of
from .figures import failures_by_height, figures_of, metric_means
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

    def to_dict(self) -> dict[str, Any]:
        told = {"counts": self.clips.counts, **self.sizes, "metrics": figures_of(self.series)}
        emd = {
            name: self.normalised[name].to_dict() | {"plain": own.to_dict()}
            for name, own in self.plain.items()
        }
        return told | ({"emd": emd} if emd else {})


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
    return {"mean_emd": overall.found} | series, {"mean_emd": overall.to_dict(), "emd": told}


def _by_scene(clips: Clips) -> dict[str, Clips]:
    return {scene: clips.where(clips.scene == scene) for scene in sorted(set(clips.scene))}


def in_real_scenes(model: Clips, real: Clips, warnings: list[Notice]) -> Clips:
    scenes, own = set(real.scene), set(model.scene)
    if not scenes & own:
        raise UsageError(
            f"{model.run.folder}: {model.name} has none of the scenes of {real.run.folder} "
            f"({', '.join(sorted(scenes))[:200]}); label each clip's scene, by a manifest or its "
            "folder, and score it again",
            code="no_common_scene",
        )
    for names, problem in (
        (own - scenes, "has clips of scenes that have no real ones, which are left out"),
        (scenes - own, "lacks some scenes, so its means are over the others"),
    ):
        if listed := ", ".join(name or "(no label)" for name in sorted(names)):
            warnings.append(Notice("other_scenes", f"{model.name} {problem}: {listed[:200]}"))
    return model.where(np.isin(model.scene, [*scenes]))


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
        "its means skip that, which may flatter it"
    )
    return [Notice("missing_samples", message)] * bool(lacking)


def judge(models: Sequence[Clips], real: Clips, resamples: Resamples) -> Verdict:
    verdict = Verdict(ranked_by="mean_emd", sign=-1)
    truth = {scene: _Scene(own, resamples) for scene, own in _by_scene(real).items()}
    of_real = _over_scenes(real, truth, resamples)[1]
    verdict.overall = {"reference": {"name": real.run.name, "seconds": real.seconds} | of_real}
    verdict.warnings += _cautions("the real clips", truth)
    for clips in models:
        scenes = {s: _Scene(own, resamples, truth[s]) for s, own in _by_scene(clips).items()}
        means, told = _over_scenes(clips, scenes, resamples)
        series, emd = _emd_over_scenes(list(scenes.values()))
        as_they_are = {name: own for name, own in means.items() if name not in COMPARED}
        verdict.series[clips.name] = series | as_they_are
        real_shares = shares_of([truth[scene].details.histograms for scene in scenes])
        verdict.models[clips.name] = emd | told | {"real_shares": real_shares}
        verdict.warnings += _cautions(clips.name, scenes) + _missing(clips.name, scenes, truth)
    return verdict
