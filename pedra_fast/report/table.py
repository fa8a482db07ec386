"""Scores as a table for the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len

from ..metrics import METRICS
from ..pipeline import ClipScore, Scores
from .text import counted, printable, ran_on, sureness

# With more clips than this, each has a row and not a column.
_MOST_COLUMNS = 3
_ROW_METRICS = ("velocity", "acceleration", "collision", "population", "disappearance")
_WARNINGS_OF_A_KIND = 5


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _aligned(rows: list[list[str]], left_columns: int) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if column < left_columns else gap + cell
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        yield "  ".join(cells).rstrip()


def _by_metric(columns: dict[str, dict[str, float | None]]) -> Iterator[str]:
    rows = [
        [metric.name, metric.unit, *(_figure(values[metric.name]) for values in columns.values())]
        for metric in METRICS
    ]
    return _aligned([["metric", "unit", *columns], *rows], left_columns=2)


def _by_clip(clips: tuple[ClipScore, ...]) -> Iterator[str]:
    rows = [
        [clip.id, clip.status, *map(_figure, map(clip.metrics.get, _ROW_METRICS))] for clip in clips
    ]
    return _aligned([["clip", "status", *_ROW_METRICS], *rows], left_columns=2)


def _description(clip: ClipScore) -> str:
    geometry = clip.geometry
    sources = {"given": "as given", "homography": "from the homography", "depth": "from depth"}
    metres = sources.get(geometry["method"])
    metres = metres or f"from people's heights (camera {geometry['camera_height']:.1f} m high)"
    return f"{counted(clip.tracks['measured'], 'track')}; metres {metres}{sureness(geometry)}"


def table_lines(scores: Scores) -> Iterator[str]:
    clips = scores.clips
    columns = {} if len(clips) == 1 else {"all clips": scores.summary}
    if len(clips) <= _MOST_COLUMNS:
        columns = {clip.id: clip.metrics for clip in clips} | columns
    else:
        yield from _by_clip(clips)
        yield ""
    if any(value is not None for value in scores.summary.values()):
        yield from _by_metric(columns)
        yield ""
    statuses = ", ".join(f"{count} {status}" for status, count in scores.counts.items() if count)
    lone = f"; {_description(clips[0])}" if len(clips) == 1 and clips[0].status == "ok" else ""
    runtimes = ran_on(clip.runtime for clip in clips if clip.runtime)
    yield f"{counted(len(clips), 'clip')}: {statuses}{lone}{runtimes}"


def problem_lines(scores: Scores) -> Iterator[str]:
    """Every reason, and the first few warnings of each kind."""
    seen: Counter[str] = Counter()
    for clip in scores.clips:
        for warning in clip.warnings:
            seen[warning.code] += 1
            if seen[warning.code] <= _WARNINGS_OF_A_KIND:
                yield f"warning: {clip.source}: {warning.message}"
    for code, count in seen.items():
        if count > _WARNINGS_OF_A_KIND:
            yield f"warning: {code} in {count - _WARNINGS_OF_A_KIND} more clips; --json lists all"
    if scores.skipped:
        more = f" and {len(scores.skipped) - 1} more" if len(scores.skipped) > 1 else ""
        yield f"skipped: {scores.skipped[0]}{more}: not a kind of clip that is read"
    for clip in scores.clips:
        if clip.reason:
            yield f"{clip.status}: {clip.reason}"
