"""From data sets of real trajectories to the figures of a reference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data import Trajectories
from ..errors import InputError, UsageError
from ..kernels.arrays import NDArray
from ..metrics.trajectories import EDGES, native_totals, sample_trajectories, speed_by_density
from ..settings import MetricSettings, Settings
from .categories import DENSITIES
from .reference import FEWEST_WINDOWS, band_of
from .reference_file import JUDGED, LONGEST, MEASURED, SHORTEST, Length, ReferenceFile, Tally, Usual
from .reference_windows import windows

LENGTHS = (2, 3, 4, 5, 6, 8, 10)


@dataclass(kw_only=True)
class DataSet:
    name: str
    credit: str = ""
    # People who are told where to walk, into a jam say, show nothing of what is usual.
    is_laboratory: bool = False
    recordings: dict[str, Trajectories] = field(default_factory=dict)  # by their files


class _Band(NamedTuple):
    """One data set's windows at one density."""

    tally: Tally
    means: dict[str, NDArray]  # each window's, or NaN


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")


def _totals(clips: Sequence[Trajectories], settings: MetricSettings) -> dict[str, NDArray]:
    """[2, clips]: sums and counts."""
    return dict(zip(_core.measures, native_totals(clips, settings).transpose(1, 2, 0), strict=True))


def _band(clips: Sequence[Trajectories], settings: MetricSettings) -> _Band:
    totals, samples = _totals(clips, settings), sample_trajectories(clips, settings)
    speeds, rows = (own.sum(axis=0) for own in speed_by_density(samples))
    tally = Tally(
        windows=len(clips),
        totals={n: (_rounded(totals[n][0].sum()), int(totals[n][1].sum())) for n in MEASURED},
        histograms={n: samples[n].per_bin(edges).sum(0).tolist() for n, edges in EDGES.items()},
        speeds=[*zip(map(_rounded, speeds), rows.tolist(), strict=True)],
    )
    return _Band(tally, {name: s / np.where(n > 0, n, np.nan) for name, (s, n) in totals.items()})


def _bands(clips: Sequence[Trajectories], settings: MetricSettings) -> dict[str, _Band]:
    """Without the idle stretches: under one person in view on average, or nobody who walks."""
    totals = _totals(clips, settings)
    (people, frames), walkers = totals["population"], totals["walking_speed"][1]
    band = np.where((people >= frames) & (walkers > 0), band_of(people / frames), -1)
    return {
        DENSITIES[own]: _band([*compress(clips, band == own)], settings)
        for own in np.unique(band[band >= 0])
    }


def _quantiles(bands: Sequence[_Band], metric: str, levels: list[float]) -> list[float]:
    """Of each data set's windows, averaged over the data sets."""
    sets = [own.means[metric][~np.isnan(own.means[metric])] for own in bands]
    found = [np.quantile(own, levels) for own in sets if len(own)]
    return [*map(_rounded, np.mean(found, axis=0))] if found else []


def _usual(bands: Sequence[_Band]) -> Usual:
    bands = [own for own in bands if own.tally.windows >= FEWEST_WINDOWS] or bands
    deciles = {name: _quantiles(bands, name, [0.1, 0.9]) for name in JUDGED}
    return Usual(
        population=_quantiles(bands, "population", [0.5])[0],
        deciles={name: (own[0], own[1]) for name, own in deciles.items() if own},
    )


def _length(seconds: float, sets: Sequence[tuple[DataSet, dict[str, _Band]]]) -> Length:
    apart = [own.name for own, _ in sets if own.is_laboratory]
    apart = apart if len(apart) < len(sets) else []
    free = [bands for own, bands in sets if own.name not in apart]
    return Length(
        seconds=seconds,
        tallies={own.name: {d: band.tally for d, band in bands.items()} for own, bands in sets},
        usual=[_usual(at) for d in DENSITIES if (at := [own[d] for own in free if d in own])],
        laboratories=apart,
    )


def build_reference(
    name: str, sets: Iterable[DataSet], lengths: Iterable[float], settings: Settings
) -> ReferenceFile:
    """Lengths that no recording reaches are left out."""
    credits = {}
    cut: dict[float, list[tuple[DataSet, dict[str, _Band]]]] = {own: [] for own in sorted(lengths)}
    if bad := [own for own in cut if not SHORTEST <= own <= LONGEST]:
        raise UsageError(f"--seconds: expected {SHORTEST} to {LONGEST}, got {bad[0]:g}")
    for data_set in sets:
        recordings = []
        for source, own in data_set.recordings.items():
            try:
                recordings.append(windows(own, cut, settings))
            except InputError as error:
                raise InputError(f"{source}: {error}", code=error.code) from None
        for seconds, found in cut.items():
            clips = [clip for own in recordings for clip in own[seconds]]
            if bands := _bands(clips, settings.metrics):
                found.append((data_set, bands))
                credits[data_set.name] = data_set.credit
        if data_set.name not in credits:
            raise InputError(
                f"{data_set.name}: nobody walks in a window of {min(cut):g} s; "
                "check the frame rate, or pass a shorter --seconds",
                code="too_short",
            )
    return ReferenceFile(
        version=1,
        name=name,
        settings=settings.metrics,
        credits=credits,
        lengths=[_length(seconds, found) for seconds, found in cut.items() if found],
    )
