"""What a comparison needs from the clips' rows. One pass over a run gives it all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.columns import group_of_rows
from ..kernels.arrays import NDArray
from ..metrics.trajectories import (
    DENSITY_EDGES,
    EDGES,
    GRADED,
    RaggedSample,
    sample_trajectories,
    speed_by_density,
)
from .bootstrap import Weights
from .clips import Clips
from .paths import Paths, diversity, joined, paths_of
from .reference import FEWEST_ROWS


@dataclass(frozen=True, kw_only=True)
class Details:
    histograms: dict[str, NDArray]
    speeds: tuple[NDArray, NDArray]  # each clip's sums and counts, by density
    diversity: tuple[NDArray, NDArray]
    # Only where they were asked for:
    samples: dict[str, tuple[NDArray, NDArray]]  # the values, and the clip of each
    paths: Paths


def _populations(clips: Clips) -> tuple[NDArray, RaggedSample]:
    """Of the clips with boxes, where people who have no place on the ground count too."""
    places = np.flatnonzero(clips.column("population_count"))
    counted = {place: clips.run.population(int(clips.row[place])) for place in places.tolist()}
    known = {place: own for place, own in counted.items() if own is not None}
    values = np.concatenate([np.zeros(0), *known.values()])
    return np.array([*known], int), RaggedSample(values, np.cumsum([0, *map(len, known.values())]))


def details_of(clips: Clips, *, keeps_samples: bool) -> Details:
    settings, count = clips.run.settings.metrics, len(clips)
    histograms = {name: np.zeros(len(edges)) for name, edges in EDGES.items()}
    kept: dict[str, list[tuple[NDArray, NDArray]]] = {name: [] for name in GRADED}
    speeds, varied, all_paths = np.zeros((2, count, len(DENSITY_EDGES))), np.zeros((2, count)), []

    def add(name: str, values: NDArray, owner: NDArray) -> None:
        histograms[name] += RaggedSample(values, np.array([0, len(values)])).per_bin(EDGES[name])[0]
        kept[name].append((values, owner) if keeps_samples else (np.zeros(0), np.zeros(0, int)))

    with_boxes, population = _populations(clips)
    for name in GRADED:
        add(name, np.zeros(0), np.zeros(0, int))
    add("population", population.values, with_boxes[group_of_rows(population.offsets)])
    for places, batch in clips.trajectories():
        samples = sample_trajectories(batch, settings)
        for name in GRADED:
            values, owner = samples[name].values, places[group_of_rows(samples[name].offsets)]
            is_new = ~np.isin(owner, with_boxes) if name == "population" else slice(None)
            add(name, values[is_new], owner[is_new])
        speeds[:, places] = speed_by_density(samples)
        own = zip(batch, places.tolist(), strict=True)
        paths = joined([paths_of(clip, place, settings.min_duration) for clip, place in own])
        varied += diversity(paths, count)
        all_paths += [paths] * keeps_samples
    return Details(
        histograms=histograms,
        speeds=(speeds[0], speeds[1]),
        diversity=(varied[0], varied[1]),
        samples={
            name: (np.concatenate([v for v, _ in own]), np.concatenate([c for _, c in own]))
            for name, own in kept.items()
        },
        paths=joined(all_paths),
    )


def shares_of(histograms: list[dict[str, NDArray]]) -> dict[str, list[float] | None]:
    totals = {name: np.sum([own[name] for own in histograms], axis=0) for name in EDGES}
    return {name: (own / own.sum()).tolist() if own.sum() else None for name, own in totals.items()}


def speed_density(sums: NDArray, counts: NDArray, weights: Weights) -> list[dict[str, Any]]:
    ends = [*DENSITY_EDGES[1:].tolist(), None]
    return [
        {"from": float(DENSITY_EDGES[band]), "to": ends[band], "rows": int(counts[:, band].sum())}
        | weights.mean(sums[:, band], counts[:, band]).figure()
        for band in np.flatnonzero(counts.sum(axis=0) >= FEWEST_ROWS)
    ]
