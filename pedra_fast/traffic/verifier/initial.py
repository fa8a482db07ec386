"""S_init: the removal or the insertion is made, fits the scene, and lasts."""

from collections.abc import Iterator

import numpy as np

from ...kernels.arrays import NDArray
from ..cast import Cast
from ..plane import foot_of, foot_share, heading_of, length_of, sides_of, size_of, turn_between
from ..site import distance_to
from .evidence import Evidence, rounded
from .movers import Movers
from .presence import absence_of

# A box whose width over its height is off by more shows the actor from another side.
_OTHER_SIDE = 1.6
# From there, its size may differ by this factor.
_TURNED_SCALE = 1.3
# In sizes: the way over which a heading is measured, and how far off an insertion may stand.
_HEADING_REACH, _MISPLACED = 0.75, 0.75
_START = 0.3


def geometry_faults(
    cast: Cast, box: NDArray, measures: dict[str, object]
) -> Iterator[tuple[str, str]]:
    """Of the box that was inserted. Its figures are added to `measures`."""
    new = cast.insertion
    assert new
    role = cast.roles[new.actor]
    foot, scale = foot_of(box, foot_share(role.kind)), float(size_of(box)) / role.size
    shape = np.divide(*sides_of(box)) / np.divide(*sides_of(role.box))
    offset = length_of(foot - role.foot) / role.size
    off_lane = distance_to(cast.site.lanes[new.entry_lane], foot)[0] / role.size
    figures = {"scale": scale, "shape": shape, "offset": offset, "off_lane": off_lane}
    measures |= {"box": cast.site.shares(box)} | {k: rounded(v) for k, v in figures.items()}
    is_turned = not 1 / _OTHER_SIDE < shape < _OTHER_SIDE
    slack = _TURNED_SCALE if is_turned else 1
    if not new.scale_range[0] / slack <= scale <= new.scale_range[1] * slack:
        allowed = "{:g} to {:g}".format(*new.scale_range)
        yield "wrong_scale", f"{role.id} is {scale:.2f} times the size asked for, not {allowed}"
    elif off_lane > cast.settings.corridor_margin or offset > _MISPLACED:
        where = f"off {new.entry_lane}" if off_lane else "in another part of its lane"
        yield "wrong_place", f"{role.id} stands {where}, {offset:.1f} sizes from its place"
    if is_turned:
        yield "wrong_heading", f"{role.id} is {shape:.1f} times as wide for its height as asked"


def _heading_error(movers: Movers, place: int) -> tuple[float, float] | None:
    """In degrees, and when it has come far enough to tell. Its lane may bend meanwhile."""
    cast, first = movers.cast, movers.first[place]
    role = cast.roles[str(cast.target)]
    assert cast.insertion and role.route
    steps = movers.foot[place] - movers.foot[place, first]
    if not len(far := np.flatnonzero(length_of(steps) >= _HEADING_REACH * role.size)):
        return None
    way, step = cast.way_of(role.route), steps[far[0]]
    along = way.heading_at(float(way.place_of(role.foot)), float(length_of(step)))
    errors = turn_between(np.array([cast.insertion.heading, along]), heading_of(step))
    return float(np.abs(errors).min()), float(movers.time[far[0]])


def _insertion(movers: Movers, evidence: Evidence, measures: dict[str, object]) -> None:
    cast, target = movers.cast, str(movers.cast.target)
    if absence := absence_of(movers, cast.roles[target], evidence):
        cause = "target_lost" if target in movers.places else "not_inserted"
        told = absence.told(target)
        evidence.add("initial", cause, target, absence.span, told, is_sure=not absence.excuse)
    if (place := movers.places.get(target)) is None:
        return
    first = movers.first[place]
    early = movers.is_seen[place] & (movers.time <= movers.time[first] + _START)
    moved = movers.velocity[place, first] * movers.time[early, None]
    box = np.median(movers.box[place, early] - np.tile(moved, 2), axis=0)
    for cause, message in geometry_faults(cast, box, measures):
        evidence.add("initial", cause, target, (0, 0), message)
    error, when = _heading_error(movers, place) or (None, 0)
    measures["heading_error"] = rounded(error)
    if error is not None and error > cast.settings.max_heading_error:
        message = f"{target} sets off {error:.0f}° from its heading"
        evidence.add("initial", "wrong_heading", target, (0, when), message)


def check_initial(movers: Movers, evidence: Evidence) -> None:
    """A removed actor that comes back later is found among the strangers."""
    cast = movers.cast
    if cast.target is None:
        return
    place = movers.places.get(cast.target)
    span = (0, 0) if place is None else movers.time[[movers.first[place], movers.last[place]]]
    is_there = span[1] - span[0] >= cast.settings.persistent / 2
    measures: dict[str, object] = {"target_seconds": rounded(span[1] - span[0])}
    measures["completed"] = bool(is_there) == bool(cast.insertion)
    evidence.diagnostics["edit"] = measures
    if cast.insertion:
        _insertion(movers, evidence, measures)
    elif is_there:
        message = f"{cast.target} is still there, until {span[1]:.1f} s"
        evidence.add("initial", "not_removed", cast.target, (span[0], span[1]), message)
    elif cast.roles[cast.target].size < cast.settings.min_size:
        message = f"{cast.target} is too small for its absence to be sure"
        evidence.add("initial", "not_removed", cast.target, (0, 0), message, is_sure=False)
