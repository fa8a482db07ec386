"""Adds verified outputs to a folder, and keeps what must not be lost there."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data import Notice
from ..errors import UsageError
from .cast import Cast
from .folder import Folder
from .records.base import Record
from .records.files import way_to
from .records.results import EditScore, Execution, Relation, Score
from .records.scenario import Scenario


class Verified(NamedTuple):
    execution: Execution
    relation: Relation | None
    score: Score | EditScore


MISSING_OUTPUT, UNVERIFIED = "missing_output", "unverified"


def _content(execution: Execution) -> str | None:
    """What holds its slot: a file, a folder of frames, or a failed call."""
    if execution.output and execution.output.sha256:
        return execution.output.sha256
    return execution.error_code or (execution.output.path if execution.output else None)


def require_free_slots(folder: Folder, executions: Sequence[Execution]) -> None:
    """Only a file that was missing may be made up for."""
    stored = folder.read(Execution)
    for new in executions:
        if (old := stored.get(new.id)) and _content(old) not in (
            None,
            MISSING_OUTPUT,
            _content(new),
        ):
            held = old.error_code or (old.output and old.output.path)
            raise UsageError(
                f"{folder.path}: holds another output for {new.id} ({held}); mark the new one as "
                "a repair or another repeat, or pass --replace",
                code="slot_taken",
            )


def _task(scenario: Scenario) -> dict[str, Any]:
    """What raters are told to expect."""
    keys = {"actors", "intervention", "program", "interacting", "preserve", "horizon"}
    return scenario.model_dump(include=keys, exclude={"intervention": {"anchor"}})


def _rated_for_another_task(folder: Folder, casts: Sequence[Cast]) -> list[Score | EditScore]:
    stored, new = folder.read(Scenario), (cast.scenario for cast in casts)
    changed = {own.id for own in new if _task(stored.get(own.id, own)) != _task(own)}
    if not changed:
        return []
    ids = {id for id, own in folder.read(Execution).items() if own.scenario in changed}
    scores: list[Score | EditScore] = [
        *folder.read(Score).values(),
        *folder.read(EditScore).values(),
    ]
    return [own for own in scores if own.id in ids and (own.raters or own.adjudicated)]


def require_rated_tasks_unchanged(folder: Folder, casts: Sequence[Cast]) -> None:
    if rated := _rated_for_another_task(folder, casts):
        raise UsageError(
            f"{folder.path}: people have rated {rated[0].id}, and its scenario now asks for "
            "something else; choose another --out, or pass --replace to drop those ratings",
            code="slot_taken",
        )


def _renewed(old: Verified, new: Verified) -> Verified:
    """What the same output's new records do not tell stays as it was."""
    known = {name: own for name, own in old.execution if getattr(new.execution, name) is None}
    known.pop("error_code", None)
    is_blind = any(own.cause == UNVERIFIED for own in new.score.findings)
    decisions = {"raters": old.score.raters, "adjudicated": old.score.adjudicated}
    score = old.score if is_blind else new.score.model_copy(update=decisions)
    return Verified(new.execution.model_copy(update=known), new.relation, score)


def _moved(cast: Cast, folder: Path) -> Scenario:
    """With its paths from the folder."""
    tree = cast.scenario.model_dump()
    keys = ("source", "clip"), ("topology", "path"), ("image", "path"), ("intervention", "anchor")
    for part, key in keys:
        if tree[part] and tree[part].get(key):
            tree[part][key] = way_to(cast.folder / tree[part][key], folder)
    return Scenario.model_validate(tree)


def _repair_notices(
    new: Sequence[Verified], scores: dict[str, Score | EditScore]
) -> Iterator[Notice]:
    for own in new:
        if own.relation and (id := own.relation.parent):
            if not isinstance(parent := scores.get(id), Score):
                message = f"{own.execution.id} repairs {id}, which is not among the results"
                yield Notice("no_parent", message)
            elif (
                not parent.by_people and (parent.repair and parent.repair.rule) != own.relation.rule
            ):
                permits = parent.repair.rule if parent.repair else "no repair"
                message = f"{own.execution.id} uses {own.relation.rule}, but {id} permits {permits}"
                yield Notice("repair_not_permitted", message)


def store(
    folder: Folder, new: Sequence[Verified], casts: Sequence[Cast], *, replace: bool
) -> list[Notice]:
    with folder.locked():
        if not replace:
            require_free_slots(folder, [own.execution for own in new])
            require_rated_tasks_unchanged(folder, casts)
        executions = folder.read(Execution)
        scores: dict[str, Score | EditScore] = {**folder.read(Score), **folder.read(EditScore)}
        records: list[Record] = [_moved(cast, folder.path) for cast in casts]
        records += [cast.site.topology for cast in casts]
        for rated in _rated_for_another_task(folder, casts):
            scores[rated.id] = rated.model_copy(update={"raters": {}, "adjudicated": None})
            records.append(scores[rated.id])
        related = folder.read(Relation)
        for own in new:
            old, earlier = scores.get(own.execution.id), executions.get(own.execution.id)
            if old and earlier and _content(earlier) == _content(own.execution):
                own = _renewed(Verified(earlier, None, old), own)
            execution, relation, score = own
            scores[execution.id] = score
            records += [execution, score]
            if relation or execution.id in related:
                records.append(relation or Relation(id=execution.id, repeat=execution.repeat))
        folder.add(records)
    return [*_repair_notices(new, scores)]
