"""`compare` takes its metrics from the runs: users' metrics, and built-in ones that are absent."""

import csv
import json
from pathlib import Path

import pytest
from report_helpers import text_of, tree_of, write_report
from run_helpers import walk

from pedra_fast import Metric, Settings, UsageError, compare, score
from pedra_fast.metrics.trajectories import sample_trajectories
from pedra_fast.runs.store.view import read_view, write_view

STORED_REFERENCE = Path(__file__).parent / "stored/reference_v1.json"
NAME, UNIT = "=lag<script>x</script>", "<b>\\input{y} %"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    for seed, (name, fps) in enumerate({"a": 10, "b": 7, "real": 10}.items()):
        for number in range(6):
            walk(folder / f"{name}/square/{number}.csv", 10 * seed + number, fps=fps)
    return folder


@pytest.fixture
def runs(clips, tmp_path):
    runs = {name: tmp_path / f"{name}-run" for name in ("a", "b", "real")}
    for name, run in runs.items():
        score(clips / name, fps=10, out=run)
    return runs


@pytest.fixture
def add_metric(clips, runs):
    """Gives the runs in `units` a metric whose values are -0.001 times the velocities."""

    def sample(paths):
        return -0.001 * sample_trajectories([paths], Settings().metrics)["velocity"].values

    def add(units, name=NAME):
        for run, unit in units.items():
            model = run.removesuffix("-run")
            score(clips / model, fps=10, out=runs[model], metrics=[Metric(name, unit, sample)])

    return add


def compared(runs, reference=None):
    document = compare([runs["a"], runs["b"]], reference=reference, resamples=100).to_dict()
    return json.loads(json.dumps(document, allow_nan=False))


def by_run(document):
    return {model["run"].removesuffix("-run"): model for model in document["models"]}


def without(document, name):
    if isinstance(document, dict):
        return {key: without(value, name) for key, value in document.items() if key != name}
    return [without(item, name) for item in document] if isinstance(document, list) else document


NULL = {"value": None, "low": None, "high": None}


@pytest.mark.parametrize("reference", [None, "real"])
def test_a_users_metric_has_an_interval_and_is_null_where_it_is_absent(runs, add_metric, reference):
    add_metric({"a-run": UNIT})
    document = compared(runs, runs.get(reference))
    assert document["user_metrics"] == [{"name": NAME, "unit": UNIT, "direction": None}]
    a, b = (by_run(document)[name]["metrics"] for name in "ab")
    value, low, high = (-0.001 * a["velocity"][key] for key in ("value", "high", "low"))
    assert a[NAME] == pytest.approx({"value": value, "low": low, "high": high}) and high < 0
    assert b[NAME] == NULL
    assert not reference or document["reference"]["metrics"][NAME] == NULL


@pytest.mark.parametrize("reference", [None, "real"])
def test_a_users_metric_changes_nothing_else(runs, add_metric, reference):
    before = compared(runs, runs.get(reference))
    add_metric(dict.fromkeys(["a-run", "b-run", "real-run"], "s"))
    after = compared(runs, runs.get(reference))
    assert after != before == without(after, NAME) | {"user_metrics": []}


@pytest.mark.parametrize("reference", [None, "real"])
def test_its_name_and_unit_stay_text_in_every_format(runs, add_metric, pedra, tmp_path, reference):
    add_metric({"a-run": UNIT})
    arguments = [runs["a"], runs["b"], *(["--reference", runs[reference]] if reference else [])]
    page = tree_of(write_report(tmp_path / "page.html", *arguments, "--tables", tmp_path))
    model = by_run(compared(runs, runs.get(reference)))["a"]
    mean, table = model["metrics"][NAME], page.find(".//*[@id='table-user-metrics']")
    assert [text_of(cell) for cell in table.iter("th")] == ["model", NAME + UNIT]
    assert "{value:.5f}[{low:.5f}, {high:.5f}]".format(**mean) in text_of(table)
    assert not page.findall(".//script")
    header, *rows = csv.reader((tmp_path / "user-metrics.csv").read_text().splitlines())
    assert header[1:3] == [f"'{NAME}", f"'{NAME}_low"] and len(rows) == (3 if reference else 2)
    assert {row[0]: row[1] for row in rows if row[1]} == {model["name"]: repr(mean["value"])}
    latex = (tmp_path / "user-metrics.tex").read_text()
    assert r"\textbackslash{}input\{y\}" in latex and "<" not in latex
    assert "<script>" not in (tmp_path / "user-metrics.md").read_text()
    assert NAME in pedra("compare", *arguments, "--resamples", 100)[1]


def test_one_name_with_two_units_is_one_line(runs, add_metric, pedra):
    add_metric({"a-run": "m", "b-run": "cm"})
    status, output, errors = pedra("compare", runs["a"], runs["b"])
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert all(word in errors for word in (NAME, "'m'", "a-run", "b-run"))


def test_a_users_metric_cannot_stand_in_for_realism(runs, add_metric):
    with pytest.raises(UsageError, match="the name realism is taken"):
        add_metric({"a-run": ""}, "realism")


@pytest.mark.parametrize("reference", [None, "real"])
@pytest.mark.parametrize("metric", ["stationary", "flow", "merge"])
def test_a_built_in_metric_that_a_run_lacks_is_null(runs, tmp_path, reference, metric):
    view = read_view(runs["a"], {})
    write_view(runs["a"], view._replace(table=view.table.drop_columns([*Metric(metric).columns])))
    assert by_run(compared(runs, runs.get(reference)))["a"]["metrics"][metric] == NULL
    options = ["--reference", runs[reference]] if reference else []
    write_report(tmp_path / "page.html", runs["a"], *options)


@pytest.mark.parametrize("keys", [("totals", "histograms"), ("histograms",)])
def test_a_metric_that_a_reference_lacks_is_null(runs, pedra, tmp_path, keys):
    reference = json.loads(STORED_REFERENCE.read_text())
    for bands in reference["lengths"][0]["tallies"].values():
        for pool in bands.values():
            for key in keys:
                del pool[key]["distance"]
    (path := tmp_path / "older.json").write_text(json.dumps(reference))
    model, has_range = by_run(compared(runs, path))["a"], "totals" not in keys
    assert bool(model["real"]["distance"]) == has_range and model["real"]["velocity"]
    assert model["real_shares"]["distance"] is None and model["real_shares"]["velocity"]
    status, output, _ = pedra("reference", path)
    assert status == 0 and ("distance" in output) == has_range
    write_report(tmp_path / "page.html", runs["a"], "--reference", path)
