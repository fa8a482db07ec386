"""A reasoner's responses, parsed and set beside the samples' labels."""

import json
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..outputs import slot_of
from ..records.base import as_word
from ..records.behavior import BEHAVIORS, Answer, Sample
from ..records.files import json_lines, parsed, read_records

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def document_in(response: str) -> Any:
    """None unless it is JSON, at most in a code fence."""
    fenced = _FENCED.fullmatch(text := response.strip())
    try:
        return json.loads(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        return None


def labels_in(response: Any) -> list[str] | None:
    """None unless it is {"labels": [...]}, with at least one of the nine and nothing else there."""
    response = document_in(response) if isinstance(response, str) else response
    given = response.get("labels") if isinstance(response, dict) else None
    if (
        not isinstance(given, list)
        or not given
        or any(as_word(own) not in BEHAVIORS for own in given)
    ):
        return None
    return [label for label in BEHAVIORS if label in map(as_word, given)]


def _responses(path: Path, samples: dict[str, Sample]) -> dict[str, list[str] | None]:
    found: dict[str, list[str] | None] = {}
    for place, line in json_lines(path):
        row = {as_word(key): own for key, own in line.items()} if isinstance(line, dict) else {}
        if not isinstance(id := row.get("sample"), str) or not row.keys() & {"response", "labels"}:
            raise InputError(f'{place}: expected {{"sample": ID, "response": TEXT}}; mend it')
        if id not in samples or id in found:
            cause = (
                "is answered twice; keep one" if id in found else "is unknown; check the samples"
            )
            raise InputError(f"{place}: the sample {id[:200]!r} {cause}")
        found[id] = labels_in(row.get("response", row))
    return found


def answer_of(sample: Sample, model: str, predicted: list[str] | None) -> Answer:
    fields = sample.model_dump(include={"clip", "labels", "is_ambiguous"})
    fields |= {"id": slot_of(model, "answer", sample.id, 1), "model": model, "sample": sample.id}
    return parsed(Answer, fields | {"predicted": predicted}, "--model")


def graded(samples_file: Path, responses_file: Path, model: str) -> list[Answer]:
    """A sample with no response counts as one that could not be parsed."""
    samples = {sample.id: sample for sample in read_records(Sample, samples_file)}
    if not samples:
        raise InputError(f"{samples_file}: has no samples; make them with `pedra traffic samples`")
    if not (responses := _responses(responses_file, samples)):
        raise InputError(f"{responses_file}: has no responses; check the file")
    return [answer_of(sample, model, responses.get(id)) for id, sample in samples.items()]
