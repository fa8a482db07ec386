"""Saved results, their plot, the Markdown, and the comparison's workers and usage errors."""

import json
import platform
import sys
from dataclasses import replace
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import compare
from regression import CannotRunError, markdown, records
from regression.builds import Build
from regression.decision import Ratio, Row, Verdict
from regression.provenance import describe_machine
from regression.records import Measurement, Record
from regression.worker import Worker, WorkloadError

MACHINE = {"cpu": "Abacus (R) 9", "threads": 2, "simd": "avx2", "system": "Linux"}


def record(day, value=1.0, **changes):
    figures = [Measurement("emd", value, "ms"), Measurement("POT", 9.0, "ms", peer=True)]
    date = f"2026-01-{day:02}T00:00:00+00:00"
    return replace(Record("bench", str(day) * 40, False, MACHINE, figures, date=date), **changes)


def test_results_come_back_in_order_of_date(tmp_path):
    saved = [record(2, dirty=True), record(1), record(3, commit=None)]
    paths = [records.save(run, tmp_path / "new") for run in saved]
    assert records.read_all(tmp_path / "new") == [saved[1], saved[0], saved[2]]
    assert json.loads(paths[0].read_text())["version"] == 1


def test_an_infinite_error_is_left_out(tmp_path):
    figures = records.read(records.save(record(1, float("inf")), tmp_path)).figures
    assert [figure.name for figure in figures] == ["POT"]


def test_bad_files_are_named_and_skipped(tmp_path, capsys):
    good = json.loads(records.save(record(1), tmp_path).read_text())
    bad = {"later": good | {"version": 2}, "list": [], "nowhere": good | {"machine": {}}}
    for name, document in bad.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    (tmp_path / "cut.json").write_text('{"version": 1, ')
    assert records.read_all(tmp_path) == [record(1)]
    errors = capsys.readouterr().err
    assert errors.count("Skipping") == 4 and "later.json: its version is 2" in errors


def test_the_machine_description_omits_the_host_name():
    machine = describe_machine()
    assert set(machine) == {*MACHINE, "compiler", "libraries"} and "numpy" in machine["libraries"]
    assert platform.node() not in machine.values()


def test_each_machine_has_a_plot_of_our_figures(tmp_path):
    pytest.importorskip("matplotlib")
    runs = [record(1, 5.0), record(2, figures=[]), record(3, 6.0, dirty=True)]
    (panel,) = records.draw_history("title", runs).axes
    assert panel.lines[0].get_xydata().tolist() == [[0, 5], [2, 6]]
    assert "3333333+" in [label.get_text() for label in panel.get_xticklabels()]
    paths = records.plot_history([*runs, record(4, machine=MACHINE | {"threads": 8})], tmp_path)
    assert len(set(paths)) == 2 and all(path.read_bytes()[1:4] == b"PNG" for path in paths)


def test_markdown():
    speed = [
        Row("emd", Verdict.SLOWER, 10, 12, ratio=Ratio(1.2, 1.15, 1.25), rounds=8),
        Row("run", Verdict.NEW, tree=1500, note="no `out`\n<b>"),
    ]
    accuracy = [Row("IDF1", Verdict.WORSE, 0.9, 0.8, "", "higher", 0.005)]
    lines = markdown.report(record(1, base="b" * 40), speed, accuracy).splitlines()
    assert lines[0] == "## Regression: 1 slower, 1 worse"
    assert {
        "`1111111` against `bbbbbbb`, on Abacus (R) 9, 2 threads, avx2, Linux.",
        "| emd | 10 | 12 | +20.0% | +15.0% to +25.0% | 8 | **SLOWER** |",
        "| run |  | 1,500 |  |  |  | new |",
        "- run: `no 'out' <b>`",
        "| IDF1 | 0.9 | 0.8 | −0.005 | **WORSE** |",
    } <= set(lines)


def test_the_headline_counts_unchecked_rows():
    same, noisy = Row("a", Verdict.SAME), Row("b", Verdict.NOISY)
    assert markdown.headline([same]) == "No regression"
    assert markdown.headline([same, noisy]) == "No regression found, but 1 too noisy"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "BASE=main"), (["--base=no/such/ref"], "no/such/ref"), (["--fast"], "--fast")],
)
def test_a_usage_error_gets_one_line(capsys, arguments, cause):
    assert compare.main(arguments) == 2
    output, errors = capsys.readouterr()
    assert not output and errors.count("\n") == 1 and cause in errors


def test_rows_are_chosen_by_name():
    def selected(*arguments):
        return compare.select_rows(compare.parse_arguments(["--base=main", *arguments]))

    assert selected("-k", "EMD", "-k", "KITTI") == [["emd"], ["people, KITTI"]]
    assert selected("-k", "fit_scale", "--only=speed") == [["fit_scale"], []]
    assert len(selected("--detector")[0]) == len(selected()[0]) + 1
    with pytest.raises(CannotRunError, match="They are: backproject"):
        selected("-k", "nothing")


def fake_build(folder, kernels, *, with_core=True):
    build = Build(folder)
    build.create_environment()
    (package := build.packages / "pedra_fast").mkdir()
    (package / "__init__.py").write_text(
        "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    )
    (package / "kernels.py").write_text(kernels)
    if with_core:
        (package / "_core.py").touch()
    return build


def test_a_core_from_another_install_is_refused(tmp_path):
    build = fake_build(tmp_path / "build", "", with_core=False)
    with (
        Worker(build, tmp_path) as worker,
        pytest.raises(CannotRunError, match="_core came from"),
    ):
        worker.request("machine")


def test_a_crash_and_a_wrong_answer_are_errors_of_their_rows(tmp_path):
    kernels = (
        "import os\nemd = lambda *_: os._exit(9)\nclose_pairs = lambda xy, *_: print('x') or xy"
    )
    with Worker(fake_build(tmp_path / "build", kernels), tmp_path) as worker:
        with pytest.raises(WorkloadError, match="crash with status 9"):
            worker.request("prepare", "emd")
        with pytest.raises(WorkloadError, match="AssertionError"):
            worker.request("prepare", "close_pairs")
