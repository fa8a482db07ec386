"""The lines above a table's rows: titles, comments and the header."""

import re
from dataclasses import replace
from itertools import islice

from ..errors import InputError
from .header import UNITS, TableHeader, known_roles, parse_header
from .text import MISSING, SEPARATORS, is_comment, is_number, split_cells, split_numbers

_MAX_PREAMBLE_LINES = 10_000
_MAX_LINE_LENGTH = 1 << 16


def split_preamble(text: str) -> tuple[list[str], str, int]:
    """The lines before the first row of numbers, that row's separator, and its number of cells."""
    preamble: list[str] = []
    header_separator = None
    for match in islice(re.finditer(r"^.*", text, re.MULTILINE), _MAX_PREAMBLE_LINES):
        if len(line := match[0]) > _MAX_LINE_LENGTH:
            raise InputError(
                f"line {len(preamble) + 1} is over {_MAX_LINE_LENGTH:,} characters; "
                "expected one row for each person and frame",
                code="too_large",
            )
        if not is_comment(line):
            separator, cells = split_numbers(line)
            if header_separator and re.search("[0-9]", line):
                return preamble, header_separator, len(split_cells(line, header_separator))
            if looks_like_a_row(separator, cells) and not _is_title(cells, text, match.end()):
                return preamble, separator, len(cells)
            header_separator = _header_separator(line) or header_separator
        preamble.append(line)
    raise InputError(
        "has no rows of numbers; expected columns such as frame,id,x,y", code="no_rows"
    )


def _header_separator(line: str) -> str | None:
    separators = (
        candidate for candidate in SEPARATORS if parse_header(_header_cells(line, candidate))
    )
    return None if is_comment(line) else next(separators, None)


def _is_title(cells: list[str], text: str, end: int) -> bool:
    """A line such as "Recorded 2024 05 17" is no row if a header follows it."""
    if all(is_number(cell) or cell in MISSING for cell in cells):
        return False
    return any(map(_header_separator, text[end : end + 2000].splitlines()[:10]))


def looks_like_a_row(separator: str, cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    words = sum(not is_number(cell) and cell not in MISSING for cell in cells)
    if separator == " " and words > 1:  # more likely a title
        return False
    return numbers >= 3 or (numbers == 2 and len(cells) >= 4 and not words)


def _header_cells(line: str, separator: str) -> list[str]:
    if is_comment(line) and not line.startswith(f"#{separator.strip() or '#'}"):
        line = re.sub(r"^[\s#%/]+(\w+:)?\s*", "", line)
    # In "x (m) y (m)", each unit belongs to the name before it.
    return split_cells(re.sub(r" +(?=[(\[])", "", line) if separator == " " else line, separator)


def find_header(preamble: list[str], separator: str, width: int) -> tuple[TableHeader | None, int]:
    """The header, and how many lines come before the rows."""
    for number, line in reversed(list(enumerate(preamble, 1))):
        # A header in a comment is often typed with other separators than the rows have.
        for candidate in (separator, *SEPARATORS) if is_comment(line) else (separator,):
            names = _header_cells(line, candidate)
            if is_comment(line) and len(names) != width:
                continue
            if header := parse_header(names):
                below = split_cells(preamble[number], separator) if number < len(preamble) else []
                units = {UNITS.get(cell.strip("()[]").lower()) for cell in below} - {None}
                if units and not any(map(is_number, below)):
                    return replace(header, units=header.units | set(map(str, units))), number + 1
                return header, len(preamble) if is_comment(line) else number
    return None, len(preamble)


def find_unknown_header(preamble: list[str], separator: str, width: int) -> str | None:
    """The line in the header's position, if it has too few known names to be parsed as one."""
    for line in reversed(preamble):
        names = _header_cells(line, separator)
        fits = len(names) == width and sum(map(bool, names)) > 2
        if is_comment(line):
            if fits and len(known_roles(names)) >= 2:
                return line
        elif any(names):
            return line if fits else None
    return None
