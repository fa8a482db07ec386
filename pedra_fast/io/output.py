"""Atomic output files and folders, and the checksums by which a command replaces only what it
wrote.
"""

import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ..errors import PedraError, UsageError

PARTIAL_SUFFIX = ".partial"

_CHECKSUM_DIGITS, _TAIL_BYTES = 8, 1 << 20


@contextmanager
def output_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PedraError(
            f"{out}: cannot be written ({error.strerror}); choose another --out"
        ) from error


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """Writes to a temporary file, which replaces `path` atomically on success."""
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with staged_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(entry.suffix == PARTIAL_SUFFIX for entry in path.iterdir())


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """A hidden folder that becomes `target` once it is filled. An empty `target` may be a mount
    point or the working directory, so it stays and receives the content, its files last."""
    in_place = _is_empty_folder(target)
    parent = target if in_place else target.parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(PARTIAL_SUFFIX, f".{target.name}.", parent) as scratch:
        (staged := Path(scratch, "new")).mkdir()
        yield staged
        if in_place:
            for entry in sorted(staged.iterdir(), key=Path.is_file):
                entry.rename(target / entry.name)
        else:
            with suppress(FileNotFoundError):
                target.rename(Path(scratch, "old"))
            staged.rename(target)


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """`staged_folder` for an --out, which must hold nothing, before the work and after it."""

    def require_empty() -> None:
        if out.exists() and not _is_empty_folder(out):
            raise UsageError(f"{out}: is not an empty folder; remove it, or choose another --out")

    with output_errors(out):
        require_empty()
        with staged_folder(out) as folder:
            yield folder
            require_empty()


def crc32(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def is_unedited(path: Path, kind: str) -> bool:
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        return has_checksum(content, kind)


def require_replaceable(
    path: Path, is_ours: Callable[[Path], bool], flag: str, force: bool | None
) -> None:
    """`force` is None where the command has no such option. An empty file holds nothing to lose."""
    if force or not path.is_file() or not path.stat().st_size:
        return
    with suppress(OSError):
        if is_ours(path):
            return
    remedy = "remove it" if force is None else "pass --force to replace it"
    raise UsageError(
        f"{path}: exists, and this command did not write it as it is now; "
        f"choose another {flag}, or {remedy}",
        code="exists",
    )


def _checksum_label(kind: str) -> str:
    return f"pedra_fast {kind} crc32="


def blank_checksum(kind: str) -> str:
    """The placeholder that a writer puts near the end of its file, for `fill_checksum` to replace
    with the CRC-32 of the whole file."""
    return _checksum_label(kind) + "0" * _CHECKSUM_DIGITS


def _compute_checksum(content: bytes | bytearray | mmap, kind: str) -> tuple[slice, bytes] | None:
    """The position of the checksum's digits, and the CRC-32 of all other bytes."""
    label = _checksum_label(kind).encode()
    if (start := content.rfind(label, max(len(content) - _TAIL_BYTES, 0))) < 0:
        return None
    digits = slice(start + len(label), start + len(label) + _CHECKSUM_DIGITS)
    with memoryview(content) as view:
        return digits, b"%08x" % zlib.crc32(view[digits.stop :], zlib.crc32(view[: digits.start]))


def fill_checksum(content: bytearray | mmap, kind: str) -> None:
    computed = _compute_checksum(content, kind)
    assert computed, "the writer left out its blank checksum"
    content[computed[0]] = computed[1]


def with_checksum(content: bytes, kind: str) -> bytes:
    fill_checksum(filled := bytearray(content), kind)
    return bytes(filled)


def has_checksum(content: bytes | mmap, kind: str) -> bool:
    """Whether `content` was written as a file of this `kind`, and is unchanged."""
    computed = _compute_checksum(content, kind)
    return computed is not None and content[computed[0]] == computed[1]
