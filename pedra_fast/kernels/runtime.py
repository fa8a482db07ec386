"""The core's threads and SIMD variant."""

import os
from collections.abc import Callable

from .. import _core
from ..errors import InputError, UsageError
from .arrays import checked_int


def get_num_threads() -> int:
    """How many threads a kernel may use."""
    return _core.get_num_threads()


def set_num_threads(threads: int | None) -> None:
    """Sets how many threads a kernel may use. None means one for each processor that the process
    may run on, which is the default. Results do not depend on it."""
    _core.set_num_threads(0 if threads is None else checked_int("threads", threads, 1, 1024))


def _apply(variable: str, choose: Callable[[str], None]) -> None:
    if text := os.environ.get(variable, "").strip():
        try:
            choose(text.lower())
        except ValueError as error:
            cause = error if isinstance(error, InputError) else "expected a whole number"
            raise UsageError(f"{variable}={text}: {cause}") from None


_apply("PEDRA_SIMD", _core.select_simd_variant)
_apply("PEDRA_NUM_THREADS", lambda text: set_num_threads(int(text)))
