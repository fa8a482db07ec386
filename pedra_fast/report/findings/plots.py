"""The models beside real crowds: distributions, speed by density, and failures by height."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...kernels.arrays import NDArray
from ...metrics import METRICS, Metric
from ...metrics.trajectories import EDGES
from ..grid_cells import Json
from ..page.drawing import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    MUTED,
    VERMILION,
    Axes,
    new_axes,
    picture_of,
    round_ticks,
)
from ..page.picture import Picture
from ..text import printable

_PANEL, _MARGINS = (230, 190), (46, 40, 12, 8)
FEW_TRACKS = 10
_LONGEST_NAME = 40
# An axis ends where this share of every distribution is in view.
_IN_VIEW = 0.995
_ROW_NAME = {
    "ha": "right",
    "size": 8,
    "clip_on": True,
    "bbox": {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1},
}
_FAILURES = {"disappearance": (VERMILION, "o"), "merge": (BLUE, "s"), "appearance": (GREEN, "^")}


def _label(name: str) -> str:
    text, half = printable(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def _distribution(models: Sequence[Json], metric: Metric) -> Picture:
    """A row for each model, with its own vertical scale."""
    rows = [[own[key].get(metric.name) for key in ("real_shares", "shares")] for own in models]
    lower = EDGES[metric.name]
    edges = np.r_[lower, 2 * lower[-1] - lower[-2]]
    needed = max(np.cumsum(own).searchsorted(_IN_VIEW) for row in rows for own in row if own)
    bins = int(np.clip(needed + 2, 8, len(lower)))
    axes = new_axes(335, 26 + len(rows) * max(44, 150 // len(rows)), (8, 22, 14, 4))
    for place, (model, (real, made)) in enumerate(zip(models, rows, strict=True)):
        base, tallest = -place, max([*(real or [0]), *(made or [0])]) or 1
        for shares, colour in ((real, GREY), (made, BLUE)):
            if shares:
                heights = base + 0.8 * np.array(shares[:bins]) / tallest
                look = {"fill": True} if colour == GREY else {"linewidth": 1.2}
                axes.stairs(heights, edges[: bins + 1], baseline=base, color=colour, **look)
        text = _label(model["name"]) + ("" if made else ": none")
        # Nearer to its own row than to the one above, and clear of the last bar.
        axes.text(edges[bins - 1], base + 0.38, text, _ROW_NAME)
    axes.hlines(-np.arange(len(rows)), 0, edges[bins], GREY, linewidth=0.5, zorder=0)
    axes.set(xlim=(0, edges[bins]), ylim=(0.95 - len(rows), 0.85), yticks=[])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return picture_of(axes)


def distributions(models: Sequence[Json]) -> dict[Metric, Picture]:
    return {
        metric: _distribution(models, metric)
        for metric in METRICS
        if any(own["shares"].get(metric.name) for own in models)
    }


def _with_ends(figures: Sequence[Json]) -> NDArray:
    """Values, lows and highs. A missing end is the value."""
    keys = "value", "low", "high"
    table = np.array([[own[key] for own in figures] for key in keys], float)
    return np.where(np.isnan(table), table[0], table)


def _error_bars(
    axes: Axes, x: NDArray, figures: Sequence[Json], look: tuple[str, str], is_thin: NDArray
) -> None:
    """Thin points are faint, and not joined."""
    (value, low, high), (colour, marker) = _with_ends(figures), look
    for own, line, alpha in ((~is_thin, "-", 1), (is_thin, "", 0.35)):
        if own.any():
            shared: dict[str, Any] = {"color": colour, "alpha": alpha, "zorder": 3}
            axes.vlines(x[own], low[own], high[own], linewidth=0.8, **shared)
            axes.plot(x[own], value[own], marker + line, clip_on=False, **shared)


def _ticks_for(figures: Sequence[Json], least: float) -> list[float]:
    return round_ticks(0, np.nanmax(_with_ends(figures), initial=least), 5)


def _roots_of_middles(bands: Sequence[Json]) -> NDArray:
    """Most people walk at low densities, so the axis is of square roots."""
    return np.sqrt([(own["from"] + (own["to"] or own["from"] + 2)) / 2 for own in bands])


def speed_density(models: Sequence[Json], real: Sequence[Json]) -> dict[str, Picture]:
    """On the same axes, for each model that has a point."""
    every = [*real, *(band for own in models for band in own["speed_density"])]
    speeds, pictures = _ticks_for(every, 0.5), {}
    end = 1.05 * _roots_of_middles(every).max(initial=1)
    densities = [tick for tick in (0, 0.25, 1, 2, 4, 6) if tick <= end**2]
    for model in (own for own in models if own["speed_density"]):
        axes, own = new_axes(*_PANEL, _MARGINS), model["speed_density"]
        x, (value, low, high) = _roots_of_middles(real), _with_ends(real)
        axes.fill_between(x, low, high, color=FAINT, linewidth=0)
        axes.plot(x, value, ".--", color=MUTED, linewidth=1)
        _error_bars(axes, _roots_of_middles(own), own, (BLUE, "o"), np.zeros(len(own), bool))
        axes.set_xticks(np.sqrt(densities), [f"{tick:g}" for tick in densities])
        axes.set(xlim=(0, end), ylim=(0, speeds[-1]), yticks=speeds)
        axes.set(xlabel="density (people/m²)", ylabel="speed (m/s)")
        pictures[model["name"]] = picture_of(axes)
    return pictures


def failures_by_height(groups: Sequence[Json]) -> list[tuple[Json, Picture]]:
    """On the same axes, for each group that has boxes."""
    every = [band for own in groups for band in own["by_height"]]
    bands = sorted({(band["from"], band["to"]) for band in every})
    edges = sorted({edge for band in bands for edge in band if edge is not None})
    shares, pictures = _ticks_for([band[name] for band in every for name in _FAILURES], 5), []
    for group in (own for own in groups if own["by_height"]):
        axes, own = new_axes(*_PANEL, (*_MARGINS[:3], 20)), group["by_height"]
        x = np.array([edges.index(band["from"]) + 0.5 for band in own])
        is_thin = np.array([band["tracks"] < FEW_TRACKS for band in own])
        for shift, (name, look) in enumerate(_FAILURES.items(), -1):
            _error_bars(axes, x + 0.16 * shift, [band[name] for band in own], look, is_thin)
        above = {"transform": axes.get_xaxis_transform(), "ha": "center", "size": 8, "color": MUTED}
        for place, band in zip(x, own, strict=True):
            axes.text(place, 1.05, f"{band['tracks']:,}", above)
        axes.set_xticks(range(len(edges)), map(str, edges))
        axes.set(xlim=(0, len(edges) - bool(bands[-1][1])), ylim=(0, shares[-1]), yticks=shares)
        axes.set(xlabel="height (pixels)", ylabel="tracks (%)")
        axes.grid(axis="y")
        pictures.append((group, picture_of(axes)))
    return pictures
