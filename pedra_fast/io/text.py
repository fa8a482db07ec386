"""Helpers for text files of numbers: separators, decimal commas, quotes and comments."""

import csv
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import InputError

SEPARATORS = (",", ";", "|", "\t", " ")
MISSING = ["", "?", "-", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
COMMENT_MARKS = ("#", "%", "//", "```")
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell, not a comment.
COMMENT_LINE = re.compile(
    rf"^[ \t]*(?!#N/A|#[A-Z/0]+[!?])(?:{'|'.join(COMMENT_MARKS)}).*", re.MULTILINE
)

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


def read_text(path: Path, max_bytes: int) -> str:
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(
            f"is {size / 2**20:,.0f} MiB, and the limit is {max_bytes / 2**20:,.0f} MiB",
            code="too_large",
        )
    text = path.read_text("utf-8-sig", errors="backslashreplace")
    if "\0" in text:
        raise InputError(
            "is not UTF-8 text; save a table as CSV in UTF-8, or a video as .mp4", code="not_text"
        )
    return text


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def with_decimal_point(cell: str) -> str:
    return cell.replace(",", ".").replace("−", "-")


def is_comment(line: str) -> bool:
    return COMMENT_LINE.match(line.lstrip('"')) is not None


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def split_numbers(line: str) -> tuple[str, list[str]]:
    """The separator that finds the most numbers in a line, and the cells that it gives."""
    splits = ((separator, split_cells(line, separator)) for separator in SEPARATORS)
    return max(splits, key=lambda split: sum(map(is_number, split[1])))


def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`, since `json` would keep the last in silence."""
    if len(document := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        duplicate = next(a for a, b in pairwise(keys) if a == b)
        raise ValueError(f"the key {duplicate[:40]!r} is given twice in one object")
    return document
