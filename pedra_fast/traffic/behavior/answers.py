"""`pedra traffic grade`: parses a reasoner's responses, and pairs them with the samples' labels."""

import json
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..records.base import normalize_word
from ..records.behavior import BEHAVIORS, Answer, Sample
from ..records.files import json_lines, parse_record, read_records
from ..records.results import slot_id

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def parse_json_response(response: str) -> Any:
    """The JSON value, with or without a code fence around it. None if it does not parse."""
    fenced = _FENCED.fullmatch(text := response.strip())
    try:
        return json.loads(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        return None


def parse_labels(response: Any) -> list[str] | None:
    """The labels of {"labels": [...]}. None if the list is empty or has an unknown label."""
    response = parse_json_response(response) if isinstance(response, str) else response
    given = response.get("labels") if isinstance(response, dict) else None
    if (
        not isinstance(given, list)
        or not given
        or any(normalize_word(label) not in BEHAVIORS for label in given)
    ):
        return None
    return [label for label in BEHAVIORS if label in map(normalize_word, given)]


def _responses(path: Path, samples: dict[str, Sample]) -> dict[str, list[str] | None]:
    responses: dict[str, list[str] | None] = {}
    for location, line in json_lines(path):
        row = (
            {normalize_word(key): value for key, value in line.items()}
            if isinstance(line, dict)
            else {}
        )
        if not isinstance(id := row.get("sample"), str) or not row.keys() & {"response", "labels"}:
            raise InputError(f'{location}: expected {{"sample": ID, "response": TEXT}}; fix it')
        if id not in samples or id in responses:
            cause = (
                "is answered twice; keep one"
                if id in responses
                else "is unknown; check the samples"
            )
            raise InputError(f"{location}: the sample {id[:200]!r} {cause}")
        responses[id] = parse_labels(row.get("response", row))
    return responses


def answer_record(sample: Sample, model: str, predicted: list[str] | None) -> Answer:
    fields = sample.model_dump(include={"clip", "labels", "is_ambiguous"})
    fields |= {"id": slot_id(model, "answer", sample.id, 1), "model": model, "sample": sample.id}
    return parse_record(Answer, fields | {"predicted": predicted}, "--model")


def grade_responses(samples_file: Path, responses_file: Path, model: str) -> list[Answer]:
    """An answer for each sample. A missing response counts as one that could not be parsed."""
    samples = {sample.id: sample for sample in read_records(Sample, samples_file)}
    if not samples:
        raise InputError(f"{samples_file}: has no samples; make them with `pedra traffic samples`")
    if not (responses := _responses(responses_file, samples)):
        raise InputError(f"{responses_file}: has no responses; check the file")
    return [answer_record(sample, model, responses.get(id)) for id, sample in samples.items()]
