import json
from collections.abc import Iterator

from ..pipeline.results import SCHEMA, Scores


def document_lines(scores: Scores) -> Iterator[str]:
    """`Scores.to_dict` as JSON. Each clip has a line, so that only one is in memory."""
    yield f'{{\n  "schema": {SCHEMA},\n  "clips": ['
    for place, clip in enumerate(scores.clips):
        yield f"{',' if place else ''}\n    {json.dumps(clip.to_dict(), allow_nan=False)}"
    yield f"\n  ],{json.dumps(scores._overall(), indent=2, allow_nan=False)[1:]}\n"
