"""Only inputs.json says where a run's inputs are."""

import json
import shutil
from pathlib import Path

import pytest
from run_helpers import boxes, film, texts_of, walk
from scenes import write_mot

from pedra_fast import score
from pedra_fast.runs.redact import without_folders

HOME = "ada lovelace"


@pytest.mark.parametrize("is_relative", [False, True])
def test_nothing_else_that_is_stored_or_exported_names_a_folder_above(
    tmp_path, monkeypatch, pedra, planted, is_relative
):
    monkeypatch.chdir(tmp_path)
    home = Path(HOME) if is_relative else tmp_path / HOME
    for seed, name in enumerate(("paired", "unpaired", "bad")):
        film(home / f"clips/wan/{name}.mp4", seed)
    rows = boxes(0)
    write_mot(home / "tracks/paired.txt", rows | {"frame": rows["frame"] - 1})
    (home / "tracks/bad.txt").write_text("1,1,10,10,20,50\n2,1,x,10,20,50\n")
    walk(home / "clips/wan/walk.csv", 1)
    (home / "clips/wan/notes.txt").write_text("a square at noon")
    (home / "list.csv").write_text(f"path,origin\nclips/wan/walk.csv,{tmp_path / HOME}/a.png\n")
    (home / "models/detr").mkdir(parents=True)
    options = {"fps": 10, "out": home / "run", "workers": 0, "detector": home / "models/detr"}
    scores = score(home / "clips", tracks=home / "tracks", manifest=home / "list.csv", **options)
    assert scores.counts["failed"] == 2 and scores.clips[0].source.startswith(str(home))
    score(film(home / "clips/wan/detected.mp4", 3), **options)

    def report():
        flags = "--out", "shared/page.html", "--tables", "shared", "--resamples", 100
        assert pedra("report", home / "run", *flags)[0] == 0
        return Path("shared/page.html").read_text()

    Path("shared").mkdir()
    assert "tracks/unpaired.txt" in report() and "data:image/jpeg" in report()
    texts = texts_of(home / "run") | texts_of(Path("shared"))
    named = [n for n, text in texts.items() if "lovelace" in text or tmp_path.name in text]
    assert named == ["inputs.json"]
    (home / "run/inputs.json").unlink()
    assert "data:image/jpeg" not in report()


def test_a_run_of_the_first_release_exports_no_folder_and_loses_its_paths(tmp_path, pedra):
    run = shutil.copytree(Path(__file__).parent / "stored/run_v1/run", tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record["settings"]["detector"]["model"] = folder = f"/home/{HOME}/detr"
    record |= {"models": {folder: "first"}, "sources_from": f"../../home/{HOME}"}
    (run / "run.json").write_text(json.dumps(record))
    assert pedra("report", run, "--out", tmp_path / "a.html", "--resamples", 100)[0] == 0
    score(walk(tmp_path / "more/new.csv", 1), fps=10, out=run)
    assert [name for name, text in texts_of(tmp_path).items() if HOME in text] == ["inputs.json"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("add /a b/c/tracks/x.txt", "add tracks/x.txt"),
        ("/a b/scales.yaml lacks it", "scales.yaml lacks it"),
        ("failed ('/opt/ada/cache/net.onnx')", "failed ('net.onnx')"),
        ("m/walk.csv: 3 m/s, 2 m/s² and/or 1/3", "walk.csv: 3 m/s, 2 m/s² and/or 1/3"),
    ],
)
def test_messages_lose_their_folders_and_nothing_else(message, expected):
    assert without_folders(message, ["/a b/c/tracks", "m/walk.csv"]) == expected


def test_inputs_that_share_only_a_high_folder_are_named_from_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    folders = tmp_path / "alice/work/wan", tmp_path / "disk/ltx"
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "a.csv").write_text("frame,id,x,y\n0,1,0,0\n1,1,1,0\n2,1,2,0\n")
    assert [clip.id for clip in score(folders, fps=1).clips] == ["wan/a.csv", "ltx/a.csv"]
