"""A CRC-32 of a whole file, kept as text near the file's end."""

import zlib
from mmap import mmap

_DIGITS, _TAIL_BYTES = 8, 1 << 20


def _label(kind: str) -> str:
    return f"pedra_fast {kind} crc32="


def blank_checksum(kind: str) -> str:
    """The text that a writer puts into its file, for `fill_checksum`."""
    return _label(kind) + "0" * _DIGITS


def _computed(content: bytes | bytearray | mmap, kind: str) -> tuple[slice, bytes] | None:
    """Where the digits stand, and the CRC of all other bytes."""
    label = _label(kind).encode()
    if (start := content.rfind(label, max(len(content) - _TAIL_BYTES, 0))) < 0:
        return None
    digits = slice(start + len(label), start + len(label) + _DIGITS)
    with memoryview(content) as view:
        return digits, b"%08x" % zlib.crc32(view[digits.stop :], zlib.crc32(view[: digits.start]))


def fill_checksum(content: bytearray | mmap, kind: str) -> None:
    computed = _computed(content, kind)
    assert computed, "the writer left out its blank checksum"
    content[computed[0]] = computed[1]


def with_checksum(content: bytes, kind: str) -> bytes:
    fill_checksum(filled := bytearray(content), kind)
    return bytes(filled)


def has_checksum(content: bytes | mmap, kind: str) -> bool:
    """Whether it was written as that kind of file, and no byte has changed since."""
    computed = _computed(content, kind)
    return computed is not None and content[computed[0]] == computed[1]
