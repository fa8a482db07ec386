"""One Parquet file of a table. It is never changed, and its footer says which rows are whose."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UsageError
from ...io.output import blank_checksum, has_checksum, with_checksum
from .arrow import Table, repeated
from .schema import VERSION

_FOOTER_KEY = "pedra_fast"
# The most that has to be decoded to get at one clip.
_GROUP_BYTES = 2 << 20
_DELTA_ENCODED = ("frame", "track")
_DICTIONARY_ENCODED = ("clip", "key", "time", "track_name", "flags", "label")
_UNCHECKED_FOOTERS = ({"version", "state"}, {"version", "clips", "keys", "rows", "bytes"})


class CacheKey(NamedTuple):
    """Names an entry of a table: the rows that one stage made of one clip."""

    clip: str
    key: str


class DamagedError(Exception):
    pass


def encode_parquet(table: Table, footer: dict[str, Any], *, is_bulky: bool = False) -> bytes:
    options: dict[str, Any] = {"compression": "zstd"}
    if is_bulky:
        options = {
            "compression": {"colours.list.element": "zstd"},
            "use_dictionary": [name for name in _DICTIONARY_ENCODED if name in table.column_names],
            "column_encoding": dict.fromkeys(_DELTA_ENCODED, "DELTA_BINARY_PACKED"),
            "write_statistics": ["clip"],
        }
    sink, size = pa.BufferOutputStream(), table.get_total_buffer_size()
    with pq.ParquetWriter(
        sink, table.schema, store_schema=False, write_page_checksum=True, **options
    ) as writer:
        writer.write_table(table, max(len(table) * _GROUP_BYTES // max(size, 1), 1))
        # Parquet's checksums cover neither the pages' headers nor the footer.
        footer = {"version": VERSION} | footer | {"checksum": blank_checksum("rows")}
        writer.add_key_value_metadata({_FOOTER_KEY: json.dumps(footer)})
    return with_checksum(sink.getvalue(), "rows")


def encode_part(
    table: Table, entries: Sequence[CacheKey], counts: Sequence[int], *, is_bulky: bool
) -> bytes:
    clips, keys = zip(*entries, strict=True)
    footer = {"clips": clips, "keys": keys, "rows": counts, "bytes": table.nbytes}
    for index, (name, texts) in enumerate((("clip", clips), ("key", keys))):
        table = table.add_column(index, name, repeated(texts, counts))
    return encode_parquet(table, footer, is_bulky=is_bulky)


@contextmanager
def open_parquet(source: Path | bytes) -> Iterator[Any]:
    """Raises DamagedError for what is wrong with the bytes, and OSError for the disk's faults."""
    with source.open("rb") if isinstance(source, Path) else pa.BufferReader(source) as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            pa.ArrowException,
        ) as error:
            if getattr(error, "errno", None) or isinstance(error, UsageError | MemoryError):
                raise
            raise DamagedError from error


def verify(content: bytes, columns: Collection[str]) -> None:
    """Raises DamagedError. A file from before the checksum is decoded, and may have `columns`."""
    if has_checksum(content, "rows"):
        return
    with open_parquet(content) as file:
        footer, table = (
            json.loads(file.metadata.metadata[_FOOTER_KEY.encode()]),
            file.read(use_threads=False),
        )
        if set(footer) not in _UNCHECKED_FOOTERS or footer["version"] != VERSION:
            raise DamagedError
        table.validate(full=True)
        if set(table.column_names).difference(columns):
            raise DamagedError
        for name in ("clip", "key") if "rows" in footer else ():
            listed = repeated(footer[f"{name}s"], footer["rows"]).dictionary_decode()
            if not table[name].cast(pa.string()).equals(pa.chunked_array([listed])):
                raise DamagedError


def read_footer(file: Any) -> dict[str, Any]:
    footer = json.loads(file.metadata.metadata[_FOOTER_KEY.encode()])
    require_version(footer["version"], "the run")
    return dict(footer)


def require_version(version: object, what: object) -> None:
    if version != VERSION:
        raise UsageError(
            f"{what}: has the format version {version}, which needs a newer pedra_fast",
            code="bad_run",
        )


class ParquetPart:
    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        with open_parquet(source) as file:
            footer, groups = read_footer(file), range(file.num_row_groups)
            self.entries = list(map(CacheKey, footer["clips"], footer["keys"]))
            self.offsets = np.array([0, *accumulate(footer["rows"])])
            self.bytes = int(footer["bytes"])
            sizes = (file.metadata.row_group(group).num_rows for group in groups)
            self._groups = np.array([0, *accumulate(sizes)])
            self._columns = file.schema_arrow.names[2:]
        self._decoded: tuple[range, Table] | None = None

    def content(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source

    def read(self) -> Table:
        with open_parquet(self.source) as file:
            return file.read(self._columns, use_threads=False)

    def rows_of(self, index: int) -> Table:
        """Keeps what it decodes, since the next entry is likely wanted next."""
        first, end = self.offsets[index : index + 2].tolist()
        wanted = range(
            self._groups.searchsorted(first, "right") - 1, self._groups.searchsorted(end)
        )
        decoded = self._decoded[0] if self._decoded else range(0)
        if not self._decoded or not decoded.start <= wanted.start <= wanted.stop <= decoded.stop:
            with open_parquet(self.source) as file:
                self._decoded = (
                    wanted,
                    file.read_row_groups(wanted, self._columns, use_threads=False),
                )
        groups, table = self._decoded
        return table.slice(first - self._groups[groups.start], end - first)

    def release(self) -> None:
        self._decoded = None
