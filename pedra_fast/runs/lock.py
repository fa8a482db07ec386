"""Jobs take turns to change a run's list of clips."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a killed job. On a file system without locks the job goes on,
    which is safe for shards, since they list the same clips."""
    path = folder / ".lock"
    while True:
        with path.open("ab") as file:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # The last holder removes the file, and a lock on that one excludes nobody.
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except OSError:
                continue
            try:
                yield
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(path)  # noqa: PTH108
            return
