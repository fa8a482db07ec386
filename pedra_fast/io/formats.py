"""Tells which format a table is in, and reads it."""

from pathlib import Path

from ..data import Detections, Notice, Tracks, Trajectories
from ..errors import InputError
from . import mot, sdd
from .edinburgh import is_edinburgh, read_edinburgh
from .header import Header
from .options import FORMATS, ReadOptions
from .table import Table, parse_table, read_table_text
from .trajectories import LAYOUTS, read_trajectories


def _unknown_format(cause: str, mend: str = "name the columns frame,id,x,y") -> InputError:
    return InputError(
        f"{cause}; {mend}, or pass --format with one of {', '.join(FORMATS)}", code="unknown_format"
    )


def _named_columns(header: Header, given: str | None) -> tuple[bool, dict[str, int]]:
    columns = dict(header.columns)
    sized = {"width", "height"} <= set(columns)
    if sized and "left" not in columns and {"x", "y"} <= set(columns):
        if given is None:
            raise _unknown_format(
                "x and y could be a box's corner or a position on the ground",
                "name a box's columns left,top,width,height",
            )
        if given == "mot":
            columns |= {"left": columns["x"], "top": columns["y"]}
    boxes = given == "mot" or (given is None and "left" in columns) or not {"x", "y"} & set(columns)
    needed = ("frame", *mot.BOX) if boxes else ("frame", "id", "x", "y")
    missing = [role for role in needed if role not in columns]
    if missing:
        raise InputError(
            f"the header has no column {missing[0]}; add it, or rename the one that holds it",
            code="missing_column",
        )
    return boxes, columns


def _format_by_shape(table: Table) -> str:
    if table.unknown_header is not None:
        raise _unknown_format(f"the header {table.unknown_header[:80]!r} is not one that is known")
    if table.width in (4, 5):
        return "sgan" if table.width == 4 else "petrack"
    if 6 <= table.width <= 10:
        if table.width == 8 and not table.numbers(3, "z").any():
            return "obsmat"
        if table.has_numbers(table.width - 1):
            sizes = table.numbers(4, "width"), table.numbers(5, "height")
            if ((sizes[0] > 0) & (sizes[1] > 0)).mean() > 0.9:
                return "mot"
    raise _unknown_format(f"its {table.width} unnamed columns fit no known format")


def _positional_columns(table: Table, given: str | None) -> tuple[bool, dict[str, int]]:
    name = given or _format_by_shape(table)
    columns = mot.LAYOUT if name == "mot" else LAYOUTS[name]
    needed = max(column for role, column in columns.items() if role != "score") + 1
    if table.width < needed:
        raise InputError(
            f"has {table.width} columns, but {name} needs {needed}; check --format",
            code="missing_column",
        )
    return name == "mot", columns


def mot_columns(table: Table) -> dict[str, int]:
    """For a table that can only be of boxes."""
    if table.unknown_header is not None:
        raise InputError(
            f"the header {table.unknown_header[:80]!r} is not one that is known; "
            "name the columns frame,id,left,top,width,height,score,class",
            code="unknown_format",
        )
    if table.header:
        return _named_columns(table.header, "mot")[1] | table.header.classes
    return _positional_columns(table, "mot")[1]


def _numbered_header(table: Table) -> list[Notice]:
    """pandas names columns 0, 1, 2, ..., but a real row could hold just those values."""
    if table.header or any(table.cell(0, place) != str(place) for place in range(table.width)):
        return []
    message = (
        f"line {table.lines[0]} counts from 0 to {table.width - 1}, as pandas' default header "
        "does, and was read as a row; if it is a header, remove it or name the columns"
    )
    return [Notice("numbered_header", message)]


def read_rows(
    path: Path, options: ReadOptions
) -> tuple[Detections | Tracks | Trajectories, list[Notice]]:
    if (nobody := mot.read_empty_mot(path)) is not None:
        return nobody, []
    text = read_table_text(path)
    if options.format == "edinburgh" or (options.format is None and is_edinburgh(text)):
        return read_edinburgh(text, options)
    table = parse_table(text)
    del text
    if options.format == "sdd" or (options.format is None and sdd.is_sdd(table)):
        return sdd.read_sdd(path, table, options)
    if table.header and options.format != "mot-world":
        boxes, columns = _named_columns(table.header, options.format)
    else:
        boxes, columns = _positional_columns(table, options.format)
    rows, notices = (
        mot.read_mot(path, table, columns, options)
        if boxes
        else read_trajectories(table, columns, options)
    )
    return rows, _numbered_header(table) + notices
