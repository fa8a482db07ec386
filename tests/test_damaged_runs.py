"""Readers refuse a damaged run and leave it as it is. Scoring again repairs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from run_helpers import FLAGS, TABLES, boxes, contents, every_kind, files_of, walk
from scenes import write_mot

from pedra_fast import UsageError, compare, open_run, score
from pedra_fast.runs import unchanged
from pedra_fast.runs.reader import RunReader
from pedra_fast.runs.store.parquet import DamagedError, verify


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flip(file, share=0.5):
    before, content = file.stat(), bytearray(file.read_bytes())
    content[int(len(content) * share)] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {"gone": Path.unlink, "cut": lambda file: os.truncate(file, 200), "flipped": flip}


def tracks_run():
    for seed in range(2):
        write_mot(Path(f"clips/{seed}.txt"), boxes(seed))
    return [score("clips", fps=10, size=(320, 240), out="run", workers=0) for _ in range(2)][-1]


def test_each_damage_to_each_table_is_refused_and_then_repaired(pedra, planted):
    every_kind(Path("clips"))
    call, run = ("score", "clips", "--out", "run", "--workers", 0, *FLAGS), Path("run")
    pedra(*call)
    whole = contents(run)
    for table in (*TABLES, "clips.parquet"):
        for damage in DAMAGE.values():
            pedra(*call)
            [file] = (run / table).glob("*.parquet") if table in TABLES else [run / table]
            damage(file)
            before = files_of(run)
            for reader in (("compare",), ("report", "--out", "a.html"), ("reference",)):
                status, out, err = pedra(*reader, "run")
                assert (status, out, err.count("\n")) == (2, "", 1)
                assert f"run/{table}" in err and "`pedra score` again" in err
            assert files_of(run) == before and not Path("a.html").exists()
            assert "made again" in pedra(*call)[2] and contents(run) == whole


def test_no_flipped_byte_goes_unnoticed():
    tracks_run()
    [file] = Path("run/events").iterdir()
    content = file.read_bytes()
    verify(content, ())
    for place, byte in enumerate(content):
        with pytest.raises(DamagedError):
            verify(content[:place] + bytes([byte ^ 1]) + content[place + 1 :], ())


def test_a_large_run_is_checked_where_its_files_were_touched(monkeypatch):
    monkeypatch.setattr(unchanged, "_ALWAYS_VERIFIED_BYTES", 0)
    expected = tracks_run().to_dict()
    flip(next(Path("run/tracks").iterdir()))
    scores = score("clips", fps=10, size=(320, 240), out="run", workers=0)
    assert "is damaged" in scores.notes[0] and scores.to_dict() == expected


def test_a_changed_digit_in_the_run_file_changes_no_figure():
    tracks_run()
    file, settings = Path("run/run.json"), RunReader(Path("run")).settings
    text = file.read_text()
    file.write_text(text.replace('"tau": 0', '"tau": 1', 1))
    assert file.read_text() != text and RunReader(Path("run")).settings == settings
    tracks_run()
    assert file.read_text() == text


def test_rows_that_go_after_opening_are_not_taken_for_none():
    tracks_run()
    run = RunReader(Path("run"))
    assert run.rows("videos", 0) is None
    shutil.rmtree("run/tracks")
    with pytest.raises(UsageError, match=r"the rows of 0\.txt are missing"):
        run.population(0)


def test_other_calls_clips_are_listed_again_or_reported():
    Path("list.csv").write_text("path,prompt\nfirst/a.csv,a square\n")
    walk(Path("first/a.csv"), 1)
    score("list.csv", fps=10, out="run")
    second = walk(Path("second/b.csv"), 2)
    score(second, fps=12, out="run")
    whole, document = contents(Path("run")), open_run(Path("run")).to_dict()
    Path("run/clips.parquet").unlink()
    score(second, fps=12, out="run")
    assert open_run(Path("run")).to_dict() == document

    shutil.rmtree("run/trajectories")
    for _ in range(2):
        assert "such as a.csv" in " ".join(score(second, fps=12, out="run").notes)
        with pytest.raises(UsageError, match=r"the rows of a\.csv"):
            compare("run")
    score("list.csv", fps=10, out="run")
    assert contents(Path("run")) == whole


@pytest.mark.parametrize("name", ["run.json", "clips.parquet", "events"])
def test_an_unreadable_run_is_one_line(pedra, name):
    tracks_run()
    Path("run", name).rename("aside")
    # Unlike a file's mode, this stops root too.
    Path("run", name).touch() if name == "events" else Path("run", name).mkdir()
    for command in (("compare", "run"), ("score", "clips", *FLAGS, "--out", "run")):
        status, out, err = pedra(*command)
        assert (status, out, err.count("\n")) == (2, "", 1) and f"{name}: cannot be read" in err


@pytest.mark.parametrize("key", ["settings", "options", "models", "versions", "skipped"])
def test_a_run_file_with_a_wrong_value_is_one_line(pedra, key):
    tracks_run()
    file = Path("run/run.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: 5}))
    for command in (("compare", "run"), ("score", "clips", *FLAGS, "--out", "run")):
        status, _, err = pedra(*command)
        assert (status, err.count("\n")) == (2, 1) and "run.json: is damaged" in err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("call", ["--help", "reference", "score a.csv --fps 10 --json"])
def test_a_full_standard_output_is_one_line(call):
    walk(Path("a.csv"), 1)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "pedra_fast", *call.split()]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert "standard output: cannot be written (No space left" in done.stderr
