"""Tells which format a table is in, and reads it."""

from dataclasses import replace
from pathlib import Path

from ..data import Detections, Notice, Tracks, Trajectories
from ..errors import InputError
from . import mot, sdd
from .edinburgh import is_edinburgh, read_edinburgh
from .header import parse_header
from .layouts import _columns_by_name, _columns_by_position, has_boxes, infer_columns
from .options import FORMATS, ReadOptions
from .table import TextTable, parse_table, read_table_text
from .trajectories import read_trajectories


def mot_columns(table: TextTable) -> dict[str, int]:
    """The columns of a table that is known to hold boxes."""
    if table.unknown_header is not None:
        raise InputError(
            f"the header {table.unknown_header[:80]!r} is not one that is known; "
            "name the columns frame,id,left,top,width,height,score,class",
            code="unknown_format",
        )
    if table.header and "frame" not in table.header.columns:
        raise InputError("the header has no column frame; add it", code="missing_column")
    return (
        _columns_by_name(table.header, "mot")
        if table.header
        else _columns_by_position(table, "mot")
    )


def _with_column_names(table: TextTable, names: list[str]) -> TextTable:
    if len(names) > table.width:
        raise InputError(
            f"has {table.width} columns, but --format names {len(names)}", code="missing_column"
        )
    header = parse_header(names)
    assert header
    units = header.units or (table.header.units if table.header else header.units)
    return replace(table, header=replace(header, units=units))


def read_rows(
    path: Path, options: ReadOptions
) -> tuple[Detections | Tracks | Trajectories, list[Notice]]:
    """Reads a table in any supported format, with the warnings that reading it raised."""
    if (empty := mot.read_empty_mot(path)) is not None:
        return empty, []
    text = read_table_text(path)
    if options.format == "edinburgh" or (options.format is None and is_edinburgh(text)):
        return read_edinburgh(text, options)
    table = parse_table(text)
    del text
    if options.format == "sdd" or (options.format is None and sdd.is_sdd(table)):
        return sdd.read_sdd(path, table, options)
    if options.format and options.format not in FORMATS:
        table = _with_column_names(table, options.format.split(","))
    columns = infer_columns(table, path, options)
    read = mot.read_mot if has_boxes(columns) else read_trajectories
    return read(path, table, columns, options)
