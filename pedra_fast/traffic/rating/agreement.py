"""`pedra traffic ratings`: imports ratings, and measures the agreement among raters (Fleiss' kappa)
and between automatic and human verdicts (Cohen's kappa)."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError
from ..records.files import parse_record, read_json
from ..records.results import NOT_APPLICABLE, QUESTIONS, Alias, EditVerdict, Ratings, Verdict
from ..results.folder import ResultsFolder
from ..results.slots import ResultSet, Slot


def is_disputed(slot: Slot) -> bool:
    if not slot.score or slot.score.adjudicated:
        return False
    raters = slot.score.raters.values()
    return any(
        len({getattr(verdict, name) for verdict in raters}) > 1
        for name in QUESTIONS[slot.execution.stage]
    )


def _agreement(count: int, observed: float, chance: float) -> dict[str, Any]:
    """kappa = (observed − chance) / (1 − chance), which is None if all answers are the same."""
    kappa = (observed - chance) / (1 - chance) if count and chance < 1 else None
    return {"outputs": count, "agreement": 100 * observed if count else None, "kappa": kappa}


def _fleiss_kappa(votes: Sequence[Counter[str]]) -> dict[str, Any]:
    """Fleiss' kappa, in which each output weighs the same, however many have rated it."""
    votes = [counts for counts in votes if counts.total() > 1]
    pairs = (
        sum(n * (n - 1) for n in counts.values()) / (counts.total() * (counts.total() - 1))
        for counts in votes
    )
    count = max(len(votes), 1)
    fractions = (
        sum(counts[word] / counts.total() for counts in votes) / count
        for word in set().union(*votes)
    )
    return _agreement(len(votes), sum(pairs) / count, sum(fraction**2 for fraction in fractions))


def _cohen_kappa(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Cohen's kappa, of (automatic, human) outcomes."""
    automatic = Counter(a for a, _ in pairs)
    human = Counter(b for _, b in pairs)
    count = max(len(pairs), 1)
    chance = sum(automatic[word] * human[word] for word in automatic) / count**2
    return _agreement(len(pairs), sum(a == b for a, b in pairs) / count, chance)


def agreement_rows(slots: Iterable[Slot]) -> Iterator[dict[str, Any]]:
    rated = [slot for slot in slots if slot.decided_by == "people"]
    for stage, names in QUESTIONS.items():
        scores = [slot.score for slot in rated if slot.execution.stage == stage]
        for name in (*names, *["success"] * (stage == "generator")) if scores else ():
            votes = [
                Counter(filter(None, (getattr(v, name) for v in score.raters.values())))
                for score in scores
            ]
            pairs = (
                (getattr(score.automatic, name, None), getattr(score.human_verdict, name))
                for score in scores
            )
            decided = [
                (a, b)
                for a, b in pairs
                if a not in (None, NOT_APPLICABLE) and b in ("pass", "fail")
            ]
            figures = {"raters": _fleiss_kappa(votes), "automatic": _cohen_kappa(decided)}
            yield {"stage": stage, "question": name, **figures}


def import_ratings(source: Path, paths: Sequence[Path]) -> dict[str, Any]:
    """Adds rating files to a folder of results. A rater's later answer replaces an earlier one."""
    files = {path: parse_record(Ratings, read_json(path), path) for path in paths}
    scores, counts, given = dict[str, Any](), Counter[str](), dict[object, Any]()
    with (folder := ResultsFolder(source)).locked():
        slots, aliases = ResultSet([source]).slots, folder.read(Alias)
        for path, file in files.items():
            for name, answers in file.ratings.items():
                if not (alias := aliases.get(name)) or not (slot := slots.get(alias.output)):
                    raise InputError(
                        f"{path}: rates {name}, which {source} does not know; check both"
                    )
                if not slot.execution.output or slot.execution.output.sha256 != alias.sha256:
                    counts["are of outputs that have been replaced"] += 1
                elif answers.keys() < {*slot.questions}:
                    counts["are unfinished"] += 1
                else:
                    kind = EditVerdict if slot.execution.stage == "editor" else Verdict
                    verdict = parse_record(kind, answers, f"{path}: ratings.{name}")
                    key = file.rater, file.is_adjudication, alias.output
                    first, earlier = given.setdefault(key, (path, verdict))
                    if earlier != verdict:
                        raise InputError(
                            f"{path}: differs from {first}, and both are by {file.rater}; name "
                            "only the later, or if two people made them, change `rater` in one"
                        )
                    score = scores.get(alias.output, slot.score)
                    change = {"raters": score.raters | {file.rater: verdict}}
                    update = {"adjudicated": verdict} if file.is_adjudication else change
                    scores[alias.output] = score.model_copy(update=update)
                    counts[""] += 1
        folder.add(scores.values())
    all_slots, added = ResultSet([source]).slots.values(), counts.pop("", 0)
    warnings = (
        Notice("left_out", f"{n:,} ratings {reason}, and were left out")
        for reason, n in counts.items()
    )
    return {
        "schema": 1,
        "ratings": added,
        "disputed": sum(map(is_disputed, all_slots)),
        "agreement": [*agreement_rows(all_slots)],
        "warnings": [*map(asdict, warnings)],
    }
