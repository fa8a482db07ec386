"""What Arrow's CSV reader lets pass: blanks that align cells, and a quote that is never closed.

Each function takes a table's bytes, which start and end with a line break.
"""

import re

import numpy as np
import pyarrow as pa

from ..kernels.arrays import NDArray

_SPACE, _NEWLINE = b" \n"
_INSIDE_QUOTES = '[^"]*(?:""[^"]*)*'


def has_open_quote(data: bytes, separator: str) -> bool:
    """Arrow would take the rest of the file for one cell. `data` is without padding."""
    closing_quote = rf'"(?<=[{separator}\n]"){_INSIDE_QUOTES}("?)'
    return b'"' in data and b"" in re.findall(closing_quote.encode(), data)


def _unquoted_spaces(data: bytes, separator: str) -> NDArray:
    spaces: NDArray = np.frombuffer(data, np.uint8) == _SPACE
    if b'"' in data:
        padding = "" if separator == " " else " *"
        quoted_cell = rf'(?<=[{separator}\n]){padding}("{_INSIDE_QUOTES}"?)'
        for found in re.finditer(quoted_cell.encode(), data):
            spaces[found.start(1) : found.end(1)] = False
    return spaces


def _without(data: bytes, dropped: NDArray) -> bytes:
    """Arrow's filter copies whole runs, where NumPy's goes byte by byte."""
    if not dropped.any():
        return data
    bits = ~np.packbits(dropped, bitorder="little")
    letters = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
    kept = letters.filter(pa.Array.from_buffers(pa.bool_(), len(data), [None, pa.py_buffer(bits)]))
    return bytes(kept.buffers()[1][: len(kept)])


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    letters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, " ")
    breaks = letters == _NEWLINE
    has_trailing = spaces[np.flatnonzero(breaks) - 1].any()
    breaks |= spaces
    spaces[1:] &= breaks[:-1]
    data = _without(data, spaces)
    return data.replace(b" \n", b"\n") if has_trailing else data


def without_padding(data: bytes, separator: str) -> bytes:
    """No cell starts with a space. As a separator, any run of spaces and tabs becomes one space."""
    if separator == " ":
        return _single_spaced(data)
    if b" " not in data:
        return data
    letters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, separator)
    starts, ends = (np.flatnonzero(spaces[1:] != spaces[:-1]) + 1).reshape(-1, 2).T
    before = letters[starts - 1]
    spaces[spaces] = np.repeat((before == ord(separator)) | (before == _NEWLINE), ends - starts)
    return _without(data, spaces)
