"""Streams the arrays of an .npz file, one slice at a time. Nothing is unpickled."""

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

# Real depth maps hardly compress, so a file over both limits is treated as a zip bomb.
_SAFE_BYTES, _MAX_COMPRESSION_RATIO = 256 << 20, 200
_MAX_READ_BYTES = 1 << 30
_HEADER_BYTES, _CHUNK_BYTES = 1 << 14, 1 << 22
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


def reconstruction_error(message: str, code: str = "bad_reconstruction") -> InputError:
    return InputError(message, code=code)


@contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise reconstruction_error(
            f"is no .npz file, or a damaged one ({first_line(error)}); save it with numpy.savez"
        ) from None


@dataclass(frozen=True)
class NpzArray:
    """An array in an .npz file, of which only the header has been read."""

    path: Path
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    fortran_order: bool
    data_offset: int

    @property
    def name(self) -> str:
        return self.member.removesuffix(".npy")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray:
        if self.size * self.dtype.itemsize > _MAX_READ_BYTES:
            raise reconstruction_error(
                f"{self.name} is over 1 GiB and in Fortran order; "
                "save numpy.ascontiguousarray of it",
                "too_large",
            )
        with _open_zip(self.path) as archive, archive.open(self.member) as file:
            file.read(self.data_offset)
            values = np.frombuffer(file.read(self.size * self.dtype.itemsize), self.dtype)
            return values.reshape(self.shape, order="F" if self.fortran_order else "C")

    def read_slices(
        self, indices: Sequence[int], shape: tuple[int, ...], *, verify: bool
    ) -> Iterator[NDArray]:
        """Yields `array.reshape(-1, *shape)[i]` for increasing `indices`. `verify` also reads to
        the end of the array, to check its CRC."""
        if self.fortran_order:
            yield from map(self.read().reshape(-1, *shape).__getitem__, indices)
            return
        length = math.prod(shape) * self.dtype.itemsize
        with _open_zip(self.path) as archive, archive.open(self.member) as file:
            for index in indices:
                # Read rather than seek, so that zipfile keeps its CRC up to date.
                while gap := self.data_offset + index * length - file.tell():
                    if not file.read(min(gap, _CHUNK_BYTES)):
                        raise EOFError("it is cut short")
                part = file.read(length)
                while verify and index == indices[-1] and file.read(_CHUNK_BYTES):
                    pass  # the checksum is compared at the end
                yield np.frombuffer(part, self.dtype).reshape(shape)


def _read_header(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NpzArray:
    name = entry.filename.removesuffix(".npy")
    # The other compression methods inflate a block of unbounded size at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise reconstruction_error(
            f"{name} is packed in a way that NumPy does not use; save it with numpy.savez"
        )
    with archive.open(entry) as file:
        head = io.BytesIO(file.read(_HEADER_BYTES))
    is_version_1 = np.lib.format.read_magic(head) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    )
    shape, fortran_order, dtype = read_header(head)
    if dtype.kind not in "fiub":
        content = "Python objects, which are never unpickled" if dtype.hasobject else dtype
        raise reconstruction_error(f"{name} holds {content}; save it as one array of numbers")
    array = NpzArray(path, entry.filename, shape, dtype, fortran_order, head.tell())
    if (
        min(shape, default=0) < 0
        or array.data_offset + array.size * dtype.itemsize != entry.file_size
    ):
        raise EOFError(f"{name} is not of the size that it states")
    return array


def open_arrays(path: Path, names: Iterable[str]) -> tuple[dict[str, NpzArray], list[str]]:
    """The arrays among `names` that the file has, in any letter case, and all the file's names."""
    with _open_zip(path) as archive:
        entries = {e.filename.removesuffix(".npy").lower(): e for e in archive.infolist()}
        arrays = {
            name: _read_header(path, archive, entries[name]) for name in names if name in entries
        }
    unpacked, packed = sum(entries[name].file_size for name in arrays), path.stat().st_size
    if unpacked > max(_SAFE_BYTES, _MAX_COMPRESSION_RATIO * packed):
        raise reconstruction_error(
            f"would unpack to {unpacked / 2**20:,.0f} MiB, {unpacked // packed:,} times its size; "
            "if that is meant, save it with numpy.savez, which does not compress",
            "too_large",
        )
    return arrays, list(entries)
