"""A command replaces only what it wrote itself, unless it is forced."""

from pathlib import Path

import pytest
from run_helpers import FLAGS, boxes, files_of, film, walk
from scenes import write_mot

from pedra_fast import score

COMPARING = "run --resamples 100"
CALLS = {
    "out/a.txt": "track film.mp4 --out out/a.txt",
    "out/a.txt.frames.json": "track film.mp4 --out out/a.txt",
    "out/a.txt.camera.json": "track film.mp4 --out out/a.txt",
    "out/a.mp4": "overlay film.mp4 --out out/a.mp4",
    "out/a.html": f"report {COMPARING} --out out/a.html",
    "out/a.json": "reference clips --fps 10 --seconds 2 --out out/a.json",
    "out/ranking.csv": f"compare {COMPARING} --tables out",
    "out/metrics.md": f"compare {COMPARING} --tables out",
    "out/metrics.tex": f"report {COMPARING} --tables out --out out/a.html",
}


def write_inputs(seed):
    film(Path("film.mp4"), seed)
    for number in range(3):
        walk(Path(f"clips/{number}.csv"), seed + number, frames=40)
    score("clips", fps=10, out="run", workers=0)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch, blobs_for_people):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    write_inputs(1)


@pytest.mark.parametrize("name", CALLS)
def test_a_users_file_or_edit_is_replaced_only_by_force(pedra, name):
    file, call = Path(name), CALLS[name].split()

    def assert_refused(content):
        file.write_bytes(content)
        before = files_of(Path("out"))
        status, _, err = pedra(*call)
        assert (status, err.count("\n")) == (2, 1) and "--force" in err and name in err
        assert files_of(Path("out")) == before

    assert_refused(b"1,1,10,10,20,50,1,-1,-1,-1\n")
    assert pedra(*call, "--force")[0] == 0
    first = file.read_bytes()
    write_inputs(5)
    assert pedra(*call)[0] == 0
    assert file.read_bytes() != first or name.endswith(("frames.json", "camera.json"))
    assert_refused(b"1," + file.read_bytes())


@pytest.mark.parametrize("name", ["run.json", "inputs.json", "clips.parquet"])
def test_a_runs_files_are_safe(pedra, name):
    before, detections = files_of(Path("run")), write_mot(Path("det.txt"), boxes(1), ids=-1)
    for call in (("track", detections, *FLAGS), ("reference", "clips", "--fps", 10)):
        assert pedra(*call, "--out", f"run/{name}")[0] == 2
    assert files_of(Path("run")) == before


def test_a_report_without_a_checksum_is_still_known(pedra):
    page, call = Path("out/a.html"), CALLS["out/a.html"].split()
    pedra(*call)
    page.write_bytes(page.read_bytes().rpartition(b"\n<!--")[0])
    assert pedra(*call)[0] == 0 and b"crc32" in page.read_bytes()


def test_an_empty_file_may_be_filled_but_an_input_never(pedra):
    Path("empty.txt").touch()
    detections = write_mot(Path("det.txt"), boxes(1), ids=-1)
    assert pedra("track", detections, *FLAGS, "--out", "empty.txt")[0] == 0
    assert pedra("track", detections, *FLAGS, "--out", detections, "--force")[0] == 2
    assert pedra("overlay", "film.mp4", "--out", "film.mp4", "--force")[0] == 2
