"""Runs that earlier releases stored. Their folders in `stored` are never made again."""

import json
import shutil
from pathlib import Path

import pytest
from run_helpers import OPTIONS, TABLES, contents, files_of, walk

from pedra_fast import Settings, UsageError, open_run, score
from pedra_fast.pipeline.track import track
from pedra_fast.runs.keys import METHODS
from pedra_fast.runs.reader import RunReader


@pytest.fixture(params=["run_v1"])
def expected(request, tmp_path, monkeypatch):
    """What that release said of the run, a copy of which is in the current folder."""
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parent / "stored" / request.param, tmp_path / "c")
    )
    return json.loads(Path("expected.json").read_text())


def assert_holds(found, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for actual, value in zip(found, expected, strict=True):
            assert_holds(actual, value)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-9)
    else:
        assert found == expected


def test_it_opens_whole_without_its_inputs(expected):
    shutil.rmtree("clips")
    assert_holds(open_run(Path("run")).to_dict(), expected["document"])
    rows = {name: len(table) for name, table in contents(Path("run")).items()}
    assert rows == expected["rows"] and all(rows[table] for table in TABLES)


def test_its_settings_and_its_videos_boxes_can_be_read(expected):
    run = RunReader(Path("run"))
    assert run.settings.detector.small_height == run.record["settings"]["detector"]["small_height"]
    videos = filter(None, map(run.detections, range(len(run.column("clip")))))
    assert [len(track(*video, run.settings).offsets) - 1 for video in videos] == [6, 6]


def test_a_call_adds_to_it_and_knows_its_inputs(expected):
    before, rows = files_of(Path("run")), contents(Path("run"))
    assert RunReader(Path("run")).source(5).samefile("clips/walk.csv")
    assert files_of(Path("run")) == before
    score(walk(Path("clips/sora/new.csv"), 1), out="run", **OPTIONS)
    assert score("clips/sora/named.csv", out="run").clips[0].reason_code == "missing_fps"
    *old, new = open_run(Path("run")).to_dict()["clips"]
    assert_holds(old, expected["document"]["clips"])
    assert (new["id"], new["status"]) == ("sora/new.csv", "ok")
    assert all(set(rows[table]) <= set(contents(Path("run"))[table]) for table in TABLES)


@pytest.mark.parametrize("text", [None, b"sora/tracks.txt", b'"rows"'])
def test_damage_to_its_pages_or_footers_is_refused(expected, text):
    [file] = Path("run/events").iterdir()
    content = bytearray(file.read_bytes())
    content[content.rindex(text) + 1 if text else 60] ^= 1
    file.write_bytes(content)
    with pytest.raises(UsageError, match="is damaged"):
        open_run(Path("run"))


def test_its_detections_still_serve(expected, planted):
    """If the scores differ, a stage has changed, and its number in METHODS must be raised."""
    no_matter = Settings(tracker={"vehicle_speed": 6})
    scores = score("clips", out="run", workers=0, settings=no_matter, **OPTIONS)
    detected, tracked, *_ = planted.work()
    assert tracked == 3
    if METHODS["video"] == expected["methods"].get("video", 1):
        assert detected == 0
    if expected["methods"] == METHODS:
        for clip, then in zip(scores.clips, expected["document"]["clips"], strict=True):
            assert_holds(clip.to_dict(), {key: then[key] for key in ("id", "status", "metrics")})
