"""A table as LaTeX. The text is ASCII, and needs only booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..text import printable
from .result_table import Cell, Column, Estimate, ResultTable

# A float cannot break across pages, so a long table becomes several.
_ROWS_PER_PAGE = 22
# In characters: a column with longer text wraps, and a longer word may break.
_LONG_TEXT, _LONG_WORD = 40, 16

_SYMBOLS = {char: f"\\{char}" for char in "#$%&_{}"}
# Braces keep these from being read as an option of `\\`, or joined into a dash.
_SYMBOLS |= {char: f"{{{char}}}" for char in "[]*"} | {"-": "-{}", "'": "'{}", ",": ",{}"}
_SYMBOLS |= {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "²": r"\textsuperscript{2}",
    "·": r"$\cdot$",
    "×": r"$\times$",
    "−": "$-$",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True)
)
_NEEDLESS_BRACES = re.compile(r"([-',])\{\}(?!\1)")


def _escape_character(char: str) -> str:
    """A character that pdflatex's fonts lack is written as its code point."""
    if char in _SYMBOLS or char.isascii():
        return _SYMBOLS.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return rf"\textless{{}}U+{ord(char):04X}\textgreater{{}}\allowbreak{{}}"


def _escape_word(word: str) -> str:
    chunks = (word[start : start + _LONG_WORD] for start in range(0, len(word), _LONG_WORD))
    return r"\allowbreak{}".join("".join(map(_escape_character, chunk)) for chunk in chunks)


@lru_cache(maxsize=1024)
def _escape(text: str) -> str:
    words = unicodedata.normalize("NFC", printable(text)).split(" ")
    return _NEEDLESS_BRACES.sub(r"\1", " ".join(map(_escape_word, words)))


def _two_lines(cell: Cell, column: Column) -> tuple[str, str]:
    if not isinstance(cell, Estimate):
        return "--" if cell is None else _escape(cell) if isinstance(cell, str) else f"{cell:,}", ""
    value = cell.value_text(column.digits).replace("*", r"\rlap{*}").replace("-", "$-$")
    interval = cell.interval_text(column.digits).replace("-", "$-$")
    return value, interval and rf"{{\scriptsize {interval}}}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _alignment(table: ResultTable, index: int) -> str:
    if any(isinstance(cell := row[index], str) and len(cell) > _LONG_TEXT for row in table.rows):
        return "p{6cm}"
    return "l" if index < table.labels else "r"


def _tabular(table: ResultTable, rows: list[list[Cell]], alignment: str) -> Iterator[str]:
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield _row([_escape(column.name) for column in table.columns])
    if any(units := [_escape(column.unit) for column in table.columns]):
        yield _row(units)
    yield r"\midrule"
    for row in rows:
        values, intervals = zip(*map(_two_lines, row, table.columns), strict=True)
        yield from [_row(values) + "[-2pt]", _row(intervals)] if any(intervals) else [_row(values)]
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _lines(table: ResultTable) -> Iterator[str]:
    alignment = "".join(_alignment(table, index) for index in range(len(table.columns)))
    yield r"% Needs \usepackage{booktabs,graphicx}"
    for first in range(0, len(table.rows) or 1, _ROWS_PER_PAGE):
        if first:
            yield r"\clearpage"
        yield r"\begin{table}[htbp]\centering\small"
        if first:
            yield rf"Table~\ref{{tab:{table.name}}}, continued\par\smallskip"
        else:
            yield rf"\caption{{{_escape(table.title)}}}\label{{tab:{table.name}}}\smallskip"
        yield from _tabular(table, table.rows[first : first + _ROWS_PER_PAGE], alignment)
        if table.note and not first:
            yield rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_escape(table.note)}}}"
        yield r"\end{table}"


def as_latex(table: ResultTable) -> str:
    return "\n".join(_lines(table)) + "\n"
