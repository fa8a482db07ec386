"""One family of exceptions. Each message is one line that gives the cause and the fix."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


class PedraError(Exception):
    """The base of every error that this package raises on purpose.

    `code` is a stable name for the cause. It becomes a clip's `reason_code`.
    """

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class InputError(PedraError, ValueError):
    """An array or a file is not what was expected."""

    code = "bad_input"


class UsageError(PedraError, ValueError):
    """The call is wrong, whatever the clips hold: a setting, an option or a path."""

    code = "bad_call"


class ModelError(PedraError, RuntimeError):
    """A network could not be fetched, exported or run."""

    code = "model_error"


class MissingExtraError(PedraError, ImportError):
    """An optional dependency is not installed."""

    code = "missing_extra"


class UnmeasurableError(PedraError):
    """A clip was read, but has no people or no usable geometry."""


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into the line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the {extra} extra ({error}); "
            f"in a clone of pedra_fast, run: {install_command(extra)}"
        ) from error


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].strip().rstrip(".")[:200] if lines else type(error).__name__


def is_out_of_memory(failure: BaseException | str) -> bool:
    """CUDA's libraries have many errors for a failed allocation, and no common class."""
    words = str(failure).lower().replace(" ", "")
    signs = ("outofmemory", "alloc_failed", "memoryallocation")
    return isinstance(failure, MemoryError) or any(sign in words for sign in signs)


@contextmanager
def input_errors() -> Iterator[None]:
    """Makes the system's errors about one clip into ours."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"cannot be read ({cause}); check the file", code="unreadable") from error
    except MemoryError as error:
        raise InputError("does not fit in memory; split it", code="too_large") from error


@contextmanager
def naming_file(file: Path, *others: type[PedraError]) -> Iterator[None]:
    """An InputError, or one of `others`, becomes an InputError that names the file."""
    caught: tuple[type[PedraError], ...] = InputError, *others
    try:
        with input_errors():
            yield
    except caught as error:
        raise InputError(f"{file}: {error}", code=error.code) from error


def required_clip(source: Path) -> AbstractContextManager[None]:
    """For a command that cannot go on without its clip: an unmeasurable one is bad input."""
    return naming_file(source, UnmeasurableError)
