"""Small helpers for terminal text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def printable(text: str) -> str:
    """Escapes control characters, so that a file name cannot move the cursor or start a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(rows: list[list[str]], left_columns: int, header_rows: int = 1) -> Iterator[str]:
    """The rows as lines of a table. The first `left_columns` are aligned left."""
    from rich.cells import cell_len

    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in [*rows[:header_rows], ["-" * width for width in widths], *rows[header_rows:]]:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if column < left_columns else gap + cell
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        yield "  ".join(cells).rstrip()


def ran_on(runtimes: Iterable[Mapping[str, str | None]]) -> str:
    """A clause that names each inference runtime, except the CPU's default."""
    chosen = (runtime for runtime in runtimes if runtime["name"] != "onnxruntime")
    names = {
        f"{runtime['library']}"
        if runtime["name"] == "callable"
        else f"{runtime['library']} in {runtime['precision']} on {runtime['gpu'] or 'the CPU'}"
        for runtime in chosen
    }
    return "".join(f"; {name}" for name in sorted(names))


def geometry_clauses(geometry: dict[str, Any]) -> str:
    """Clauses with a clip's camera motion and scale interval, where it has them."""
    motion, interval = geometry.get("camera_motion"), geometry["scale_interval"]
    parts = [f"; camera {'taken to be still' if motion == 'unseen' else motion}"] if motion else []
    if interval:
        parts.append(f"; true velocity {interval[0]:.2f} to {interval[1]:.2f} times this")
    return "".join(parts)
