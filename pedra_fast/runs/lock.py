"""Jobs take turns to change a run's list of clips."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from .store.table import retried


def _acquired(path: Path) -> BinaryIO:
    while True:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("ab"))
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            # The last holder has removed its file, and a lock on that one excludes nobody.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    stack.pop_all()
                    return file


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a killed job. On a file system without locks the job goes on,
    which is safe for shards, since they list the same clips."""
    path = folder / ".lock"
    with retried(partial(_acquired, path)):
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)  # noqa: PTH108
