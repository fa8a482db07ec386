"""A command replaces only what it wrote itself, and only while nobody has edited that."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from ..errors import UsageError
from .checksum import has_checksum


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
