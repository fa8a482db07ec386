"""Some of a run's clips, as columns."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ..data import Trajectories
from ..kernels.arrays import NDArray
from ..pipeline.results import STATUSES
from ..runs.reader import RunReader
from ..runs.store.view import UNFINISHED
from .reward import means_of, unfilled_rows
from .stored_tracks import stored_tracks

MISSING = -1  # the row of a clip that a model should have, and has not
EVENTS = ("disappearance", "appearance", "merge")
_ROWS_AT_A_TIME = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Clips:
    name: str
    run: RunReader
    row: NDArray  # in the run's table
    unit: NDArray  # what is resampled: its start frame, its prompt or its name
    file: NDArray  # its path below the model's folder, without the suffix
    scene: NDArray  # these three are "" where they are not known
    density: NDArray
    interaction: NDArray
    # None, or the (run, row) in which the same boxes were scored with the image's size.
    sized_copy: NDArray
    # What the reward takes of each clip in a comparison, as a structured array.
    reward_inputs: NDArray | None = None

    def __len__(self) -> int:
        return len(self.row)

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def where(self, keep: NDArray) -> Self:
        return replace(self, **{name: array[keep] for name, array in self._arrays().items()})

    def lacking(self, others: "Clips") -> Self:
        """With a missing clip for each of another model's."""
        blank = {"row": np.full(len(others), MISSING), "sized_copy": np.full(len(others), None)}
        added = others._arrays() | blank
        return replace(self, **{name: np.r_[a, added[name]] for name, a in self._arrays().items()})

    def column(self, name: str) -> NDArray:
        """Of clips.parquet. A null is 0 or "", as is every value of a missing clip."""
        values = np.asarray(self.run.column(name)[self.row])
        values[self.is_missing] = "" if values.dtype == object else 0
        return values

    @property
    def is_missing(self) -> NDArray:
        return np.asarray(self.row == MISSING)

    @property
    def is_ok(self) -> NDArray:
        return np.asarray(self.column("status") == "ok")

    @property
    def has_boxes(self) -> NDArray:
        methods = (text and json.loads(text)["method"] for text in self.column("geometry"))
        return np.asarray(self.is_ok & np.array([method != "given" for method in methods], bool))

    @property
    def has_events(self) -> NDArray:
        return np.asarray(self.is_ok & (self.totals("disappearance")[1] > 0))

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.column("status").tolist())
        return {status: counts[status] for status in (*STATUSES, UNFINISHED)}

    @property
    def seconds(self) -> float | None:
        """The median length of those that could be read."""
        known = self.column("seconds")[self.column("seconds") > 0]
        return float(np.median(known)) if len(known) else None

    def totals(self, metric: str) -> tuple[NDArray, NDArray]:
        """Each clip's sum and count."""
        if metric == "detected":
            return self._detected()
        sums, counts = self.column(f"{metric}_sum"), self.column(f"{metric}_count")
        for place in np.flatnonzero(self.sized_copy) if metric in EVENTS else ():
            run, row = self.sized_copy[place]
            sums[place], counts[place] = (
                run.column(f"{metric}_{n}")[row] for n in ("sum", "count")
            )
        return sums, counts

    def _detected(self) -> tuple[NDArray, NDArray]:
        totals, geometry = np.zeros((2, len(self))), self.column("geometry")
        for place in np.flatnonzero(self.has_boxes):
            details = json.loads(geometry[place])
            # Runs of release 0.1 have only the flags.
            totals[:, place] = (
                unfilled_rows(details)
                if "rows_tracked" in details
                else stored_tracks(self.run, int(self.row[place])).unfilled_rows()
            )
        return totals[0], totals[1]

    def means(self) -> dict[str, NDArray]:
        """Each clip's, or NaN, as the reward takes them."""
        if (inputs := self.reward_inputs) is None:
            return means_of(self.totals) | {"seconds": self.column("seconds")}
        return {name: inputs[name] for name in inputs.dtype.names or ()}

    def trajectories(self) -> Iterator[tuple[NDArray, list[Trajectories]]]:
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
