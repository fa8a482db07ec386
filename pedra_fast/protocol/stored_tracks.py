"""A clip's tracked boxes, as its run holds them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data import RowFlag
from ..data.columns import TIME_SLACK, group_of_rows, run_offsets
from ..errors import UsageError
from ..kernels.arrays import NDArray
from ..runs.reader import RunReader
from ..runs.store.arrow import Table, to_numpy
from ..runs.store.schema import BOX
from ..tracking.occlusion import EXTRAPOLATED


@dataclass(frozen=True)
class StoredTracks:
    """Rows, by track and then by time."""

    track: NDArray
    time: NDArray
    box: NDArray
    flags: NDArray
    min_duration: float

    @property
    def offsets(self) -> NDArray:
        return run_offsets(self.track)

    def _where(self, keep: NDArray) -> Self:
        columns = "track", "time", "box", "flags"
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def until(self, end: float) -> Self:
        return self._where(self.time <= end + TIME_SLACK)

    def lasting(self) -> Self:
        offsets = self.offsets
        span = self.time[offsets[1:] - 1] - self.time[offsets[:-1]]
        return self._where((span >= self.min_duration - TIME_SLACK)[group_of_rows(offsets)])

    def unfilled_rows(self) -> tuple[int, int]:
        """And all rows, of the tracks that are long enough to measure."""
        flags = self.lasting().flags
        flags = flags[flags & EXTRAPOLATED != EXTRAPOLATED]
        return int(np.count_nonzero(flags & RowFlag.FILLED == 0)), len(flags)


def stored_rows(run: RunReader, table: str, row: int) -> Table:
    """Of a clip that must have some."""
    if (rows := run.rows(table, row)) is None:
        raise UsageError(
            f"{run.folder}: the {table} of {run.column('clip')[row]} are gone or damaged; "
            "run its `pedra score` again",
            code="bad_run",
        )
    return rows


def stored_tracks(run: RunReader, row: int) -> StoredTracks:
    """Of an `ok` clip that has boxes."""
    rows = stored_rows(run, "tracks", row)
    track, time, flags, *box = (to_numpy(rows[n]) for n in ("track", "time", "flags", *BOX))
    return StoredTracks(track, time, np.column_stack(box), flags, run.settings.metrics.min_duration)
