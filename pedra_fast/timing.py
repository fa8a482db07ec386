"""The seconds that this process spends in each stage."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class _Books(threading.local):
    inner = 0.0  # the seconds of the stages that ran inside the present one


_books, _lock = _Books(), threading.Lock()
_seconds: defaultdict[str, float] = defaultdict(float)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Time in a nested stage counts for that one alone."""
    siblings, _books.inner, start = _books.inner, 0.0, perf_counter()
    try:
        yield
    finally:
        spent = perf_counter() - start
        with _lock:
            _seconds[stage] += spent - _books.inner
        _books.inner = siblings + spent


def take_seconds() -> dict[str, float]:
    """Those since the last call."""
    with _lock:
        taken = dict(_seconds)
        _seconds.clear()
    return taken
