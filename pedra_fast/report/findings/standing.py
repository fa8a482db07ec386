"""What the top of the page says: which model leads, how surely, and where each fails."""

from typing import Literal, NamedTuple

from ...metrics import METRICS, Metric
from ...protocol.comparison import Comparison
from ...protocol.distances import COMPARED
from ..grid_cells import Json
from ..page.drawing import round_ticks


class Scale(NamedTuple):
    """The axis of the ranking's error bars."""

    ticks: list[float]

    def at(self, value: float) -> str:
        return f"{100 * value / self.ticks[-1]:.2f}%"


class Finding(NamedTuple):
    """One metric of one model."""

    value: float
    real: tuple[float, float] | None  # the range of real crowds, or of the floor
    fault: Literal["high", "low", "far"] | None
    is_plain: bool = False  # an EMD that could not be normalised


def score_of(model: Json) -> Json:
    score: Json = model["mean_emd"] if "mean_emd" in model else model["metrics"]["realism"]
    return score


def scale_of(found: Comparison) -> Scale:
    scores = map(score_of, found.models)
    top = max(own.get(end) or 0 for own in scores for end in ("value", "high", "floor_high"))
    return Scale(round_ticks(0, 1 if found.protocol == "text_to_video" else top or 1, 5))


def rivals_of_first(found: Comparison) -> list[str]:
    """The ranked models that the first is not surely ahead of."""
    first, *others = found.models
    settled = [
        {own["a"], own["b"]}
        for own in found.differences
        if own["real"] and own["figure"] == found.ranked_by
    ]
    names = (own["name"] for own in others if own["rank"])
    return [name for name in names if {first["name"], name} not in settled]


def _beside_range(figure: Json, real: Json | None, *, is_low_fine: bool) -> Finding | None:
    """A fault needs the whole interval outside the range."""
    if figure["value"] is None or not real:
        return None if figure["value"] is None else Finding(figure["value"], None, None)
    finding = Finding(figure["value"], (real["low"], real["high"]), None)
    if figure["low"] is not None and figure["low"] > real["high"]:
        return finding._replace(fault="high")
    if not is_low_fine and figure["high"] is not None and figure["high"] < real["low"]:
        return finding._replace(fault="low")
    return finding


def _beside_floor(emd: Json) -> Finding | None:
    own = emd["plain"] if emd["value"] is None else emd
    if own["value"] is None:
        return None
    floor = None if own["floor_high"] is None else (0, own["floor_high"])
    return Finding(own["value"], floor, "far" if own["above_floor"] else None, own is not emd)


def _finding(model: Json, name: str) -> Finding | None:
    if "emd" in model:
        return _beside_floor(model["emd"][name])
    # Real people collide so rarely that a small sample of them often has no collision either.
    is_low_fine = name == "collision"
    return _beside_range(model["metrics"][name], model["real"].get(name), is_low_fine=is_low_fine)


def findings_of(found: Comparison) -> dict[Metric, list[Finding | None]]:
    """For each metric that some model has, the models' in their order."""
    metrics = (metric for metric in METRICS if metric.name in COMPARED)
    every = {metric: [_finding(own, metric.name) for own in found.models] for metric in metrics}
    return {metric: own for metric, own in every.items() if any(own)}
