"""Refuses recordings that no real crowd gives. A generator may make anything, but a reference that
is misread would misjudge every clip."""

from collections.abc import Iterable

from ..errors import InputError
from ..metrics import Total, Totals, measure_trajectories
from ..settings import MetricSettings
from .reference_building import DataSet

# Among fewer people, a runner or a dawdler can decide the mean.
_ENOUGH_WALKERS = 10
_SPRINT = 10.0  # m/s
# The mean distance to the nearest neighbour, in metres: less than bodies allow, and that of a jam.
_TOUCHING, _JAMMED = 0.2, 0.8
_READ = ("walking_speed", "nearest_neighbor")


def _fault(totals: Totals, settings: MetricSettings, *, is_laboratory: bool) -> str | None:
    speed, apart = (totals[name].mean for name in _READ)
    if apart is not None and apart < _TOUCHING:
        return f"people are {apart:.2g} m from their nearest neighbour; check the unit (--unit)"
    may_be_slow = is_laboratory or (apart is not None and apart < _JAMMED)
    slowest = 0 if may_be_slow else settings.slowest_walk
    if speed is None or slowest <= speed <= settings.fastest_walk:
        return None
    limit = "slowest_walk" if speed < slowest else "fastest_walk"
    return (
        f"people walk at {speed:.3g} m/s; check the frame rate (--fps) and the unit (--unit), "
        f"or if that is true, change the setting metrics.{limit}"
    )


def _pooled(totals: Iterable[Total]) -> Total:
    return Total(*map(sum, zip(*totals, strict=True)))


def require_plausible(data_set: DataSet, settings: MetricSettings) -> None:
    """Each recording, so that one cannot hide among many, and then the whole set."""
    each = measure_trajectories([*data_set.recordings.values()], settings)
    limits = {"slowest_walk": 0, "fastest_walk": max(settings.fastest_walk, _SPRINT)}
    lenient = settings.model_copy(update=limits)
    checks = [
        (source, totals, settings if totals["walking_speed"].size >= _ENOUGH_WALKERS else lenient)
        for source, totals in zip(data_set.recordings, each, strict=True)
    ]
    whole = {name: _pooled(totals[name] for totals in each) for name in _READ}
    checks.append((checks[0][0] if len(checks) == 1 else data_set.name, whole, settings))
    for source, totals, held_to in checks:
        if fault := _fault(totals, held_to, is_laboratory=data_set.is_laboratory):
            raise InputError(f"{source}: {fault}", code="implausible_motion")
