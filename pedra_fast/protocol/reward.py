"""How near each clip is to real crowds, from 0 to 1. docs/reference.md has the formula."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..kernels.arrays import NDArray
from ..metrics import METRICS
from .reference import Reference
from .reference_file import JUDGED

# How far beyond real windows each figure must lie to halve the reward.
_PACE_RATIO = 1.5
_STATIONARY = 40.0  # % of tracks
_ACCELERATION = 0.5  # m/s²
_STIFFNESS = 0.25  # as a share of the real acceleration
_COLLISION = 5.0  # % of rows
_NEARNESS = 0.5  # as a share of the real distance
_VANISHING = 30.0  # % of tracks
_FRAGMENTS = 0.4  # as a share of all tracks
_UNSEEN = 0.25  # as a share of all rows
_COMPANY = 2.0  # people
_BREVITY = 0.25  # s

# In a clip of 1 s, no track can be seen to vanish or appear.
_LONG_ENOUGH = 1.5
# Labels drawn as splines are smoother than people, so a clip may have half the real acceleration.
_SMOOTHEST = 0.5
# Added to speeds, in m/s, so that a frozen clip has a finite ratio. A box's jitter gives as much.
_CREEP = 0.05
_LARGEST = 1e6

_READ = (*(metric.name for metric in METRICS), "dropped_tracks", "walking_speed", "detected")


def unfilled_rows(geometry: Mapping[str, Any]) -> tuple[int, int]:
    """The sum and count of `detected`. The tracker fills in people who blink out."""
    tracked = geometry.get("rows_tracked", 0)
    return tracked - geometry.get("rows_filled", 0), tracked


def means_of(totals: Callable[[str], tuple[NDArray, NDArray]]) -> dict[str, NDArray]:
    """What `realism` takes, from each clip's sum and count of a metric."""
    found = {name: totals(name) for name in _READ}
    return {name: sums / np.where(n > 0, n, np.nan) for name, (sums, n) in found.items()}


def _usual(reference: Reference, population: NDArray, seconds: NDArray) -> dict[str, NDArray]:
    """[2, C]: the deciles of real windows like each clip, or NaN. They are interpolated between
    the densities, so that one more person makes no jump."""
    usual = {name: np.full((2, len(seconds)), np.nan) for name in JUDGED}
    nearest = reference.nearest(seconds)
    for place in np.unique(nearest):
        clips, bands = nearest == place, reference.file.lengths[place].usual
        people = np.log(np.maximum(population[clips], 1))
        for name in JUDGED:
            if known := [own for own in bands if name in own.deciles]:
                at = np.log([own.population for own in known])
                ends = np.transpose([own.deciles[name] for own in known])
                # Many in a wide view can walk as freely as a few, and a few as close as many.
                if name == "walking_speed":
                    ends[1] = ends[1].max()
                if name in ("nearest_neighbor", "acceleration"):
                    ends[0] = ends[0].min()
                usual[name][:, clips] = [np.interp(people, at, end) for end in ends]
    return usual


def faults(
    reference: Reference, means: Mapping[str, NDArray], seconds: NDArray
) -> dict[str, NDArray]:
    """How far each clip is from real crowds in each respect. 1 halves its reward."""

    def own(name: str, if_null: float) -> NDArray:
        values = np.asarray(means.get(name, np.full(len(seconds), np.nan)), float)
        return np.where(np.isnan(values), if_null, values).clip(0, _LARGEST)

    population, apart = own("population", 0), own("nearest_neighbor", np.nan)
    usual = _usual(reference, population, np.asarray(seconds, float))
    pace = np.log((own("walking_speed", 0) + _CREEP) / (usual["walking_speed"] + _CREEP))
    # People who never come near one another show as little of a crowd as one person does.
    company = np.where(np.isnan(apart), np.minimum(population, 1), population)
    sway = own("acceleration", _LARGEST) / np.maximum(usual["acceleration"][0], 1e-6)
    excess = {
        "pace": np.maximum(-pace[0], pace[1]) / np.log(_PACE_RATIO),
        "standing": (own("stationary", 100) - usual["stationary"][1]) / _STATIONARY,
        "jitter": (own("acceleration", _LARGEST) - usual["acceleration"][1]) / _ACCELERATION,
        "stiffness": (_SMOOTHEST - sway) / _STIFFNESS,
        "collision": (own("collision", 100) - usual["collision"][1]) / _COLLISION,
        "nearness": (1 - apart / np.maximum(usual["nearest_neighbor"][0], 1e-6)) / _NEARNESS,
        "solitude": (_COMPANY / np.maximum(company, 1e-3)) ** 3,
        # A window's ends cut real tracks short too.
        "fragments": (own("dropped_tracks", 0) - usual["dropped_tracks"][1]) / _FRAGMENTS,
        # Null only among trajectory files. Elsewhere `compare` puts in the worst case.
        "vanishing": (own("disappearance", 0) + own("appearance", 0)) / 2 / _VANISHING,
        "flicker": (1 - own("detected", 1)) / _UNSEEN,
        "brevity": (_LONG_ENOUGH - np.clip(seconds, 0, _LARGEST)) / _BREVITY,
    }
    return {name: np.fmax(values, 0) for name, values in excess.items()}


def realism(
    reference: Reference, means: Mapping[str, NDArray], seconds: NDArray, is_ok: NDArray
) -> NDArray:
    """A product, so that nothing makes up for a fault. No factor is ever 0, so that bad clips keep
    their order, above those that could not be measured."""
    found = np.array([*faults(reference, means, seconds).values()])
    return np.where(is_ok, np.prod(1 / (1 + found**2), axis=0), 0.0)
