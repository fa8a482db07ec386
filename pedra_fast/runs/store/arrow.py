"""Arrow columns from NumPy and back. `pa.array` and `to_numpy` would import pandas, which takes
longer than a rerun."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ...kernels.arrays import NDArray

Table: TypeAlias = Any
Column: TypeAlias = Any


def storable(text: str) -> str:
    """A file's name need not be UTF-8, but Parquet's text must."""
    return text.encode(errors="backslashreplace").decode()


def _bits(flags: NDArray) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(known: NDArray | None) -> Any:
    return None if known is None or known.all() else _bits(known)


def _offsets(lengths: Any) -> Any:
    return pa.py_buffer(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32))


def _dtype(kind: Any) -> Any:
    return np.dtype({"float": "float32"}.get(str(kind), str(kind)))


def of_numbers(values: Any, kind: Any, known: NDArray | None = None) -> Column:
    array = np.ascontiguousarray(values, _dtype(kind))
    data = _bits(array) if kind == pa.bool_() else pa.py_buffer(array)
    return pa.Array.from_buffers(kind, len(array), [_validity(known), data])


def of_values(values: Sequence[Any], kind: Any) -> Column:
    """One for each row: a number, a text, an array or None."""
    known = np.array([value is not None for value in values], bool)
    if kind == pa.string():
        texts = [(value or "").encode(errors="backslashreplace") for value in values]
        buffers = [_offsets([*map(len, texts)]), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(kind, len(values), [_validity(known), *buffers])
    if not pa.types.is_list(kind):
        return of_numbers([0 if value is None else value for value in values], kind, known)
    lists = [np.zeros(0, np.uint8) if value is None else value.ravel() for value in values]
    return _of_lists(lists, [*map(len, lists)], kind, known)


def _of_lists(flat: list[NDArray], lengths: Any, kind: Any, known: NDArray) -> Column:
    items = of_numbers(np.concatenate([*flat, np.zeros(0, np.uint8)]), kind.value_type)
    buffers = [_validity(known), _offsets(lengths)]
    return pa.Array.from_buffers(kind, len(known), buffers, children=[items])


def of_arrays(arrays: Sequence[NDArray | None], counts: Sequence[int], kind: Any) -> Column:
    """One for each run of rows. None stands for as many nulls."""
    given = [array for array in arrays if array is not None]
    if not given:
        return pa.nulls(sum(counts), kind)
    if len(given) == len(arrays) and pa.types.is_primitive(kind):
        return of_numbers(np.concatenate(given), kind)
    known = np.repeat([array is not None for array in arrays], counts)
    if pa.types.is_list(kind):
        return _of_lists([array.ravel() for array in given], known * given[0].shape[1], kind, known)
    values = (
        np.full(len(known), None) if kind == pa.string() else np.zeros_like(known, _dtype(kind))
    )
    values[known] = np.concatenate(given)
    return (
        of_values(values.tolist(), kind) if kind == pa.string() else of_numbers(values, kind, known)
    )


def repeated(texts: Sequence[str], counts: Sequence[int]) -> Column:
    places = of_numbers(np.repeat(np.arange(len(texts), dtype=np.int32), counts), pa.int32())
    return pa.DictionaryArray.from_arrays(places, of_values(texts, pa.string()), safe=False)


def _of_chunk(chunk: Column) -> NDArray:
    (validity, data), dtype, first = chunk.buffers(), _dtype(chunk.type), chunk.offset
    values = np.frombuffer(data, dtype, len(chunk), first * dtype.itemsize)
    if not chunk.null_count:
        return values
    known = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(known[first : first + len(chunk)], values, 0)


def to_numbers(column: Column) -> NDArray:
    """Its values, or the items of its lists. A null number is 0."""
    kind = column.type.value_type if pa.types.is_list(column.type) else column.type
    chunks = [chunk if chunk.type == kind else chunk.flatten() for chunk in column.chunks]
    parts = [_of_chunk(chunk) for chunk in chunks if len(chunk)]
    return np.concatenate([*parts, np.zeros(0, _dtype(kind))])
