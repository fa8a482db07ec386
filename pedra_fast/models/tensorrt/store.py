"""Engines on disk. A file is the SHA-256 of a plan, and then the plan, which has been verified."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...io.output import write_atomically
from ..folders import EXPORT_VERSION, cache_folder, locked, writable_place

# Raise this when graph.py or building.py would make another engine.
ENGINE_VERSION = 1
_DIGEST_BYTES = 32


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


class StoredEngine:
    """One place in the cache. It holds an engine, the reason why one was rejected, or nothing.

    Storing only saves time, so a failure to lock or to write is passed over.
    """

    def __init__(self, graph: Path, shapes: Mapping[str, tuple[int, ...]], *traits: str) -> None:
        sizes = ("x".join(map(str, shape)) for _, shape in sorted(shapes.items()))
        name = re.sub(r"[^\w.-]+", "_", "-".join([*sizes, *traits]))
        model = f"{graph.parent.name}-v{EXPORT_VERSION}"
        entry = Path(f"engines/v{ENGINE_VERSION}", model, f"{name}.engine")
        self._path = writable_place(cache_folder(), entry)
        self._readable = dict.fromkeys([self._path, cache_folder() / entry])
        self.rejection_path = self._path.with_suffix(".rejected")

    def plan(self) -> bytes | None:
        """None also for a damaged file, which TensorRT might crash on."""
        for path in self._readable:
            stored = _content(path) or b""
            digest, plan = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(plan).digest() == digest:
                return plan
        return None

    def rejection(self) -> str | None:
        """One in a read-only cache does not count, since the user could not remove it."""
        reason = _content(self.rejection_path)
        return None if reason is None else reason.decode("utf-8", "replace")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One worker builds, and the others wait for its result."""
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # the latter where there is no flock
                stack.enter_context(locked(self._path))
            yield

    def accept(self, plan: bytes) -> None:
        with suppress(OSError):
            write_atomically(self._path, hashlib.sha256(plan).digest() + plan)

    def reject(self, reason: str) -> None:
        with suppress(OSError):
            write_atomically(self.rejection_path, reason)
