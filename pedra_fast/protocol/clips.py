"""Some of a run's clips, as columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ..data import Trajectories
from ..kernels.arrays import Host
from ..pipeline.results import STATUSES
from ..runs.opened import OpenRun
from ..runs.view import UNFINISHED
from .reward import means_of

_ROWS_AT_A_TIME = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Clips:
    name: str
    run: OpenRun
    row: Host  # in the run's table
    unit: Host  # what is resampled: its start frame, its prompt or its name
    scene: Host  # these three are "" where they are not known
    density: Host
    interaction: Host

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: Host) -> Self:
        columns = (field.name for field in fields(self) if field.name not in ("name", "run"))
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def column(self, name: str) -> Host:
        """Of clips.parquet. A null is 0 or ""."""
        return np.asarray(self.run.column(name)[self.row])

    @property
    def is_ok(self) -> Host:
        return np.asarray(self.column("status") == "ok")

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.column("status").tolist())
        return {status: counts[status] for status in (*STATUSES, UNFINISHED)}

    @property
    def seconds(self) -> float | None:
        """The median length of those that could be read."""
        known = self.column("seconds")[self.column("seconds") > 0]
        return float(np.median(known)) if len(known) else None

    def totals(self, metric: str) -> tuple[Host, Host]:
        """Each clip's sum and count."""
        return self.column(f"{metric}_sum"), self.column(f"{metric}_count")

    def means(self) -> dict[str, Host]:
        """Each clip's, or NaN, as the reward takes them."""
        return means_of(self.totals)

    def trajectories(self) -> Iterator[tuple[Host, list[Trajectories]]]:
        """Those of the `ok` clips, with their places here, in batches that bound the memory."""
        places, held, rows = [], [], 0
        for place in np.flatnonzero(self.is_ok):
            places.append(place)
            held.append(self.run.trajectories(int(self.row[place])))
            if (rows := rows + len(held[-1])) >= _ROWS_AT_A_TIME:
                yield np.array(places), held
                places, held, rows = [], [], 0
        if held:
            yield np.array(places), held
