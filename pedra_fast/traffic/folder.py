"""A folder of results: one JSON Lines file for each kind of record."""

import fcntl
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError, UsageError
from ..io.output import output_errors, write_atomically
from .records.base import VERSION, Record
from .records.behavior import Answer
from .records.files import as_lines, read_json, read_records
from .records.ratings import Alias
from .records.results import EditScore, Execution, Relation, Score
from .records.scenario import Scenario
from .records.topology import Topology

R = TypeVar("R", bound=Record)

MARKER, VIDEOS = "traffic.json", "videos"
_FORMAT = "pedra_fast traffic results"
# In the order of writing: an execution says that the rest of its output is stored.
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


class Folder:
    def __init__(self, path: Path, *, may_be_new: bool = False) -> None:
        self.path, marker = path, path / MARKER
        if marker.is_file():
            try:
                found = read_json(marker)
            except InputError as error:
                raise UsageError(str(error), code="bad_run") from None
            if found != {"format": _FORMAT, "version": VERSION}:
                mend = "upgrade pedra_fast, or choose another folder"
                raise UsageError(f"{marker}: is not of version {VERSION}; {mend}", code="bad_run")
        elif not may_be_new:
            mend = "give the --out of `pedra traffic verify` or `pedra traffic grade`"
            raise UsageError(f"{path}: has no {MARKER}; {mend}", code="bad_run")
        else:
            with output_errors(path):
                if path.exists() and any(own.name[0] != "." for own in path.iterdir()):
                    raise UsageError(
                        f"{path}: holds other things; give --out a new or empty folder"
                    )
                path.mkdir(parents=True, exist_ok=True)
                write_atomically(marker, json.dumps({"format": _FORMAT, "version": VERSION}) + "\n")

    def read(self, kind: type[R]) -> dict[str, R]:
        """Of two lines with one id, the later counts."""
        path = self.path / _FILES[kind]
        try:
            return {_key(own): own for own in read_records(kind, path)} if path.exists() else {}
        except InputError as error:
            raise UsageError(str(error), code="bad_run") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        with output_errors(self.path), (self.path / ".lock").open("a") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Two runs at once would each pay for the same calls."""
        with output_errors(self.path):
            file = (self.path / ".running").open("a")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"{self.path}: another run is at work here; wait for it") from None
            yield

    def add(self, records: Iterable[Record]) -> None:
        """Each takes the place of the one with its id. The caller holds the lock."""
        records = list(records)
        for kind, name in _FILES.items():
            if new := {_key(own): own for own in records if isinstance(own, kind)}:
                write_atomically(self.path / name, as_lines((self.read(kind) | new).values()))
