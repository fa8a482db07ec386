"""Reads the arrays of an .npz file a part at a time. Nothing is ever unpickled."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, first_line
from ..kernels.arrays import NDArray

# Real depth hardly compresses. Arrays that unpack to over both of these are taken for a bomb.
_HARMLESS_BYTES, _MOST_INFLATION = 256 << 20, 200
_MOST_BYTES_AT_ONCE = 1 << 30
_HEADER_BYTES, _SKIPPED_BYTES = 1 << 14, 1 << 22
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


def refusal(message: str, code: str = "bad_reconstruction") -> InputError:
    return InputError(message, code=code)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except _DAMAGE as error:
        raise refusal(
            f"is no .npz file, or a damaged one ({first_line(error)}); save it with numpy.savez"
        ) from None


@dataclass(frozen=True)
class Stored:
    """An array of which only the header has been read."""

    path: Path
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    by_columns: bool
    start: int

    @property
    def name(self) -> str:
        return self.member.removesuffix(".npy")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def whole(self) -> NDArray:
        if self.size * self.dtype.itemsize > _MOST_BYTES_AT_ONCE:
            raise refusal(
                f"{self.name} is over 1 GiB and in Fortran order; "
                "save numpy.ascontiguousarray of it",
                "too_large",
            )
        with _opened(self.path) as archive, archive.open(self.member) as file:
            file.read(self.start)
            values = np.frombuffer(file.read(self.size * self.dtype.itemsize), self.dtype)
            return values.reshape(self.shape, order="F" if self.by_columns else "C")

    def parts(
        self, indices: Sequence[int], shape: tuple[int, ...], *, verify: bool
    ) -> Iterator[NDArray]:
        """Takes the array as a row of parts of `shape`. `indices` increase."""
        if self.by_columns:
            yield from map(self.whole().reshape(-1, *shape).__getitem__, indices)
            return
        length = math.prod(shape) * self.dtype.itemsize
        with _opened(self.path) as archive, archive.open(self.member) as file:
            for index in indices:
                # Read, not sought, so that the checksum is kept up.
                while gap := self.start + index * length - file.tell():
                    if not file.read(min(gap, _SKIPPED_BYTES)):
                        raise EOFError("it is cut short")
                part = file.read(length)
                while verify and index == indices[-1] and file.read(_SKIPPED_BYTES):
                    pass  # the checksum is compared at the end
                yield np.frombuffer(part, self.dtype).reshape(shape)


def _header(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Stored:
    name = entry.filename.removesuffix(".npy")
    # The other methods unpack a block of any size at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise refusal(
            f"{name} is packed in a way that NumPy does not use; save it with numpy.savez"
        )
    with archive.open(entry) as file:
        start = io.BytesIO(file.read(_HEADER_BYTES))
    is_first = np.lib.format.read_magic(start) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    shape, by_columns, dtype = read(start)
    if dtype.kind not in "fiub":
        found = "Python objects, which are never unpickled" if dtype.hasobject else dtype
        raise refusal(f"{name} holds {found}; save it as one array of numbers")
    stored = Stored(path, entry.filename, shape, dtype, by_columns, start.tell())
    if min(shape, default=0) < 0 or stored.start + stored.size * dtype.itemsize != entry.file_size:
        raise EOFError(f"{name} is not of the size that it states")
    return stored


def stored_arrays(path: Path, names: Iterable[str]) -> tuple[dict[str, Stored], list[str]]:
    """Those of `names` that the file has, in any letter case, and the names of all that it has."""
    with _opened(path) as archive:
        entries = {e.filename.removesuffix(".npy").lower(): e for e in archive.infolist()}
        found = {name: _header(path, archive, entries[name]) for name in names if name in entries}
    unpacked, packed = sum(entries[name].file_size for name in found), path.stat().st_size
    if unpacked > max(_HARMLESS_BYTES, _MOST_INFLATION * packed):
        raise refusal(
            f"would unpack to {unpacked / 2**20:,.0f} MiB, {unpacked // packed:,} times its size; "
            "if that is meant, save it with numpy.savez, which does not compress",
            "too_large",
        )
    return found, list(entries)
