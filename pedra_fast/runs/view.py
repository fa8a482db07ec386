"""clips.parquet: a row for each clip of the last call, finished or not."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..io.manifest_names import LABELS
from ..metrics import METRICS
from .arrow import Table, of_numbers, of_values
from .fingerprint import stamp_to_store
from .keys import Keys
from .layout import CLIPS_FILE
from .part import DamagedError, encode, footer_of, opened
from .shelf import retried, write_file
from .survey import Survey

UNFINISHED = "unfinished"


class View(NamedTuple):
    table: Table
    state: str | None  # a digest of the inputs, the settings and the files, if nothing is missing


def view_of(survey: Survey) -> Table:
    import pyarrow.compute as pc

    standings, subjects = survey.standings, [own.subject for own in survey.standings]
    rows = np.array([-1 if own.row is None else own.row for own in standings], np.int64)
    scores = survey.scores.take(of_numbers(rows, pa.int64(), rows >= 0))
    texts: dict[str, list[Any]] = {
        "clip": [subject.id for subject in subjects],
        "source": [subject.source for subject in subjects],
        **{name: [subject.labels.get(name) for subject in subjects] for name in LABELS},
        "labels": [json.dumps(subject.labels) for subject in subjects],
        "status": [status or UNFINISHED for status in scores["status"].to_pylist()],
    }
    columns = {name: of_values(values, pa.string()) for name, values in texts.items()}
    for name in (metric.name for metric in METRICS):
        count = scores[f"{name}_count"]
        known = pc.if_else(count.cast(pa.bool_()), count, pa.nulls(len(count), count.type))
        columns[name] = pc.divide(scores[f"{name}_sum"], known.cast(pa.float64()))
    told = (name for name in scores.column_names if name not in ("status", "tables"))
    columns |= {name: scores[name] for name in told}
    texts = {
        "content": [own.content for own in standings],
        "stamp": [own.content and stamp_to_store(own.stamp, own.content) for own in standings],
        **{
            f"{stage}_key": [own.keys and own.keys[place] for own in standings]
            for place, stage in enumerate(Keys._fields)
        },
    }
    columns |= {name: of_values(values, pa.string()) for name, values in texts.items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_view(folder: Path, view: View) -> None:
    write_file(folder / CLIPS_FILE, encode(view.table, {"state": view.state}))


def read_view(folder: Path) -> View | None:
    """It can be made again from the tables, so a damaged one is as good as none."""
    with (
        suppress(FileNotFoundError, DamagedError),
        opened(retried((folder / CLIPS_FILE).read_bytes)) as file,
    ):
        return View(file.read(use_threads=False), footer_of(file)["state"])
    return None
