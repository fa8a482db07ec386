"""What `pedra score` prints: a table and the problems, or the JSON document."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from ..metrics import Metric
from ..pipeline import ClipScore, Scores
from ..pipeline.results import SCHEMA, STATUSES, Means
from .text import aligned, counted, geometry_clauses, ran_on

# With more clips than this, each has a row and not a column.
_MAX_COLUMNS = 3
_ROW_METRICS = ("velocity", "acceleration", "collision", "population", "disappearance")
# A stored run with more has a row for each model. Its clips.parquet has the clips.
_MAX_ROWS = 100
_WARNINGS_OF_A_KIND = 5


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _by_metric(metrics: Sequence[Metric], columns: dict[str, Means]) -> Iterator[str]:
    rows = [
        [metric.name, metric.unit, *(_figure(values[metric.name]) for values in columns.values())]
        for metric in metrics
    ]
    return aligned([["metric", "unit", *columns], *rows], left_columns=2)


def _by_clip(clips: Sequence[ClipScore]) -> Iterator[str]:
    rows = [
        [clip.id, clip.status, *map(_figure, map(clip.metrics.get, _ROW_METRICS))] for clip in clips
    ]
    return aligned([["clip", "status", *_ROW_METRICS], *rows], left_columns=2)


def _by_model(scores: Scores) -> Iterator[str]:
    rows = [
        [
            model or "-",
            *(f"{counts[s]:,}" for s in STATUSES),
            *(_figure(summary[m]) for m in _ROW_METRICS),
        ]
        for model, (counts, summary) in scores._by_model(_ROW_METRICS).items()
    ]
    if len(rows) > 1:
        yield from aligned([["model", *STATUSES, *_ROW_METRICS], *rows], left_columns=1)
        yield ""


def _description(clip: ClipScore) -> str:
    geometry = clip.geometry
    sources = {"given": "as given", "homography": "from the homography", "depth": "from depth"}
    metres = sources.get(geometry["method"])
    metres = metres or f"from people's heights (camera {geometry['camera_height']:.1f} m high)"
    metres += ", registered to its start frame" * ("registration" in geometry)
    return (
        f"{counted(clip.tracks['measured'], 'track')}; metres {metres}{geometry_clauses(geometry)}"
    )


def table_lines(scores: Scores) -> Iterator[str]:
    clips, summary, left = scores.clips, scores.summary, len(scores.unfinished)
    is_lone = len(clips) == 1 and not left
    columns = {} if is_lone else {"finished clips" if left else "all clips": summary}
    if len(clips) <= _MAX_COLUMNS:
        columns = {clip.id: clip.metrics for clip in clips} | columns
    elif len(clips) > _MAX_ROWS and clips.folder:
        yield from _by_model(scores)
    else:
        yield from _by_clip(clips)
        yield ""
    if any(value is not None for value in summary.values()):
        yield from _by_metric(scores._metrics, columns)
        yield ""
    counts = scores.counts | {"unfinished": left}
    statuses = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    lone = f"; {_description(clips[0])}" if is_lone and clips[0].status == "ok" else ""
    yield f"{counted(len(clips) + left, 'clip')}: {statuses}{lone}{ran_on(scores.clips.runtimes())}"


def problem_lines(scores: Scores) -> Iterator[str]:
    """Every reason, and the first few warnings of each kind."""
    counts: Counter[str] = Counter()
    reasons = []
    for clip in scores.clips.with_problems():
        reasons += [f"{clip.status}: {clip.reason}"] * bool(clip.reason)
        for warning in clip.warnings:
            counts[warning.code] += 1
            if counts[warning.code] <= _WARNINGS_OF_A_KIND:
                yield f"warning: {clip.source}: {warning.message}"
    for code, count in counts.items():
        if count > _WARNINGS_OF_A_KIND:
            yield f"warning: {code} in {count - _WARNINGS_OF_A_KIND} more clips; --json lists all"
    if scores.skipped:
        more = f" and {len(scores.skipped) - 1} more" if len(scores.skipped) > 1 else ""
        yield f"skipped: {scores.skipped[0]}{more}: not a kind of clip that is read"
    if len(kinds := {f"{r['name']} in {r['precision']}" for r in scores.clips.runtimes()}) > 1:
        both = " and in ".join(sorted(kinds))
        yield f"warning: the detector ran in {both}, whose boxes differ a little"
    if scores.protocol:
        for difference in scores.protocol["differences"]:
            yield f"differs from the paper: {difference['message']}"
    yield from reasons


def document_lines(scores: Scores) -> Iterator[str]:
    """`Scores.to_dict` as JSON. Each clip has a line, so that only one is in memory."""
    yield f'{{\n  "schema": {SCHEMA},\n  "clips": ['
    for place, clip in enumerate(scores.clips):
        yield f"{',' if place else ''}\n    {json.dumps(clip.to_dict(), allow_nan=False)}"
    yield f"\n  ],{json.dumps(scores._overall(), indent=2, allow_nan=False)[1:]}\n"
