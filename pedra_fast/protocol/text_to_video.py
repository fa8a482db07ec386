"""Each model beside real crowds, overall and by the kind of prompt."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..kernels.arrays import NDArray
from ..metrics import METRICS
from .bootstrap import Resamples, Series, mean_of
from .categories import AXES, DENSITIES
from .clips import Clips
from .details import details_of, shares_of, speed_density
from .figures import failures_by_height, figures_of, metric_means
from .reference import Matched, Reference
from .reward import realism
from .verdict import Verdict


class _Group(NamedTuple):
    series: dict[str, Series]
    real: Matched
    counts: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        return {"counts": self.counts, "metrics": figures_of(self.series), "real": self.real.ranges}


def realism_of(clips: Clips, reference: Reference) -> NDArray:
    """Each clip's. One that is missing or was not measured has 0, so that it cannot flatter its
    model."""
    means = clips.means()
    return realism(reference, means, means["seconds"], clips.is_ok)


def _matched(groups: Sequence[Clips], reference: Reference) -> Matched:
    def of_all(name: str) -> NDArray:
        return np.concatenate([own.column(name)[own.is_ok] for own in groups])

    sizes = {metric.name: of_all(f"{metric.name}_count") for metric in METRICS}
    seconds = float(np.median(of_all("seconds"))) if len(of_all("seconds")) else None
    return reference.matched(seconds, of_all("population_sum") / sizes["population"], sizes)


def _group(clips: Clips, reference: Reference, resamples: Resamples) -> _Group:
    weights = resamples.of(clips.unit.tolist())
    rewards = np.minimum(realism_of(clips, reference), clips.means()["ceiling"])
    series = {"realism": weights.mean(rewards, np.ones(len(clips)))}
    series |= metric_means(clips, weights)
    return _Group(series, _matched([clips], reference), clips.counts)


def _levels(clips: Clips, axis: str) -> dict[str, Clips]:
    parts = {level: clips.where(getattr(clips, axis) == level) for level in AXES[axis]}
    return {level: own for level, own in parts.items() if len(own)}


def _averaged(groups: Sequence[_Group], real: Matched) -> _Group:
    series = {name: mean_of([own.series[name] for own in groups]) for name in groups[0].series}
    counts = {status: sum(own.counts[status] for own in groups) for status in groups[0].counts}
    return _Group(series, real, counts)


def _population_rises(by_density: Mapping[str, _Group]) -> str | None:
    known = [by_density[d].series["population"] for d in DENSITIES if d in by_density]
    known = [own for own in known if own.value is not None]
    steps = [more.minus(fewer).figure(least=-np.inf) for fewer, more in pairwise(known)]
    if not steps:
        return None
    if not all((step["value"] or 0) > 0 for step in steps):
        return "no"
    return "yes" if all((step["low"] or 0) > 0 for step in steps) else "unclear"


def _by_kind(groups: Mapping[str, Mapping[str, _Group]]) -> dict[str, Any]:
    told = {
        f"by_{axis}": {level: own.to_dict() for level, own in levels.items()}
        for axis, levels in groups.items()
    }
    return told | {"population_rises": _population_rises(groups["density"])}


def judge(models: Sequence[Clips], reference: Reference, resamples: Resamples) -> Verdict:
    verdict = Verdict(ranked_by="realism", sign=1)
    parts = {own.name: {axis: _levels(own, axis) for axis in AXES} for own in models}
    groups = {
        name: {
            axis: {level: _group(own, reference, resamples) for level, own in levels.items()}
            for axis, levels in axes.items()
        }
        for name, axes in parts.items()
    }
    for clips in models:
        whole, weights = _group(clips, reference, resamples), resamples.of(clips.unit.tolist())
        details = details_of(clips, keeps_samples=False)
        whole.series["path_diversity"] = weights.mean(*details.diversity)
        verdict.series[clips.name] = whole.series
        judged = clips.means()["seconds"][clips.means()["ceiling"] > 0]
        verdict.models[clips.name] = (
            whole.to_dict()
            | _by_kind(groups[clips.name])
            | {
                "seconds_judged": float(np.median(judged)) if len(judged) else None,
                "clips_too_short": int(clips.is_ok.sum()) - len(judged),
                "by_height": failures_by_height(clips, weights),
                "speed_density": speed_density(*details.speeds, weights),
                "shares": shares_of([details.histograms]),
                "real_shares": whole.real.shares,
            }
        )
    average = {
        axis: {
            level: _averaged(
                [groups[name][axis][level] for name in having],
                _matched([parts[name][axis][level] for name in having], reference),
            )
            for level in levels
            if (having := [name for name in groups if level in groups[name][axis]])
        }
        for axis, levels in AXES.items()
    }
    lengths = [own.seconds for own in models if own.seconds]
    seconds = float(np.median(lengths)) if lengths else None
    verdict.overall = {"reference": reference.describe(seconds), "average": _by_kind(average)}
    verdict.warnings += reference.cautions(models[0].run.settings.metrics, lengths)
    return verdict
