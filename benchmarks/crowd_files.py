"""Thousands of clips on disk, and the pandas and SciPy script that would score them."""

import multiprocessing

import numpy as np
import oracle
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scenes import View, crowd

FPS, VIEW = 16, View()


def _write(folder, kind, seed):
    rows = crowd(seed, people=57, frames=81, fps=FPS, noise=0.02)
    names, values = ("x", "y"), rows["xy"].round(4)
    if kind == "track":
        names, values = ("left", "top", "width", "height"), VIEW.boxes(rows)["box"].round(2)
    order = np.argsort(rows["frame"], kind="stable")  # as trackers write them
    columns = {"frame": rows["frame"], "id": rows["id"], **dict(zip(names, values.T, strict=True))}
    with (folder / f"{seed}.csv").open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        table = pa.table({name: column[order] for name, column in columns.items()})
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=False))


def write_clips(folder, kind, count):
    """Ten folders of equal size, so that any one is a tenth. Every file differs."""
    for seed in range(count):
        (subfolder := folder / str(seed % 10)).mkdir(parents=True, exist_ok=True)
        _write(subfolder, kind, seed)
    return folder


def _score(file):
    rows = pd.read_csv(file)
    metrics = oracle.trajectory_metrics(
        rows.frame.values, rows.id.values, rows[["x", "y"]].values, FPS
    )
    return {"clip": file.name, **metrics}


def script(files, out, processes):
    """The baseline. It stores one row per clip, and no trajectories."""
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        table = pd.DataFrame(pool.map(_score, files))
    table.to_parquet(out)
    return table
