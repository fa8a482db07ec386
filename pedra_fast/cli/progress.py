"""Progress on standard error: bars on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ..pipeline.progress import JobStats, Progress
from ..report.text import counted, printable

# Lines come ever more seldom, so that a log of days stays short.
_FIRST_PAUSE, _LONGEST_PAUSE = 5, 60


def _rate(clips: int, seconds: float) -> str:
    rate = clips / max(seconds, 1e-9)
    units = (("second", rate), ("minute", 60 * rate), ("hour", 3600 * rate))
    unit, count = next((rate for rate in units if rate[1] >= 1), units[-1])
    return f"{count:,.1f} clips {'an' if unit == 'hour' else 'a'} {unit}"


class _Shown(Progress):
    _pace = ""  # the rate and the time left, once a clip is done
    _start = 0.0

    def clips(self, done: int, total: int) -> None:
        if done:
            seconds = time.monotonic() - self._start
            left = timedelta(seconds=round(seconds / done * (total - done)))
            self._pace = f"{_rate(done, seconds)}, {left} left"
        else:
            self._start, self._pace = time.monotonic(), ""

    def finished(self, stats: JobStats) -> None:
        workers = f" on {counted(stats.workers, 'worker')}" if stats.workers else ""
        self.note(
            f"Did {counted(stats.clips, 'clip')} in {stats.seconds:,.1f} s{workers}, "
            f"{_rate(stats.clips, stats.seconds)}"
        )
        if total := sum(stats.stages.values()):
            stages = (
                f"{name} {spent:,.2f} s ({spent / total:.0%})"
                for name, spent in stats.stages.items()
            )
            self.note(f"Time in each stage: {', '.join(stages)}")


class _Bars(_Shown):
    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        self.display = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[pace]}"),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
        )
        self._clips = self.display.add_task("clips", visible=False, pace="")
        self._frames = self.display.add_task("frames", visible=False, pace="")

    def clips(self, done: int, total: int) -> None:
        super().clips(done, total)
        self.display.update(
            self._clips, completed=done, total=total, visible=total > 1, pace=self._pace
        )
        self.display.update(self._frames, visible=False)

    def frames(self, done: int, total: int) -> None:
        [task] = (task for task in self.display.tasks if task.id == self._frames)
        if done <= task.completed:
            self.display.reset(self._frames)
        self.display.update(self._frames, completed=done, total=total, visible=True)
        left = task.time_remaining
        self.display.update(self._frames, pace=f"{timedelta(seconds=left)} left" if left else "")

    def note(self, message: str) -> None:
        self.display.console.out(printable(message), highlight=False)


class _Lines(_Shown):
    def __init__(self) -> None:
        self._clips = ""
        self._last_line, self._pause = time.monotonic(), _FIRST_PAUSE

    def clips(self, done: int, total: int) -> None:
        super().clips(done, total)
        self._clips = f"{done:,} of {counted(total, 'clip')} done, {self._pace}".rstrip(", ")
        if 0 < done < total:
            self._now_and_then(self._clips)

    def frames(self, done: int, total: int) -> None:
        self._now_and_then(f"{self._clips}; frame {done} of {total}".lstrip("; "))

    def note(self, message: str) -> None:
        print(printable(message), file=sys.stderr)

    def _now_and_then(self, line: str) -> None:
        if time.monotonic() - self._last_line >= self._pause:
            self._last_line, self._pause = time.monotonic(), min(2 * self._pause, _LONGEST_PAUSE)
            self.note(line)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with (bars := _Bars()).display:
        yield bars
