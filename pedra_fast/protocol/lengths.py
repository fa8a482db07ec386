"""Holds the clips of one prompt to one length, since a short clip has less time to go wrong."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Notice
from ..kernels.arrays import NDArray
from .clips import Clips

# Lengths this close are one length at two frame rates. In seconds.
LENGTH_SLACK = 0.25
# Generators make 4 s or more. A clip is too short if it is under the first, in seconds, and also
# under the second, as a share of the longest.
_LONG_ENOUGH, _LEAST_SHARE = 3.5, 2 / 3


def _lengths_by_unit(models: Sequence[Clips], wanted: Sequence[Clips]) -> dict[str, NDArray]:
    """For each unit of `wanted`, the lengths of the models' measured clips of it. A model that has
    none gives its median."""
    lengths: dict[str, list[float]] = {unit: [] for clips in wanted for unit in clips.unit}
    for clips in (clips.where(clips.is_ok) for clips in models if clips.is_ok.any()):
        by_unit, usual = defaultdict(list), [clips.seconds or 0.0]
        for unit, seconds in zip(clips.unit, clips.column("seconds").tolist(), strict=True):
            by_unit[unit].append(seconds)
        for unit, found in lengths.items():
            found += by_unit.get(unit, usual)
    return {unit: np.array(found or [0.0]) for unit, found in lengths.items()}


class Judged(NamedTuple):
    """Of each of one model's clips."""

    seconds: NDArray  # how much of it counts; 0 if it is too short or was not measured
    ends_early: NDArray  # it counts, but for less time than the other clips of its prompt


def _of_usual_length(clips: Clips) -> Clips:
    """Without the few that are shorter than the rest, which must not shorten a rival's."""
    clips = clips.where(clips.is_ok)
    return clips.where(clips.column("seconds") + LENGTH_SLACK >= (clips.seconds or 0))


def judged_lengths(models: Sequence[Clips], *, common: bool) -> list[Judged]:
    """Text to video. A prompt is judged for the length of its shortest clip that is not too short.
    With `common`, none is too short."""
    if len(models) == 1:
        return [
            Judged(models[0].column("seconds") * models[0].is_ok, np.zeros(len(models[0]), bool))
        ]
    every, limits = _lengths_by_unit(models, models), {}
    for unit, usual in _lengths_by_unit([*map(_of_usual_length, models)], models).items():
        longest = every[unit].max()
        least = 0 if common else min(_LONG_ENOUGH, _LEAST_SHARE * longest)
        limits[unit] = least, usual[usual >= least].min(initial=longest)
    found = []
    for clips in models:
        seconds = clips.column("seconds") * clips.is_ok
        least, limit = np.transpose([limits[unit] for unit in clips.unit])
        judged = np.where(seconds > limit + LENGTH_SLACK, limit, seconds) * (seconds >= least)
        found.append(Judged(judged, (judged > 0) & (judged + LENGTH_SLACK < limit)))
    return found


def short_continuations(models: Sequence[Clips], real: Clips) -> list[NDArray]:
    """Image to video: marks the clips that are shorter than the real one, and than some other
    generated clip of the same start frame."""
    of_models, of_real = _lengths_by_unit(models, models), _lengths_by_unit([real], models)
    due = {unit: min(of_models[unit].max(), of_real[unit].max()) for unit in of_models}
    return [
        clips.is_ok
        & (clips.column("seconds") + LENGTH_SLACK < [due[unit] for unit in clips.unit])
        & (len(models) > 1)
        for clips in models
    ]


def short_clips_warning(clips: Clips, is_short: NDArray, fix: str) -> Iterator[Notice]:
    if is_short.any():
        seconds = np.median(clips.column("seconds")[is_short])
        message = (
            f"{is_short.sum():,} clips, of about {seconds:.3g} s, are too short beside the other "
            f"models', and count as failed; generate longer ones, or {fix}"
        )
        yield Notice("short_clips", f"{clips.name}: {message}")
