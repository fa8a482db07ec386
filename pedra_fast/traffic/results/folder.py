"""A folder of results, with one JSON Lines file for each kind of record, and the rules that keep
new outputs from replacing stored outputs and ratings."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from ...data import Notice
from ...errors import InputError, UsageError
from ...io.output import output_errors, write_atomically
from ..records.base import VERSION, Record
from ..records.behavior import Answer
from ..records.files import read_json, read_records, relative_path, to_json_lines
from ..records.results import Alias, EditScore, Execution, Relation, Score
from ..records.scenario import Scenario
from ..records.topology import Topology
from ..scenario.actors import TrafficScene

R = TypeVar("R", bound=Record)

MARKER, VIDEOS = "traffic.json", "videos"
_FORMAT = "pedra_fast traffic results"
# In the order of writing: a stored execution implies that its other records are stored.
_FILES: dict[type[Record], str] = {
    Topology: "topologies.jsonl",
    Scenario: "scenarios.jsonl",
    Answer: "answers.jsonl",
    Alias: "aliases.jsonl",
    Score: "scores.jsonl",
    EditScore: "edit_scores.jsonl",
    Relation: "relations.jsonl",
    Execution: "executions.jsonl",
}


def topology_key(site: str, revision: str) -> str:
    return f"{site}\n{revision}"


def _key(record: Any) -> str:
    return topology_key(record.site, record.revision) if isinstance(record, Topology) else record.id


class ResultsFolder:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path, marker = path, path / MARKER
        if marker.is_file():
            try:
                header = read_json(marker)
            except InputError as error:
                raise UsageError(str(error), code="bad_run") from None
            if header != {"format": _FORMAT, "version": VERSION}:
                hint = "upgrade pedra_fast, or choose another folder"
                raise UsageError(f"{marker}: is not of version {VERSION}; {hint}", code="bad_run")
        elif not create:
            hint = "give the --out of `pedra traffic verify` or `pedra traffic grade`"
            raise UsageError(f"{path}: has no {MARKER}; {hint}", code="bad_run")
        else:
            with output_errors(path):
                if path.exists() and any(entry.name[0] != "." for entry in path.iterdir()):
                    raise UsageError(
                        f"{path}: holds other things; give --out a new or empty folder"
                    )
                path.mkdir(parents=True, exist_ok=True)
                write_atomically(marker, json.dumps({"format": _FORMAT, "version": VERSION}) + "\n")

    def read(self, kind: type[R]) -> dict[str, R]:
        """The records of one kind, by id. Of two lines with one id, the later counts."""
        path = self.path / _FILES[kind]
        try:
            return (
                {_key(record): record for record in read_records(kind, path)}
                if path.exists()
                else {}
            )
        except InputError as error:
            raise UsageError(str(error), code="bad_run") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for the folder's other writers. The system frees a killed process's lock."""
        with output_errors(self.path), FileLock(self.path / ".lock"):
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Refuses a second run at the same time, which would pay for the same calls."""
        with ExitStack() as stack:
            with output_errors(self.path):
                try:
                    stack.enter_context(FileLock(self.path / ".running", timeout=0))
                except Timeout:
                    message = f"{self.path}: another run is at work here; wait for it"
                    raise UsageError(message) from None
            yield

    def add(self, records: Iterable[Record]) -> None:
        """Each record replaces the one with its id. The caller holds the lock."""
        records = list(records)
        for kind, name in _FILES.items():
            if new := {_key(record): record for record in records if isinstance(record, kind)}:
                write_atomically(self.path / name, to_json_lines((self.read(kind) | new).values()))


class VerifiedOutput(NamedTuple):
    execution: Execution
    relation: Relation | None
    score: Score | EditScore


MISSING_OUTPUT, UNVERIFIED = "missing_output", "unverified"


def _content(execution: Execution) -> str | None:
    """What occupies a slot: a file's checksum, a folder of frames, or a failed call's code."""
    if execution.output and execution.output.sha256:
        return execution.output.sha256
    return execution.error_code or (execution.output.path if execution.output else None)


def require_free_slots(folder: ResultsFolder, executions: Sequence[Execution]) -> None:
    """A slot is free unless it holds another output. A missing file may be supplied later."""
    stored = folder.read(Execution)
    for new in executions:
        if (old := stored.get(new.id)) and _content(old) not in (
            None,
            MISSING_OUTPUT,
            _content(new),
        ):
            occupant = old.error_code or (old.output and old.output.path)
            raise UsageError(
                f"{folder.path}: holds another output for {new.id} ({occupant}); mark the new "
                "one as a repair or another repeat, or pass --replace",
                code="slot_taken",
            )


def _task(scenario: Scenario) -> dict[str, Any]:
    """The fields of a scenario that ratings depend on."""
    keys = {"actors", "intervention", "program", "interacting", "preserve", "horizon"}
    return scenario.model_dump(include=keys, exclude={"intervention": {"anchor"}})


def _rated_for_another_task(
    folder: ResultsFolder, scenes: Sequence[TrafficScene]
) -> list[Score | EditScore]:
    stored, new = folder.read(Scenario), (scene.scenario for scene in scenes)
    changed = {
        scenario.id
        for scenario in new
        if _task(stored.get(scenario.id, scenario)) != _task(scenario)
    }
    if not changed:
        return []
    ids = {id for id, execution in folder.read(Execution).items() if execution.scenario in changed}
    scores: list[Score | EditScore] = [
        *folder.read(Score).values(),
        *folder.read(EditScore).values(),
    ]
    return [score for score in scores if score.id in ids and (score.raters or score.adjudicated)]


def require_rated_tasks_unchanged(folder: ResultsFolder, scenes: Sequence[TrafficScene]) -> None:
    if rated := _rated_for_another_task(folder, scenes):
        raise UsageError(
            f"{folder.path}: people have rated {rated[0].id}, and its scenario now asks for "
            "something else; choose another --out, or pass --replace to drop those ratings",
            code="slot_taken",
        )


def _merged(old: VerifiedOutput, new: VerifiedOutput) -> VerifiedOutput:
    """An output's new records, with its ratings and with the old values of the fields left null."""
    known = {name: value for name, value in old.execution if getattr(new.execution, name) is None}
    known.pop("error_code", None)
    is_unverified = any(finding.cause == UNVERIFIED for finding in new.score.findings)
    decisions = {"raters": old.score.raters, "adjudicated": old.score.adjudicated}
    score = old.score if is_unverified else new.score.model_copy(update=decisions)
    return VerifiedOutput(new.execution.model_copy(update=known), new.relation, score)


def _rebased(scene: TrafficScene, folder: Path) -> Scenario:
    """The scenario, with its paths relative to `folder`."""
    document = scene.scenario.model_dump()
    keys = ("source", "clip"), ("topology", "path"), ("image", "path"), ("intervention", "anchor")
    for part, key in keys:
        if document[part] and document[part].get(key):
            document[part][key] = relative_path(scene.folder / document[part][key], folder)
    return Scenario.model_validate(document)


def _repair_notices(
    new: Sequence[VerifiedOutput], scores: dict[str, Score | EditScore]
) -> Iterator[Notice]:
    for verified in new:
        if verified.relation and (id := verified.relation.parent):
            if not isinstance(parent := scores.get(id), Score):
                message = f"{verified.execution.id} repairs {id}, which is not among the results"
                yield Notice("no_parent", message)
            elif (
                not parent.human_verdict
                and (parent.repair and parent.repair.rule) != verified.relation.rule
            ):
                permits = parent.repair.rule if parent.repair else "no repair"
                uses = f"{verified.execution.id} uses {verified.relation.rule}"
                message = f"{uses}, but {id} permits {permits}"
                yield Notice("repair_not_permitted", message)


def store(
    folder: ResultsFolder,
    new: Sequence[VerifiedOutput],
    scenes: Sequence[TrafficScene],
    *,
    replace: bool,
) -> list[Notice]:
    """Adds verified outputs and their scenarios to a folder, and returns the warnings."""
    with folder.locked():
        if not replace:
            require_free_slots(folder, [verified.execution for verified in new])
            require_rated_tasks_unchanged(folder, scenes)
        executions = folder.read(Execution)
        scores: dict[str, Score | EditScore] = {**folder.read(Score), **folder.read(EditScore)}
        records: list[Record] = [_rebased(scene, folder.path) for scene in scenes]
        records += [scene.site.topology for scene in scenes]
        for rated in _rated_for_another_task(folder, scenes):
            scores[rated.id] = rated.model_copy(update={"raters": {}, "adjudicated": None})
            records.append(scores[rated.id])
        related = folder.read(Relation)
        for verified in new:
            old, earlier = scores.get(verified.execution.id), executions.get(verified.execution.id)
            if old and earlier and _content(earlier) == _content(verified.execution):
                verified = _merged(VerifiedOutput(earlier, None, old), verified)
            execution, relation, score = verified
            scores[execution.id] = score
            records += [execution, score]
            if relation or execution.id in related:
                records.append(relation or Relation(id=execution.id, repeat=execution.repeat))
        folder.add(records)
    return [*_repair_notices(new, scores)]
