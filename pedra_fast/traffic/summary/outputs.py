"""Tables 3, 4, 15 and 16: the rates of editors and generators."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...protocol.bootstrap import Figure
from ..records.results import ORACLES, PREDICATES, VARIANTS
from .pairs import pair_figures
from .rates import NO_FIGURE, Clusters
from .slots import Slot

RATES = ("success", *PREDICATES, "identity", "route", "interaction")
_DECIDERS = ("people", "automatic", "failed", "unscored")


def _names(slots: Sequence[Slot]) -> list[str]:
    return [own.execution.scenario for own in slots]


def _rate(slots: Sequence[Slot], name: str, clusters: Clusters) -> dict[str, Any]:
    return clusters.rate(_names(slots), [own.outcome(name) for own in slots])


def _mean(slots: Sequence[Slot], name: str, clusters: Clusters) -> Figure:
    known = [own for own in slots if own.score and getattr(own.score, name) is not None]
    values = [getattr(own.score, name) for own in known]
    return clusters.series(_names(known), values).figure() if known else NO_FIGURE


def deciders_of(slots: Iterable[Slot]) -> dict[str, int]:
    counts = Counter(own.decided_by for own in slots)
    return {name: counts[name] for name in _DECIDERS}


def _counts(slots: Sequence[Slot]) -> dict[str, Any]:
    counts = {"outputs": len(slots), "scenarios": len({*_names(slots)})}
    return counts | {"decided_by": deciders_of(slots)}


def editor_figures(slots: Sequence[Slot], clusters: Clusters) -> dict[str, Any]:
    removals, insertions = (
        [own for own in slots if own.execution.intervention == kind]
        for kind in ("removal", "insertion")
    )
    return _counts(slots) | {
        "removal": _rate(removals, "completion", clusters),
        "insertion": _rate(insertions, "completion", clusters),
        "geometry": _rate(insertions, "geometry", clusters),
        "preservation": _rate(slots, "preservation", clusters),
        "lpips": _mean(slots, "lpips", clusters),
        "dssim": _mean(slots, "dssim", clusters),
    }


def _rates(slots: Sequence[Slot], clusters: Clusters) -> dict[str, Any]:
    rates = {name: _rate(slots, name, clusters) for name in RATES}
    # Less is better here, so what was never seen must not swell the denominator.
    seen = [slot for slot in slots if slot.has_hallucination is not None]
    rates["hallucination"] = clusters.rate(
        _names(seen), ["pass" if slot.has_hallucination else "fail" for slot in seen]
    )
    return _counts(slots) | rates | {"flicker": _mean(slots, "flicker", clusters)}


def _is_credited(first: Slot, repair: Slot) -> bool:
    """Only an output that was delivered and failed may be repaired, and only by its own rule."""
    if first.decided_by not in ("people", "automatic") or first.outcome("success") != "fail":
        return False
    is_unlabelled = first.decided_by == "people" and not first.score.dominant
    return is_unlabelled or first.score.dominant == repair.relation.rule


def _repaired(
    firsts: Sequence[Slot], slots: Sequence[Slot], clusters: Clusters
) -> dict[str, Any] | None:
    repairs = {own.relation.parent: own for own in slots if own.relation.parent}
    tried = [(own, repairs[own.execution.id]) for own in firsts if own.execution.id in repairs]
    credited = {
        first.execution.id: repair for first, repair in tried if _is_credited(first, repair)
    }
    recovered = sum(own.outcome("success") == "pass" for own in credited.values())
    counts = {"calls": len(tried), "credited": len(credited), "recovered": recovered}
    finals = [credited.get(own.execution.id, own) for own in firsts]
    return _rates(finals, clusters) | counts if tried else None


def _gain(direct: Sequence[Slot], full: Sequence[Slot], clusters: Clusters) -> Figure:
    """In points, over the scenarios that both have."""
    shared = {*_names(direct)} & {*_names(full)}
    before, after = (
        clusters.series(_names(own), [100 * (slot.outcome("success") == "pass") for slot in own])
        for own in (
            [s for s in slots if s.execution.scenario in shared] for slots in (direct, full)
        )
    )
    return after.minus(before).figure(-100, 100)


def generator_figures(
    slots: Sequence[Slot], every: Mapping[str, Slot], clusters: Clusters
) -> dict[str, Any]:
    """`slots` are one model's, without the factual partners."""
    plain = {
        name: [own for own in slots if own.is_plain and own.execution.variant == name]
        for name in VARIANTS
    }
    full = [own for own in slots if own.execution.variant == "full" and not own.relation.parent]
    oracles = {
        parts: [own for own in full if tuple(sorted(own.relation.substituted)) == parts]
        for parts in ((), *ORACLES)
    }
    failed = [own for own in plain["full"] if own.outcome("success") == "fail"]
    labels = Counter(
        "failed_call" if own.decided_by == "failed" else own.score.dominant or "unclassified"
        for own in failed
    )
    return {
        "variants": {name: _rates(own, clusters) for name, own in plain.items() if own},
        "repaired": _repaired(plain["full"], slots, clusters),
        "gain": _gain(plain["direct"], plain["full"], clusters),
        "oracles": [
            {"substituted": [*parts], **_counts(own), "success": _rate(own, "success", clusters)}
            for parts, own in oracles.items()
            if own and any(oracles[other] for other in ORACLES)
        ],
        "pairs": pair_figures(plain["full"], every, clusters),
        "failures": dict(labels.most_common()),
    }
