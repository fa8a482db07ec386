"""Records from and to JSON files."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ...errors import InputError, UsageError, naming_file
from ...io.text import read_text
from .base import VERSION, Part, Problem, Record, problems_of, suggestion
from .behavior import Answer, Sample
from .experiment import Experiment
from .ratings import Ratings
from .results import EditScore, Execution, Relation, Score
from .scenario import Scenario
from .topology import Topology

P = TypeVar("P", bound=Part)

# LabelMe's files hold their picture.
_LARGEST_DOCUMENT, _LARGEST_LIST = 64 << 20, 1 << 30
_KINDS: tuple[type[Record], ...] = (
    *(Topology, Scenario, Execution, Score),
    *(EditScore, Relation, Sample, Answer, Experiment, Ratings),
)
RECORDS = {str(kind.model_fields["record"].default): kind for kind in _KINDS}


class InvalidError(InputError):
    """Its message has the first problem, and `problems` has all."""

    code = "bad_record"

    def __init__(self, place: object, problems: list[Problem]) -> None:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        super().__init__(f"{place}: {problems[0]}{more}")
        self.place, self.problems = str(place), problems


def schema_of(name: str) -> dict[str, Any]:
    if (kind := RECORDS.get(name.lower())) is None:
        raise UsageError(f"there is no record {name[:40]!r}; {suggestion(name, RECORDS)}")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **kind.model_json_schema()}


def text_of(path: Path, largest: int = _LARGEST_DOCUMENT) -> str:
    with naming_file(path):
        if path.exists() and not path.is_file():
            raise InputError("is not a file; check the path")
        return read_text(path, largest)


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(document := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        twin = next(a for a, b in pairwise(keys) if a == b)
        raise ValueError(f"the key {twin[:40]!r} is given twice in one object")
    return document


@contextmanager
def _parsing(place: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise InvalidError(place, [Problem("", f"is not JSON ({cause}); mend it")]) from None


def read_json(path: Path) -> Any:
    text = text_of(path)
    with _parsing(path):
        return json.loads(text, object_pairs_hook=_without_twins)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's place and value."""
    for number, line in enumerate(text_of(path, _LARGEST_LIST).split("\n"), 1):
        if line.strip():
            with _parsing(place := f"{path}, line {number}"):
                value = json.loads(line)
            yield place, value


def parsed(kind: type[P], document: Any, place: object) -> P:
    if issubclass(kind, Record) and isinstance(document, dict):
        # Either of these would explain all else.
        version, name = document.get("version", VERSION), kind.model_fields["record"].default
        if version != VERSION:
            message = f"is {version!r:.20}, and only {VERSION} is known; upgrade pedra_fast"
            raise InvalidError(place, [Problem("version", message)])
        if document.get("record", name) != name:
            message = f"is {document['record']!r:.40}, where a {name} is needed; check the file"
            raise InvalidError(place, [Problem("record", message)])
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise InvalidError(place, problems_of(error)) from None


def read_records(kind: type[P], path: Path) -> Iterator[P]:
    return (parsed(kind, value, place) for place, value in json_lines(path))


def as_lines(records: Iterable[Part]) -> str:
    return "".join(record.model_dump_json() + "\n" for record in records)


def as_document(record: Part) -> str:
    """For people to edit: a list of numbers stays on one line."""
    text = json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False)
    numbers = r"\[\n[-\d\s.,e]+\]"
    return re.sub(numbers, lambda found: json.dumps(json.loads(found[0])), text) + "\n"


def checksum_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with naming_file(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def way_to(path: Path, folder: Path) -> str:
    """A name that is not UTF-8 is escaped, since JSON cannot hold it."""
    way = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return way.encode(errors="backslashreplace").decode()
