"""How well raters agree with each other, and the automatic verdicts with them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..records.ratings import QUESTIONS
from ..records.results import NOT_APPLICABLE
from .slots import Slot


def is_disputed(slot: Slot) -> bool:
    if not slot.score or slot.score.adjudicated:
        return False
    raters = slot.score.raters.values()
    return any(
        len({getattr(own, name) for own in raters}) > 1 for name in QUESTIONS[slot.execution.stage]
    )


def _figures(count: int, observed: float, chance: float) -> dict[str, Any]:
    """There is no kappa where all answers are the same."""
    kappa = (observed - chance) / (1 - chance) if count and chance < 1 else None
    return {"outputs": count, "agreement": 100 * observed if count else None, "kappa": kappa}


def _among_raters(votes: Sequence[Counter[str]]) -> dict[str, Any]:
    """Fleiss' kappa, in which each output weighs the same, however many have rated it."""
    votes = [own for own in votes if own.total() > 1]
    pairs = (
        sum(n * (n - 1) for n in own.values()) / (own.total() * (own.total() - 1)) for own in votes
    )
    count = max(len(votes), 1)
    shares = (sum(own[word] / own.total() for own in votes) / count for word in set().union(*votes))
    return _figures(len(votes), sum(pairs) / count, sum(share**2 for share in shares))


def _with_people(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Cohen's kappa."""
    ours, theirs, count = (
        Counter(a for a, _ in pairs),
        Counter(b for _, b in pairs),
        max(len(pairs), 1),
    )
    chance = sum(ours[word] * theirs[word] for word in ours) / count**2
    return _figures(len(pairs), sum(a == b for a, b in pairs) / count, chance)


def agreement_of(slots: Iterable[Slot]) -> Iterator[dict[str, Any]]:
    rated = [own for own in slots if own.decided_by == "people"]
    for stage, names in QUESTIONS.items():
        scores = [own.score for own in rated if own.execution.stage == stage]
        for name in (*names, *["success"] * (stage == "generator")) if scores else ():
            votes = [
                Counter(filter(None, (getattr(v, name) for v in own.raters.values())))
                for own in scores
            ]
            pairs = (
                (getattr(own.automatic, name, None), getattr(own.by_people, name)) for own in scores
            )
            decided = [
                (a, b)
                for a, b in pairs
                if a not in (None, NOT_APPLICABLE) and b in ("pass", "fail")
            ]
            figures = {"raters": _among_raters(votes), "automatic": _with_people(decided)}
            yield {"stage": stage, "question": name, **figures}
