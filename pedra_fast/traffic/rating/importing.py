"""`pedra traffic ratings`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError
from ..folder import Folder
from ..records.files import parsed, read_json
from ..records.ratings import Alias, Ratings
from ..records.results import EditVerdict, Verdict
from ..summary.agreement import agreement_of, is_disputed
from ..summary.slots import Results


def import_ratings(source: Path, paths: Sequence[Path]) -> dict[str, Any]:
    """A rater's later answer takes the place of their earlier one."""
    files = {path: parsed(Ratings, read_json(path), path) for path in paths}
    scores, counts, given = dict[str, Any](), Counter[str](), dict[object, Any]()
    with (folder := Folder(source)).locked():
        slots, aliases = Results([source]).slots, folder.read(Alias)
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
                    verdict = parsed(kind, answers, f"{path}: ratings.{name}")
                    whose = file.rater, file.is_adjudication, alias.output
                    first, earlier = given.setdefault(whose, (path, verdict))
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
    every, added = Results([source]).slots.values(), counts.pop("", 0)
    warnings = (
        Notice("left_out", f"{n:,} ratings {told}, and were left out") for told, n in counts.items()
    )
    return {
        "schema": 1,
        "ratings": added,
        "disputed": sum(map(is_disputed, every)),
        "agreement": [*agreement_of(every)],
        "warnings": [*map(asdict, warnings)],
    }
