"""A CRC-32 of a whole file, kept as text near the file's end."""

import zlib
from mmap import mmap

_CHECKSUM_DIGITS, _TAIL_BYTES = 8, 1 << 20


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
