"""Makes an error say which file it is about."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, PedraError, first_line


@contextmanager
def clip_errors() -> Iterator[None]:
    """Makes the system's errors about one clip into ours."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"cannot be read ({cause}); check the file", code="unreadable") from error
    except MemoryError as error:
        raise InputError("does not fit in memory; split it", code="too_large") from error


@contextmanager
def naming(file: Path, *others: type[PedraError]) -> Iterator[None]:
    """An InputError, or one of `others`, becomes an InputError that names the file."""
    caught: tuple[type[PedraError], ...] = InputError, *others
    try:
        with clip_errors():
            yield
    except caught as error:
        raise InputError(f"{file}: {error}", code=error.code) from error
