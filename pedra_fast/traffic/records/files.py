"""Reads and writes records as JSON and JSON Lines, and checks the files that they refer to."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ...errors import InputError, UsageError, naming_file
from ...io.output import output_errors, write_atomically
from ...io.text import read_text, reject_duplicate_keys
from .base import VERSION, File, Problem, Record, StrictModel, suggestion, validation_problems
from .behavior import Answer, Sample
from .experiment import Experiment
from .results import EditScore, Execution, Ratings, Relation, Score
from .scenario import Scenario
from .topology import Topology

P = TypeVar("P", bound=StrictModel)

# LabelMe's files hold their image.
_MAX_DOCUMENT_BYTES, _MAX_JSON_LINES_BYTES = 64 << 20, 1 << 30
_KINDS: tuple[type[Record], ...] = (
    *(Topology, Scenario, Execution, Score),
    *(EditScore, Relation, Sample, Answer, Experiment, Ratings),
)
RECORDS = {str(kind.model_fields["record"].default): kind for kind in _KINDS}


class InvalidRecordError(InputError):
    """The message has the first problem, and `problems` has all."""

    code = "bad_record"

    def __init__(self, location: object, problems: list[Problem]) -> None:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        super().__init__(f"{location}: {problems[0]}{more}")
        self.location, self.problems = str(location), problems


def record_schema(name: str) -> dict[str, Any]:
    if (kind := RECORDS.get(name.lower())) is None:
        raise UsageError(f"there is no record {name[:40]!r}; {suggestion(name, RECORDS)}")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **kind.model_json_schema()}


def read_document(path: Path, max_bytes: int = _MAX_DOCUMENT_BYTES) -> str:
    with naming_file(path):
        if path.exists() and not path.is_file():
            raise InputError("is not a file; check the path")
        return read_text(path, max_bytes)


@contextmanager
def _parsing(location: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise InvalidRecordError(
            location, [Problem("", f"is not JSON ({cause}); fix it")]
        ) from None


def read_json(path: Path) -> Any:
    text = read_document(path)
    with _parsing(path):
        return json.loads(text, object_pairs_hook=reject_duplicate_keys)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Yields each line's location, for messages, and its value."""
    for number, line in enumerate(read_document(path, _MAX_JSON_LINES_BYTES).split("\n"), 1):
        if line.strip():
            with _parsing(location := f"{path}, line {number}"):
                value = json.loads(line)
            yield location, value


def parse_record(kind: type[P], document: Any, location: object) -> P:
    """Validates a document as a record of this kind. `location` starts the error's message."""
    if issubclass(kind, Record) and isinstance(document, dict):
        # A wrong version or kind of record would explain every other problem.
        version, name = document.get("version", VERSION), kind.model_fields["record"].default
        if version != VERSION:
            message = f"is {version!r:.20}, and only {VERSION} is known; upgrade pedra_fast"
            raise InvalidRecordError(location, [Problem("version", message)])
        if document.get("record", name) != name:
            message = f"is {document['record']!r:.40}, where a {name} is needed; check the file"
            raise InvalidRecordError(location, [Problem("record", message)])
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise InvalidRecordError(location, validation_problems(error)) from None


def read_records(kind: type[P], path: Path) -> Iterator[P]:
    return (parse_record(kind, value, location) for location, value in json_lines(path))


def to_json_lines(records: Iterable[StrictModel]) -> str:
    return "".join(record.model_dump_json() + "\n" for record in records)


def to_json(record: StrictModel) -> str:
    """Indented for editing, with each list of numbers on one line."""
    text = json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False)
    numbers = r"\[\n[-\d\s.,e]+\]"
    return re.sub(numbers, lambda match: json.dumps(json.loads(match[0])), text) + "\n"


def file_sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with naming_file(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verified_path(file: File | None, folder: Path) -> Path:
    """The path of a stored record's file, which must exist and match its checksum."""
    if file is None or not (path := folder / file.path).is_file():
        raise InputError(f"{file.path if file else 'its file'} is missing, or is no single file")
    if file.sha256 not in (None, file_sha256(path)):
        raise InputError(f"{file.path} has changed since it was verified")
    return path


def relative_path(path: Path, folder: Path) -> str:
    """The path from `folder`. A name that is not UTF-8 is escaped, since JSON cannot hold it."""
    relative = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return relative.encode(errors="backslashreplace").decode()


def write_new_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Writes files into a folder, or none of them if one exists with other content."""
    contents = {
        folder / name: content.encode() if isinstance(content, str) else content
        for name, content in files.items()
    }
    with output_errors(folder):
        for path, content in contents.items():
            if path.exists() and not (path.is_file() and path.read_bytes() == content):
                raise UsageError(
                    f"{path}: holds something else; remove it, or choose another --out"
                )
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
