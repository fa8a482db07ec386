"""All the checks of one output, and the verdict that they propose."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..cast import Cast
from ..records.results import (
    NOT_APPLICABLE,
    PREDICATES,
    Finding,
    Outcome,
    Response,
    Verdict,
    conjunction,
)
from ..taxonomy import classify
from .behavior import ROUTE_CAUSES, check_behavior
from .binding import bind
from .coverage import check_coverage, not_applicable
from .evidence import Evidence
from .initial import check_initial
from .movers import Movers
from .preservation import check_preservation
from .relation import check_relation, passages_of
from .sightings import Sightings
from .strangers import check_strangers

if TYPE_CHECKING:
    from .pixels import Pixels

_PATH_STEP = 0.3
_IDENTITY = {"target_lost", "not_inserted", "duplicate"}
_ORDER = {"reversed_order", "order_unclear", "no_passage"}


def _verdict(cast: Cast, findings: list[Finding]) -> Verdict:
    def among(causes: set[str], predicate: str | None = None) -> Outcome:
        own = (f for f in findings if f.cause in causes and predicate in (None, f.predicate))
        return conjunction(f.outcome for f in own if predicate or f.actor in cast.programs)

    outcomes: dict[str, Any] = {
        name: conjunction(own.outcome for own in findings if own.predicate == name)
        for name in PREDICATES
    }
    outcomes["identity"] = among(_IDENTITY)
    outcomes["route"] = among({*ROUTE_CAUSES, "target_lost", "wrong_heading"}, "behavior")
    outcomes["interaction"] = among(_ORDER, "relation")
    outcomes |= dict.fromkeys(not_applicable(cast), NOT_APPLICABLE)
    return Verdict(**outcomes, hallucination=any(f.cause == "extra_actor" for f in findings))


def _response(cast: Cast) -> Response | None:
    """The first interacting actor that shares a zone with the target."""
    if cast.target is None:
        return None
    shared = ((id, cast.shared_zones(id, cast.target)) for id in cast.interacting)
    found = (Response(target=cast.target, affected=id, zone=own[0]) for id, own in shared if own)
    return next(found, None)


def _paths(movers: Movers, intruders: dict[int, str], findings: list[Finding]) -> dict[str, Any]:
    """Of those who move, and of those whom a finding names."""
    stride, named, paths = max(round(_PATH_STEP / movers.step), 1), {f.actor for f in findings}, {}
    for place in (*movers.places.values(), *intruders):
        first, last, name = movers.first[place], movers.last[place], movers.name(place)
        feet = movers.foot[place, np.r_[first:last:stride, last]]
        has_moved = np.ptp(feet, axis=0).max() > movers.size[place, first] / 2
        if has_moved or name in named or place in intruders or name in movers.cast.programs:
            paths[name] = movers.cast.site.shares(feet if has_moved else feet[:1], 3)
    return paths


def judge(cast: Cast, seen: Sightings, pixels: "Pixels | None") -> dict[str, Any]:
    """The fields of a score record."""
    if pixels:
        seen = pixels.with_followed(seen)
    evidence = Evidence(pixels)
    movers = Movers(cast, seen, bind(cast, seen), pixels.map if pixels else None)
    evidence.diagnostics["bindings"] = {
        id: movers.track_ids[movers.places[id]] if id in movers.places else [] for id in cast.roles
    }
    check_initial(movers, evidence)
    drives = check_behavior(movers, evidence)
    intruders = check_strangers(movers, evidence)
    passages = passages_of(movers, drives)
    check_relation(movers, passages, intruders, evidence)
    check_preservation(movers, evidence)
    check_coverage(movers, evidence)
    findings = sorted(evidence.findings, key=lambda own: own.start)
    dominant, secondary, repair = classify(findings)
    return {
        "automatic": _verdict(cast, findings),
        "findings": findings,
        "dominant": dominant,
        "secondary": secondary,
        "repair": repair,
        "flicker": pixels and pixels.flicker(movers.shown),
        "diagnostics": evidence.diagnostics,
        "passages": passages,
        "response": _response(cast),
        "seconds": round(float(seen.time[-1]), 3),
        "paths": _paths(movers, intruders, findings),
    }


def undecided(cast: Cast, cause: str, message: str) -> dict[str, Any]:
    """For an output that was delivered, and could not be looked at."""
    findings = [
        Finding(predicate=name, outcome="undecided", cause=cause, start=0, end=0, message=message)
        for name in PREDICATES
    ]
    outcomes: dict[str, Any] = dict.fromkeys((*PREDICATES, "identity", "interaction"), "undecided")
    outcomes |= dict.fromkeys(not_applicable(cast), NOT_APPLICABLE)
    return {"automatic": Verdict(**outcomes), "findings": findings}
