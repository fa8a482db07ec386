"""Progress on standard error: bars on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from ..pipeline import Progress
from ..report.text import printable

_SECONDS_BETWEEN_LINES = 30


class _Bars(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._clips = display.add_task("clips", visible=False)
        self._frames = display.add_task("frames", visible=False)

    def clips(self, done: int, total: int) -> None:
        self._display.update(self._clips, completed=done, total=total, visible=total > 1)
        self._display.update(self._frames, visible=False)

    def frames(self, done: int, total: int) -> None:
        if done == 0:
            self._display.reset(self._frames)
        self._display.update(self._frames, completed=done, total=total, visible=True)

    def note(self, message: str) -> None:
        self._display.console.out(printable(message), highlight=False)


class _Lines(Progress):
    def __init__(self) -> None:
        self._clip = ""
        self._last_line = time.monotonic()

    def clips(self, done: int, total: int) -> None:
        self._clip = f"clip {min(done + 1, total)} of {total}"
        self._now_and_then(self._clip)

    def frames(self, done: int, total: int) -> None:
        self._now_and_then(f"{self._clip}, frame {done} of {total}".lstrip(", "))

    def note(self, message: str) -> None:
        print(printable(message), file=sys.stderr)

    def _now_and_then(self, line: str) -> None:
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(line)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as display:
        yield _Bars(display)
