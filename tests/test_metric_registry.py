"""A new built-in metric, and users' metrics, from their functions to the run folder."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pedra_fast import Metric, Settings, UsageError, open_run, score
from pedra_fast.metrics.registry import clashes

EAST = Metric(name="east", unit="m", function=lambda paths: paths.xy[:, 0], direction="higher")
NORTH = Metric(name="north", unit="m", function=lambda paths: paths.xy[:, 1])


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    """The mean x is 1.5 in four rows of a.csv, and 12.5 in six of b.csv."""
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    for name, start, frames in (("a", 0, 4), ("b", 10, 6), ("empty", 0, 0)):
        rows = "".join(f"{frame},1,{start + frame},7\n" for frame in range(frames))
        Path(f"clips/{name}.csv").write_text(f"frame,id,x,y\n{rows}")


def values(scores, name="east"):
    return [clip.metrics[name] for clip in scores.clips]


@pytest.mark.parametrize("route", [{}, {"workers": 1}, {"out": "run"}])
def test_a_users_metric_is_pooled_as_the_others_are(route):
    scores = score("clips", fps=1, metrics=[EAST], **route)
    assert values(scores) == [1.5, 12.5, None]
    assert scores.summary["east"] == scores.to_dict()["summary"]["east"] == 8.1
    assert scores.to_pandas()["east"].tolist()[:2] == [1.5, 12.5]
    assert pickle.loads(pickle.dumps(scores)) == scores == score("clips", fps=1, metrics=[EAST])


def test_a_run_gains_a_metric_from_its_stored_stages_and_keeps_it(planted):
    score("clips", fps=1, out="run"), planted.work()
    assert values(score("clips/a.csv", fps=1, out="run", metrics=[EAST])) == [1.5]
    assert values(open_run("run")) == [1.5, None, None]
    score("clips", fps=1, out="run", metrics=[NORTH])
    for _ in range(2):
        assert values(score("clips", fps=1, out="run")) == [1.5, None, None]
    assert planted.work() == (0, 0, 0, 0)
    table = pd.read_parquet("run/clips.parquet")
    assert table.loc[0, ["east", "east_sum", "east_count", "north"]].tolist() == [1.5, 6, 4, 7]
    assert json.loads(Path("run/run.json").read_text())["summary"]["north"] == 7

    Path("clips/a.csv").rename("clips/renamed.csv")
    Path("run/clips.parquet").unlink()
    assert values(score("clips", fps=1, out="run")) == [None, None, 1.5]


def test_a_run_never_gives_a_stale_value():
    score("clips", fps=1, out="run", metrics=[EAST])
    edited = Metric("east", "m", lambda paths: -paths.xy[:, 0])
    assert values(score("clips", fps=1, out="run", metrics=[edited])) == [-1.5, -12.5, None]
    score("clips/a.csv", fps=1, out="run", metrics=[Metric("east", "cm", lambda _: [150])])
    assert values(open_run("run")) == [150, None, None]
    rescored = score("clips", fps=1, out="run", settings=Settings(metrics={"tau": 0.5}))
    assert rescored.summary.get("east") is None


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda paths: 1 / 0, "its function raised ZeroDivisionError"),
        (lambda paths: paths.xy, r"expected a 1-D sample, got the shape \[4, 2\]"),
        (lambda paths: 3.0, r"expected a 1-D sample, got the shape \[\]"),
        (lambda paths: [np.nan], "its sample holds nan"),
        (lambda paths: None, "its sample: expected real numbers"),
    ],
)
def test_a_faulty_function_is_named_and_costs_no_result(function, cause):
    with pytest.raises(UsageError, match=f"metric bad, on clips/a.csv: {cause}"):
        score("clips", fps=1, out="run", metrics=[Metric("bad", "m", function)])
    assert open_run("run").counts["ok"] == 2


def test_a_faulty_function_changes_no_stored_metric():
    before = score("clips", fps=1, out="run", metrics=[EAST])
    for name in ("east", "new"):
        with pytest.raises(UsageError, match="ZeroDivisionError"):
            score("clips", fps=1, out="run", metrics=[Metric(name, "km", lambda _: 1 / 0)])
    assert open_run("run") == before


def test_a_metric_that_another_call_adds_meanwhile_is_kept():
    def interrupted(paths):
        score("clips", fps=1, out="run", metrics=[NORTH])
        return paths.xy[:, 0]

    score("clips", fps=1, out="run", metrics=[Metric("east", "m", interrupted)])
    assert values(open_run("run")) == [1.5, 12.5, None]
    assert values(open_run("run"), "north") == [7, 7, None]


def test_an_empty_sample_is_null():
    assert score("clips", fps=1, metrics=[Metric("no", "", lambda _: [])]).summary["no"] is None


def test_names_that_are_taken_are_refused():
    scores = score("clips", fps=1, out="run", metrics=[EAST])
    columns = {*pd.read_parquet("run/clips.parquet"), *scores.to_pandas()} - {*EAST.columns}
    assert [name for name in columns if not clashes(Metric(name))] == []
    for metrics in ([EAST, EAST], [Metric("Velocity", "", len)], [Metric("east_sum", "", len)]):
        with pytest.raises(UsageError, match="choose another"):
            score("clips", fps=1, out="run", metrics=metrics)
    with pytest.raises(UsageError, match="expected a list of Metric"):
        score("clips", fps=1, metrics=["velocity"])
    with pytest.raises(UsageError, match="expected the direction"):
        Metric("east", "m", len, "up")


def test_one_registered_function_adds_a_built_in_metric_to_an_older_run():
    for name in ("old", "other"):
        score("clips", fps=1, out=name, metrics=[Metric("rows", "", lambda _: [-1])])
    program = """
from pedra_fast.metrics.registry import register

@register("", "real")
def rows(clip):
    return clip.trajectories and clip.trajectories.xy[:, 0]

import pedra_fast
assert pedra_fast.open_run("old").summary["rows"] is None
assert pedra_fast.score("clips/a.csv", fps=1, out="old").summary["rows"] == 1.5
assert [clip.metrics["rows"] for clip in pedra_fast.open_run("old").clips] == [1.5, None, None]
assert pedra_fast.score("clips", fps=1, out="old").summary["rows"] == 8.1
models = pedra_fast.compare(["old", "other"]).models
found = {model["name"]: model["metrics"]["rows"]["value"] for model in models}
assert found["other"] is None and found["old"] is not None, found
"""
    subprocess.run([sys.executable, "-c", program], check=True)
