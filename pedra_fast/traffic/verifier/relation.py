"""S_rel: actors enter a conflict zone in the set order, and do not pass through each other."""

import numpy as np
import shapely

from ..cast import Conflict, Role
from ..plane import first_spell, length_of, overlap_of, sides_of
from ..records.results import Passage
from .behavior import MODE_CAUSES, Drive
from .evidence import Evidence, rounded
from .movers import Movers

# Boxes overlap whenever one actor passes behind another. Two in one place also have their feet
# this near, across and down, as shares of the smaller box.
_SAME_BOX, _SAME_GROUND, _LASTING = 0.5, np.array([0.3, 0.2]), 0.15
_CLOSE = 0.4  # in sizes
_STANDING_CAUSES = MODE_CAUSES | {"exit_not_reached", "frozen"}  # these leave it on its route


def passages_of(movers: Movers, drives: dict[str, Drive]) -> list[Passage]:
    """For each actor, the zones that it enters or that lie ahead of it."""
    cast, time, passages = movers.cast, movers.time, []
    feet = movers.foot[: len(movers.places)]
    is_standing = movers.speed < cast.settings.standing_speed
    for zone, shape in cast.site.zones.items():
        inside = shapely.contains_xy(shape, feet[..., 0], feet[..., 1])
        for id, place in movers.places.items():
            entry = float(time[inside[place].argmax()]) if inside[place].any() else None
            if entry is None and zone not in cast.zones_ahead[id]:
                continue
            if entry is None and id in drives and zone in drives[id].way.zones:
                entry = drives[id].time_at(drives[id].way.zones[zone][0])  # it skirts the zone
            wait = (is_standing[place] & (time < (np.inf if entry is None else entry))).sum()
            seconds = {"entry": rounded(entry), "wait": round(wait * movers.step, 3)}
            passages.append(Passage(actor=id, zone=zone, **seconds))
    return passages


def _is_gone_by(evidence: Evidence, actor: str, time: float) -> bool:
    findings = (f for f in evidence.findings if f.actor == actor and f.predicate == "behavior")
    has_left = (f.start <= time and f.cause not in _STANDING_CAUSES for f in findings)
    return any(has_left) or "wrong_heading" in evidence.causes(actor)


def _check_order(
    movers: Movers, order: Conflict, entries: dict[str, float | None], evidence: Evidence
) -> None:
    first, second, end = entries.get(order.first), entries.get(order.second), float(movers.time[-1])
    margin = movers.cast.settings.order_margin
    if first is not None and (second is None or second > first + margin):
        return

    def add(cause: str, actor: str, at: float, message: str, *, is_sure: bool) -> None:
        evidence.add("relation", cause, actor, (at, max(at, first or at)), message, is_sure=is_sure)

    if first is not None and second is not None and second >= first - margin:
        message = f"{order.first} and {order.second} enter {order.zone} together"
        add("order_unclear", order.second, second, message, is_sure=False)
    elif order.first not in entries or _is_gone_by(evidence, order.first, first or end):
        message = f"{order.first} is lost or strays before {order.zone}, so there is no order"
        add("order_unclear", order.first, end, message, is_sure=False)
    elif second is None:
        message = f"neither {order.first} nor {order.second} enters {order.zone}"
        add("no_passage", order.first, end, message, is_sure=not evidence.causes(order.first))
    else:
        then = "never enters" if first is None else f"enters at {first:.1f} s"
        message = f"{order.second} enters {order.zone} at {second:.1f} s, and {order.first} {then}"
        add("reversed_order", order.second, second, message, is_sure=True)
        for actor in (order.first, order.second):
            evidence.put_down_to("reversed_order", actor, _STANDING_CAUSES)


def _really_meet(one: Role | None, other: Role | None) -> bool:
    """As the camera sees them, such as two people who pass shoulder to shoulder."""
    if not (one and other and one.observed and other.observed):
        return False
    path, (time, foot, _) = one.observed, other.observed
    there = [np.interp(path.time, time, column, np.nan, np.nan) for column in foot.T]
    return bool((length_of(np.transpose(there) - path.foot) < _CLOSE * path.size).any())


def _check_overlaps(movers: Movers, intruders: dict[int, str], evidence: Evidence) -> None:
    cast, found = movers.cast, []
    # A double begins in the place of the actor that it comes out of.
    actors = [*movers.places.values(), *(at for at, own in intruders.items() if own != "duplicate")]
    involved = [movers.places[id] for id in (cast.target, *cast.interacting) if id in movers.places]
    for count, one in enumerate(involved):
        others = [own for own in actors if own not in involved[: count + 1]]
        overlap = np.fmax(overlap_of(movers.box[one], movers.box[others]), 0)
        for row in np.flatnonzero(overlap.max(axis=1, initial=0) > 0).tolist():
            pair, frame = [one, others[row]], int(overlap[row].argmax())
            names = [*map(movers.name, pair)]
            figures = {"overlap": rounded(overlap[row, frame]), "time": rounded(movers.time[frame])}
            found.append({"actors": names, **figures})
            reach = _SAME_GROUND * sides_of(movers.box[pair]).min(axis=0)
            is_met = (np.abs(np.subtract(*movers.foot[pair])) < reach).all(axis=1)
            is_met &= overlap[row] > _SAME_BOX
            span = None if is_met[0] else first_spell(is_met, movers.time, _LASTING)
            if span and not _really_meet(*map(cast.roles.get, names)):
                cause = intruders.get(pair[1], "interpenetration")
                message = f"{names[0]} and {names[1]} are in one place"
                evidence.add("relation", cause, names[pair[1] in intruders], span, message)
    evidence.diagnostics["overlaps"] = found


def check_relation(
    movers: Movers, passages: list[Passage], intruders: dict[int, str], evidence: Evidence
) -> None:
    orders = {}
    for zone in movers.cast.site.zones:
        entries = {own.actor: own.entry for own in passages if own.zone == zone}
        entered = {actor: entry for actor, entry in entries.items() if entry is not None}
        orders[zone] = sorted(entered, key=entered.__getitem__)
        for order in movers.cast.orders:
            if order.zone == zone:
                _check_order(movers, order, entries, evidence)
    evidence.diagnostics["passage_order"] = orders
    _check_overlaps(movers, intruders, evidence)
