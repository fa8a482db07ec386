"""Columns between NumPy and Arrow."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ...kernels.arrays import NDArray

Table: TypeAlias = Any
Column: TypeAlias = Any


def storable(text: str) -> str:
    """A file's name need not be UTF-8, but Parquet's text must."""
    return text.encode(errors="backslashreplace").decode()


def column_of_cells(cells: Sequence[Any], kind: Any) -> Column:
    """Each cell is a number, a text, an array or None."""
    if kind == pa.string():
        cells = [cell if cell is None or cell.isascii() else storable(cell) for cell in cells]
    elif pa.types.is_list(kind):
        dtype = kind.value_type.to_pandas_dtype()
        cells = [None if cell is None else np.ravel(cell).astype(dtype) for cell in cells]
    return pa.array(cells, kind)


def column_of_runs(runs: Sequence[Any], counts: Sequence[int], kind: Any) -> Column:
    """Each run is an array of so many rows, or None for as many nulls."""
    if pa.types.is_primitive(kind) and all(run is not None for run in runs):
        return pa.array(np.concatenate(runs)).cast(kind)

    def chunk(run: Any, count: int) -> Column:
        if run is None:
            return pa.nulls(count, kind)
        if pa.types.is_list(kind):
            return pa.FixedSizeListArray.from_arrays(run.ravel(), run.shape[1]).cast(kind)
        return pa.array(run).cast(kind)

    return pa.concat_arrays([*map(chunk, runs, counts)])


def repeated(texts: Sequence[str], counts: Sequence[int]) -> Column:
    indices = np.repeat(np.arange(len(texts), dtype=np.int32), counts)
    return pa.DictionaryArray.from_arrays(indices, column_of_cells(texts, pa.string()), safe=False)


def to_numpy(column: Column) -> NDArray:
    """Its values, or the items of its lists. A null number is 0."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values = values.flatten() if pa.types.is_list(values.type) else values
    return np.array((values.fill_null(0) if values.null_count else values).to_numpy(False))


def take(table: Table, rows: Sequence[int | None]) -> Table:
    """None gives a row of nulls."""
    return table.take(pa.array(rows, pa.int64()))


def with_columns(table: Table, columns: Mapping[str, Column]) -> Table:
    for name, column in columns.items():
        if (index := table.schema.get_field_index(name)) >= 0:
            table = table.set_column(index, name, column)
        else:
            table = table.append_column(name, column)
    return table


def with_texts(table: Table, **columns: Sequence[str | None]) -> Table:
    return with_columns(table, {k: column_of_cells(v, pa.string()) for k, v in columns.items()})


def with_missing_as_null(table: Table, types: Mapping[str, Any]) -> Table:
    """For a table from before some of its columns existed, such as those of a newer metric."""
    present = set(table.column_names)
    missing = (name for name in types if name not in present)
    return with_columns(table, {name: pa.nulls(len(table), types[name]) for name in missing})
