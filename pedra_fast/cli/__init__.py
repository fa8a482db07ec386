"""The `pedra` command. Each command parses, calls the library and prints.

Commands import the library when they run, so that `--help` is quick.
"""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import typer

from .. import __version__
from ..errors import InputError, PedraError, first_line
from ..report.text import printable
from . import commands, traffic
from .compare import compare
from .fetch import fetch
from .reference import reference
from .report import report
from .suites import prompts, start_frames

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

app = typer.Typer(
    name="pedra",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(commands.score, compare, report, commands.track, commands.overlay),
    *(prompts, start_frames, reference, fetch, commands.doctor),
):
    app.command()(command)
app.add_typer(traffic.app)
# Otherwise the list of commands cuts its sentences short.
for listed in (*app.registered_commands, *traffic.app.registered_commands):
    listed.short_help = (listed.callback.__doc__ or "").partition("\n")[0]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"pedra_fast {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Measures whether the people in a video move like real people."""


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """SIGTERM and a closed terminal unwind the stack as Ctrl-C does. A second signal kills."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        sys.exit(128 + number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    has_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGTERM] if has_nohup else [signal.SIGTERM, signal.SIGHUP]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _explained(error: OSError) -> str:
    """The library names the files that it writes, so a write with no name was a print."""
    cause = error.strerror or first_line(error)
    if error.filename:
        return f"{error.filename}: cannot be used ({cause}); check the path and its permissions"
    if error.errno in _WRITE_ERRORS:
        return f"standard output: cannot be written ({cause}); make room, or send it elsewhere"
    return f"the system refused ({cause}); check the disks, and try again"


def _fail(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        typer.echo(f"error: {printable(message)}", err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # Or Python would flush it again as it exits, and report that too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0, with 1 if a clip failed, or with 2 for a wrong call."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stopping_cleanly():
            app(arguments, prog_name="pedra")
    except PedraError as error:
        _fail(str(error), 1 if isinstance(error, InputError) else 2)
    except OSError as error:
        _fail(_explained(error), 2)
