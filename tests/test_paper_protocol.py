import json

import numpy as np
import pytest
from run_helpers import FLAGS, OPTIONS, boxes, film, summary_of
from scenes import write_mot

from pedra_fast import Settings, Trajectories, UsageError, score
from pedra_fast.geometry import GroundProjection
from pedra_fast.pipeline import depth
from pedra_fast.pipeline.models import Models
from pedra_fast.runs.executors.scheduler import Scheduler

MATRIX = "0.03 0 0\n0 0.04 0\n0 0 1\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "H.txt").write_text(MATRIX)
    write_mot(tmp_path / "boxes.txt", boxes(1))


def codes(document):
    return {difference["code"] for difference in document["protocol"]["differences"]}


def test_it_is_recorded_and_lists_what_differs(pedra, tmp_path):
    call = "score", "boxes.txt", *FLAGS, "--homography", "H.txt", "--out", "run", "--json"
    status, out, err = pedra(*call, "--protocol", "paper")
    document, record = json.loads(out), summary_of(tmp_path / "run")
    assert status == 0 and codes(document) == {"given_tracks", "feet", "smoothing", "suite"}
    assert all(difference["message"] in err for difference in document["protocol"]["differences"])
    assert record["options"]["protocol"] == "paper" and record["protocol"] == document["protocol"]

    # The same settings without the protocol repeat nothing, but are not recorded as it.
    same = Settings(**record["settings"])
    again = score("boxes.txt", **OPTIONS, homography="H.txt", out="run", settings=same)
    assert again.summary == document["summary"] and "protocol" not in again.to_dict()
    assert summary_of(tmp_path / "run")["options"]["protocol"] is None


def test_our_additions_are_off(tmp_path):
    """One is unseen for half a second, and another for two."""
    rows = [
        (frame, -1, 20 + 3 * frame, top, 24, 60, 0.9)
        for top, unseen in ((20, range(20, 25)), (140, range(20, 40)))
        for frame in range(1, 61)
        if frame not in unseen
    ]
    rows += [(frame, -1, 280, 80, 24, 30 if frame == 9 else 60, 0.9) for frame in range(1, 61)]
    np.savetxt("found.txt", rows, "%g", ",")
    ours, papers = (
        score("found.txt", **OPTIONS, homography="H.txt", protocol=name).clips[0]
        for name in (None, "paper")
    )
    assert (ours.tracks["measured"], ours.geometry["rows_placed"]) == (3, 180)
    assert (papers.tracks["measured"], papers.geometry["rows_placed"]) == (4, len(rows))


def test_each_clip_gets_its_homography_or_else_depth(tmp_path, monkeypatch, blobs_for_people):
    def by_a_stand_in(tracks, *_):
        rows = {"frame": tracks.frame, "id": tracks.id, "frames": tracks.frames}
        return GroundProjection(Trajectories(xy=tracks.foot / 30, **rows), None, {})

    monkeypatch.setattr(Models, "check_depth", lambda *_, **__: None)
    monkeypatch.setattr(Scheduler, "prepare_models", lambda *_: {})
    monkeypatch.setattr(depth, "NetworkSource", lambda *_: None)
    monkeypatch.setattr(depth, "project_with_depth", by_a_stand_in)
    film(tmp_path / "a.mp4", 1), film(tmp_path / "b.mp4", 2)
    (tmp_path / "clips.csv").write_text("path,homography\na.mp4,H.txt\nb.mp4,\n")
    scores = score("clips.csv", protocol="paper", out="run", workers=0)
    assert [clip.geometry["method"] for clip in scores.clips] == ["homography", "depth"]
    assert scores.counts["ok"] == 2
    assert codes(scores.to_dict()) >= {"tracker", "homography", "depth"}
    with pytest.raises(UsageError, match="leave out --geometry depth"):
        score("clips.csv", protocol="paper", geometry="depth")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--geometry", "people"), "leave out --geometry"),
        (("--geometry", "depth", "--homography", "H.txt"), "leave out --geometry depth"),
        (("--fov", 50), "leave out --fov"),
        (("--depth-model", "some/other"), "runs Depth Pro, not some/other"),
        (("--settings", "filling.toml"), "tracker.fill_gaps"),
        (("--protocol", "ours"), "expected one of paper"),
    ],
)
def test_what_contradicts_it_is_refused(pedra, tmp_path, flags, words):
    (tmp_path / "filling.toml").write_text("[tracker]\nfill_gaps = true\n")
    status, out, err = pedra("score", "boxes.txt", *FLAGS, "--protocol", "paper", *flags)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_settings_that_it_leaves_open_are_kept():
    settings = Settings(metrics={"tau": 0.4, "collision_radius": 0.1})
    scores = score("boxes.txt", **OPTIONS, homography="H.txt", protocol="paper", settings=settings)
    assert "spline of 0.4 s" in str(scores.protocol)
