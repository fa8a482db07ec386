"""How real crowds move, at a clip's length and density. docs/reference.md explains it."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..data import Notice
from ..kernels.arrays import NDArray
from ..metrics import METRICS
from ..metrics.trajectories import DENSITY_EDGES, EDGES
from ..settings import MetricSettings
from .categories import DENSITIES
from .naming import without_folders
from .reference_file import (
    MEASURED,
    Length,
    ReferenceFile,
    Tally,
    read_reference_file,
    read_shipped,
)

# The lower edges of DENSITIES, in people. The paper's prompts gave about 5, 24 and 75, and these
# lie midway between those, by ratio.
BANDS = (0, 11, 42)
# Appelle and Lynch, arXiv 2510.20182: ten data sets, by the authors' own definitions.
PUBLISHED = {
    "velocity": 0.91,
    "acceleration": 0.65,
    "collision": 1.19,
    "population": 13.77,
    "flow": 0.54,
    "nearest_neighbor": 1.18,
}
USUAL_SECONDS = 5.0
# At one density, a data set with fewer is passed over, lest a moment weigh as much as an hour.
FEWEST_WINDOWS = 2
# A point of the speed-density diagram rests on at least this many rows.
FEWEST_ROWS = 30

# The settings that the metrics in metres depend on.
_BEARING = (
    *("tau", "max_gap", "min_duration", "stationary_radius", "collision_radius"),
    *("neighbor_radius", "flow_neighbors", "flow_min_radius"),
)
_FARTHEST_RATIO = 1.25  # between a clip's length and its window's

Range: TypeAlias = dict[str, float]


class Matched(NamedTuple):
    ranges: dict[str, Range | None]
    shares: dict[str, list[float] | None]


def band_of(population: NDArray) -> NDArray:
    """Indices into DENSITIES."""
    return np.searchsorted(BANDS[1:], population, "right")


def _mean(tallies: Iterable[Tally], metric: str) -> float | None:
    totals = [own.totals[metric] for own in tallies if metric in MEASURED]
    size = sum(size for _, size in totals)
    return math.fsum(total for total, _ in totals) / size if size else None


def _range(values: Iterable[float | None]) -> Range | None:
    if not (known := [value for value in values if value is not None]):
        return None
    low, high = min(known), max(known)
    return {"low": low, "mean": min(max(math.fsum(known) / len(known), low), high), "high": high}


def _sets(length: Length, density: str) -> list[list[Tally]]:
    """Each data set's tallies at one density, or at "all". Fifty people in a laboratory's jam are
    no measure for fifty in a square."""
    free = [bands for name, bands in length.tallies.items() if name not in length.laboratories]
    if density == "all":
        return [[*bands.values()] for bands in free]
    found = [[bands[density]] for bands in free if density in bands]
    return [own for own in found if own[0].windows >= FEWEST_WINDOWS] or found


def _range_at(length: Length, density: str, metric: str) -> Range | None:
    return _range(_mean(own, metric) for own in _sets(length, density))


def _shares_at(length: Length, density: str, metric: str) -> NDArray:
    sets = [np.sum([t.histograms[metric] for t in own], 0) for own in _sets(length, density)]
    return np.asarray(np.mean([own / own.sum() for own in sets if own.sum()], axis=0))


def _mixture(length: Length, metric: str, band: NDArray, sizes: NDArray) -> dict[str, float]:
    """Each density's share of a sample. One that no data set has goes to the nearest."""
    known = np.flatnonzero([_range_at(length, own, metric) is not None for own in DENSITIES])
    if not len(known) or not len(band):
        return {"all": 1.0} if len(known) else {}
    nearest = known[np.abs(band[:, None] - known).argmin(axis=1)]
    weights = np.bincount(nearest, sizes if sizes.any() else None, len(DENSITIES))
    return {DENSITIES[own]: float(weights[own] / weights.sum()) for own in known}


def _speed_density(length: Length) -> list[dict[str, Any]]:
    """Laboratories count here, since like density meets like, and only they reach the highest."""
    tallies = length.tallies.values()
    sets = np.array([np.sum([t.speeds for t in own.values()], 0) for own in tallies])
    starts, points = DENSITY_EDGES.tolist(), []
    for place, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        speeds = [total / rows for total, rows in sets[:, place].tolist() if rows >= FEWEST_ROWS]
        if found := _range(speeds):
            figures = {"low": found["low"], "value": found["mean"], "high": found["high"]}
            points.append({"from": start, "to": end} | figures | {"sets": len(speeds)})
    return points


class Reference:
    """Each data set weighs the same in every figure."""

    def __init__(self, file: ReferenceFile) -> None:
        self.file = file

    def nearest(self, seconds: NDArray) -> NDArray:
        """Indices into the file's lengths, by ratio. An unknown length counts as the usual one."""
        wanted = np.where((seconds > 0) & np.isfinite(seconds), seconds, USUAL_SECONDS)
        ratios = wanted[:, None] / [own.seconds for own in self.file.lengths]
        return np.asarray(np.abs(np.log(ratios)).argmin(axis=1))

    def _length(self, seconds: float | None) -> Length:
        return self.file.lengths[int(self.nearest(np.array([seconds or 0.0]))[0])]

    def matched(
        self, seconds: float | None, population: NDArray, sizes: Mapping[str, NDArray]
    ) -> Matched:
        """What real crowds would give, at the densities of a group of measured clips."""
        length, band = self._length(seconds), band_of(population)
        found = Matched(dict.fromkeys(own.name for own in METRICS), dict.fromkeys(EDGES))
        for name in MEASURED:
            if not (mixture := _mixture(length, name, band, np.asarray(sizes[name]))):
                continue
            parts = [(share, _range_at(length, own, name)) for own, share in mixture.items()]
            found.ranges[name] = {
                end: sum(share * part[end] for share, part in parts if part)
                for end in ("low", "mean", "high")
            }
            if name in EDGES:
                shares = [share * _shares_at(length, own, name) for own, share in mixture.items()]
                found.shares[name] = np.sum(shares, axis=0).tolist()
        return found

    def describe(self, seconds: float | None) -> dict[str, Any]:
        length, names = self._length(seconds), [own.name for own in METRICS]
        bands = zip(DENSITIES, BANDS, [*BANDS[1:], None], strict=True)
        return {
            "name": self.file.name,
            "seconds": length.seconds,
            "bands": {density: {"from": start, "to": end} for density, start, end in bands},
            "sets": [
                {
                    "name": without_folders(name),
                    "credit": self.file.credits.get(name, ""),
                    "laboratory": name in length.laboratories,
                    "windows": sum(own.windows for own in tallies.values()),
                    "metrics": {metric: _mean(tallies.values(), metric) for metric in names},
                }
                for name, tallies in length.tallies.items()
            ],
            "ranges": {
                density: {metric: _range_at(length, density, metric) for metric in names}
                for density in ("all", *DENSITIES)
            },
            "speed_density": _speed_density(length),
            "published": dict(PUBLISHED),
        }

    def cautions(self, settings: MetricSettings, lengths: list[float]) -> list[Notice]:
        notices, own = [], self.file.settings
        if other := [name for name in _BEARING if getattr(own, name) != getattr(settings, name)]:
            told = (f"{n} {getattr(own, n):g}, not {getattr(settings, n):g}" for n in other)
            message = (
                f"the real crowds were measured with other settings ({'; '.join(told)}); "
                "make a reference with `pedra reference --settings`"
            )
            notices.append(Notice("reference_settings", message))
        pairs = [(seconds, self._length(seconds).seconds) for seconds in lengths if seconds > 0]
        seconds, window = max(pairs, key=lambda pair: max(pair) / min(pair), default=(1, 1))
        if max(seconds, window) / min(seconds, window) > _FARTHEST_RATIO:
            message = (
                f"clips of {seconds:.3g} s are compared with real windows of {window:g} s, and "
                "distance and stationary depend on the length; "
                f"make a reference with `pedra reference --seconds {seconds:.3g}`"
            )
            notices.append(Notice("reference_length", message))
        return notices


@cache
def _shipped() -> Reference:
    return Reference(read_shipped())


def load_reference(path: Path | None) -> Reference:
    """None gives the figures that ship with the package."""
    return _shipped() if path is None else Reference(read_reference_file(path))
