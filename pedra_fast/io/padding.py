"""What Arrow's CSV reader lets pass: blanks that align cells, and a quote that is never closed.

Each function takes a table's bytes, which start and end with a line break.
"""

import re

import numpy as np
import pyarrow as pa

from ..kernels.arrays import NDArray

_SPACE, _NEWLINE = b" \n"
_INSIDE_QUOTES = '[^"]*(?:""[^"]*)*'


def _has_open_quote(data: bytes, separator: str) -> bool:
    """Arrow would read the rest of the file as one cell. `data` has had its padding stripped."""
    closing_quote = rf'"(?<=[{separator}\n]"){_INSIDE_QUOTES}("?)'
    return b'"' in data and b"" in re.findall(closing_quote.encode(), data)


def _unquoted_spaces(data: bytes, separator: str) -> NDArray:
    spaces: NDArray = np.frombuffer(data, np.uint8) == _SPACE
    if b'"' in data:
        padding = "" if separator == " " else " *"
        quoted_cell = rf'(?<=[{separator}\n]){padding}("{_INSIDE_QUOTES}"?)'
        for match in re.finditer(quoted_cell.encode(), data):
            spaces[match.start(1) : match.end(1)] = False
    return spaces


def _drop_bytes(data: bytes, dropped: NDArray) -> bytes:
    """Arrow's filter copies whole runs, where NumPy's goes byte by byte."""
    if not dropped.any():
        return data
    bits = ~np.packbits(dropped, bitorder="little")
    characters = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
    kept = characters.filter(pa.Array.from_buffers(pa.bool_(), len(data), [None, pa.py_buffer(bits)]))
    return bytes(kept.buffers()[1][: len(kept)])


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    characters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, " ")
    breaks = characters == _NEWLINE
    has_trailing = spaces[np.flatnonzero(breaks) - 1].any()
    breaks |= spaces
    spaces[1:] &= breaks[:-1]
    data = _drop_bytes(data, spaces)
    return data.replace(b" \n", b"\n") if has_trailing else data


def _strip_padding(data: bytes, separator: str) -> bytes:
    """Strips leading spaces from cells, and collapses a whitespace separator to one space.

    `data` starts and ends with a line break.
    """
    if separator == " ":
        return _single_spaced(data)
    if b" " not in data:
        return data
    characters, spaces = np.frombuffer(data, np.uint8), _unquoted_spaces(data, separator)
    starts, ends = (np.flatnonzero(spaces[1:] != spaces[:-1]) + 1).reshape(-1, 2).T
    before = characters[starts - 1]
    spaces[spaces] = np.repeat((before == ord(separator)) | (before == _NEWLINE), ends - starts)
    return _drop_bytes(data, spaces)
