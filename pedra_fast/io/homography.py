"""Reads a 3×3 homography from a text file."""

import re
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..kernels.arrays import NDArray
from .text import is_comment, is_number, read_text, split_numbers, with_decimal_point

_MAX_FILE_BYTES = 1 << 16
AXES = ("xy", "rc", "transposed")


def to_xy_axes(matrix: NDArray, axes: str) -> NDArray:
    """Converts a homography to one that maps the column vector (x, y, 1).

    "rc" maps (row, column, 1), and "transposed" multiplies row vectors, as in MATLAB.
    """
    return {"xy": matrix, "rc": matrix[..., [1, 0, 2]], "transposed": matrix.mT}[axes]


def read_matrix(path: Path) -> NDArray:
    """Three rows of three numbers, or one of nine. Titles, comments and brackets are ignored."""
    rows: list[list[float]] = []
    text = re.sub(r"(array)?\(|[\[\])]", " ", read_text(path, _MAX_FILE_BYTES))
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell for cell in split_numbers(line.strip().rstrip(",;"))[1] if cell]
        if is_comment(line) or not cells:
            continue
        if all(map(is_number, cells)):
            rows.append([float(with_decimal_point(cell)) for cell in cells])
        elif 0 < len(rows) < 3 and len(rows[0]) != 9:
            raise InputError(f"line {number} is not three plain numbers")
        if len(rows) > 3:
            raise InputError("expected three rows of three numbers, got more rows")
    if [len(row) for row in rows] not in ([3, 3, 3], [9]):
        raise InputError(
            f"expected three rows of three numbers, got {sum(map(len, rows))} in {len(rows)} rows"
        )
    return np.reshape(rows, (3, 3))
