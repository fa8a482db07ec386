"""Table 17: does the affected actor respond to the intervention?"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..records.results import Outcome, Score, conjunction
from .rates import Clusters
from .slots import Slot

# In seconds: a smaller change is within the jitter of tracks at 10 frames a second.
_LEAST_CHANGE = 0.25


class Change(NamedTuple):
    """Counterfactual minus factual."""

    entry: float
    wait: float
    place: int

    def is_consistent(self, intervention: str | None) -> bool:
        """Something changes as it should, and the entry does not go the other way."""
        sign = -1 if intervention == "removal" else 1
        entry, wait, place = (sign * own for own in self)
        return entry > -_LEAST_CHANGE and (max(entry, wait) >= _LEAST_CHANGE or place > 0)


def change_of(counterfactual: Score | None, factual: Score | None) -> Change | None:
    """None where a branch lacks the affected actor. One that never enters does so at the end."""
    if not counterfactual or not factual or not (told := counterfactual.response):
        return None
    branches = [
        {own.actor: own for own in score.passages if own.zone == told.zone}
        for score in (counterfactual, factual)
    ]
    if any(told.affected not in own for own in branches):
        return None
    end = min(score.seconds or float("inf") for score in (counterfactual, factual))
    entries = [
        {id: end if p.entry is None else p.entry for id, p in own.items()} for own in branches
    ]
    if float("inf") in (times := [own[told.affected] for own in entries]):
        return None
    # Taking an actor away would always move the next one up. So the target keeps its place in
    # time in both branches, and only passing that counts.
    target = [own[told.target] for own in entries if told.target in own][:1]
    others = (entries[0].keys() & entries[1].keys()) - {told.affected, told.target}
    places = [
        sum(entry < time for entry in (*target, *(own[id] for id in others)))
        for own, time in zip(entries, times, strict=True)
    ]
    waits = [own[told.affected].wait for own in branches]
    return Change(
        round(times[0] - times[1], 3), round(waits[0] - waits[1], 3), places[0] - places[1]
    )


def _figures(
    pairs: Sequence[tuple[Slot, Slot | None]], clusters: Clusters, *, is_mixed: bool
) -> dict[str, Any]:
    validity = [
        conjunction([own.outcome("success"), partner.outcome("success") if partner else "fail"])
        for own, partner in pairs
    ]
    valid = [
        (own.execution, change_of(own.score, partner.score))
        for (own, partner), outcome in zip(pairs, validity, strict=True)
        if partner and outcome == "pass"
    ]
    names, known = [own.scenario for own, _ in valid], [(e, c) for e, c in valid if c]

    def rate(flags: Sequence[bool | None]) -> dict[str, Any]:
        told: dict[bool | None, Outcome] = {True: "pass", False: "fail", None: "undecided"}
        return clusters.rate(names, [told[flag] for flag in flags])

    figures: dict[str, Any] = {
        "pairs": len(pairs),
        "valid": clusters.rate([own.execution.scenario for own, _ in pairs], validity),
        "irc": rate([change and change.is_consistent(own.intervention) for own, change in valid]),
    }
    # Removal and insertion change these in opposite directions.
    if not is_mixed:
        scenarios = [own.scenario for own, _ in known]
        figures["entry_change"] = clusters.median(scenarios, [own.entry for _, own in known])
        figures["wait_change"] = clusters.median(scenarios, [own.wait for _, own in known])
        figures["order_change"] = rate([change and change.place != 0 for _, change in valid])
    return figures


def pair_figures(
    outputs: Sequence[Slot], slots: Mapping[str, Slot], clusters: Clusters
) -> dict[str, Any]:
    """A scenario is paired once any of its repeats has its partner."""
    linked = [(own, slots.get(own.relation.factual_partner or "")) for own in outputs]
    paired = {own.execution.scenario for own, partner in linked if partner}
    pairs = [pair for pair in linked if pair[0].execution.scenario in paired]
    kinds = {
        kind: _figures(own, clusters, is_mixed=False)
        for kind in ("removal", "insertion")
        if (own := [pair for pair in pairs if pair[0].execution.intervention == kind])
    }
    return kinds | {"overall": _figures(pairs, clusters, is_mixed=True)} if pairs else {}
