import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import View, crowd, painted, subset, write_mot, write_movie, write_rows

from pedra_fast import _core, score
from pedra_fast.metrics import METRICS

EXAMPLES = Path(__file__).parents[1] / "examples"


def write_walk(path, seed=0):
    rows = crowd(seed)
    return write_rows(path, rows["frame"], rows["id"], *rows["xy"].T, header="frame,id,x,y\n")


def test_the_json_document(pedra, tmp_path, blobs_for_people):
    write_walk(tmp_path / "a/walk.csv")
    write_rows(tmp_path / "b/walk.csv", [1], [1], [0], [0])
    (tmp_path / "c.mp4").write_text("not a video")
    status, out, err = pedra("score", tmp_path, "--fps", 10, "--json")
    document = json.loads(out)
    assert status == 1 and document == score(tmp_path, fps=10).to_dict()
    assert (document["schema"], document["counts"]) == (
        1,
        {"ok": 1, "unmeasurable": 1, "failed": 1},
    )
    good, short, bad = document["clips"]
    assert [good["id"], short["id"], bad["id"]] == ["a/walk.csv", "b/walk.csv", "c.mp4"]
    assert list(good["metrics"]) == [metric.name for metric in METRICS]
    assert good["metrics"] == document["summary"] and "reason" not in good
    assert good["geometry"] == {"method": "given", "scale_interval": None}
    assert (short["reason_code"], bad["reason_code"]) == ("too_short", "unreadable_video")
    assert set(bad["metrics"].values()) == {None}
    assert err.splitlines() == [f"unmeasurable: {short['reason']}", f"failed: {bad['reason']}"]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_table(pedra, tmp_path, count):
    paths = [write_walk(tmp_path / f"[b]{seed}\x1b[2J\n.csv", seed) for seed in range(count)]
    status, out, err = pedra("score", *paths, "--fps", 10)
    line = next(line for line in out.splitlines() if line.startswith("velocity"))
    assert (status, err) == (0, "")
    assert line.endswith(f"{score(paths, fps=10).summary['velocity']:.2f}")
    assert r"[b]0\x1b[2J\n.csv" in out and "\x1b" not in out


def test_what_a_folder_holds(tmp_path, blobs_for_people):
    from PIL import Image

    write_walk(tmp_path / "walk.CSV")
    write_walk(tmp_path / ".hidden/walk.csv")
    (tmp_path / "prompt.txt").write_text("A crowd of 20 people, 5 seconds, 16 fps, seed 42\n")
    (tmp_path / "old.wmv").touch()
    (tmp_path / "latest.log").symlink_to("gone")
    np.savetxt(tmp_path / "H.txt", np.eye(3))
    (tmp_path / "empty.txt").touch()
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/loop").symlink_to(tmp_path)
    images = [Image.new("RGB", (64, 64), (0, 0, i)) for i in range(8)]
    images[0].save(tmp_path / "plot1.png")
    images[0].save(tmp_path / "v1.webp", save_all=True, append_images=images, lossless=True)
    for index, image in enumerate(images):
        image.save(tmp_path / f"frames/{index}.webp")
    scores = score([tmp_path, tmp_path / "walk.CSV"], fps=10)
    assert {clip.id: clip.reason_code for clip in scores.clips} == {
        "empty.txt": "empty_file",
        "frames": "no_people",
        "v1.webp": "no_people",
        "walk.CSV": None,
    }
    skipped = {Path(path).name for path in scores.skipped}
    assert skipped == {"H.txt", "latest.log", "old.wmv", "plot1.png", "prompt.txt"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4"], "missing.mp4: does not exist"),
        (["nothing"], "holds no video"),
        (["--fps", "0"], "fps: expected"),
        (["--fps", "nan"], "fps: expected"),
        (["--size", "big"], "such as 1920x1080"),
        (["--unit", "ft"], "expected m, cm, mm"),
        (["--format", "xml"], "one of mot"),
        (["--geometry", "magic"], "geometry.method"),
        (["--homography", "missing.txt"], "missing.txt: cannot be read"),
        (["--homography", "walk.csv"], "walk.csv: "),
        (["--settings", "missing.toml"], "missing.toml: cannot be read"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(pedra, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nothing").mkdir()
    status, out, err = pedra("score", write_walk(tmp_path / "walk.csv"), "--json", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_saved_tracks_score_as_their_video_does(pedra, tmp_path, blobs_for_people):
    boxes = [[[20 + 3 * i, 30, 30, 80]] if 10 < i < 50 else [] for i in range(64)]
    video = write_movie(tmp_path / "a.mp4", [painted(b, (320, 240)) for b in boxes], fps=16)
    status, out, _ = pedra("track", video, "--out", tmp_path / "a.txt")
    assert status == 0 and "1 track in 40 frames" in out
    assert np.loadtxt(tmp_path / "a.txt", delimiter=",").shape[1] == 10
    clips = score([video, tmp_path / "a.txt"], homography=np.diag([0.02, 0.02, 1])).clips
    direct, saved = (clip.metrics | {"mot_confidence": None} for clip in clips)
    assert direct == saved and 0.5 < saved["population"] < 0.7


def test_tracks_of_nobody_can_be_saved_and_scored(pedra, tmp_path, blobs_for_people):
    video = write_movie(tmp_path / "a.mp4", [painted([], (64, 48))] * 10)
    assert pedra("track", video, "--out", tmp_path / "a.txt")[0] == 0
    assert score(tmp_path / "a.txt").clips[0].reason_code == "no_people"


def test_version_1_of_the_frames_file_opens(tmp_path):
    path = write_rows(tmp_path / "t.txt", [1, 4], [1, 1], [10, 60], [9, 9], [20, 20], [50, 50])
    frames = tmp_path / "t.txt.frames.json"
    text = '{"version": 1, "size": [320, 240], "number": [1, 4, 7, 9], "time": [0, 1, 2, 3]}'
    frames.write_text(text)
    metrics = score(path, homography=np.diag([0.02, 0.02, 1])).summary
    assert (metrics["velocity"], metrics["population"], metrics["disappearance"]) == (1, 0.5, 100)
    frames.write_text(text.replace('"version": 1', '"version": 3'))
    assert "needs a newer pedra_fast" in score(path).clips[0].reason


def test_track_takes_detections_and_overwrites_no_input(pedra, tmp_path):
    boxes = View().boxes(crowd(side=8))
    source = write_mot(tmp_path / "det.txt", subset(boxes, boxes["id"] < 4), ids=-1)
    before, out = source.read_text(), tmp_path / "tracks.txt"
    assert pedra("track", source, "--out", source, "--fps", 10)[0] == 2
    assert pedra("track", source, "--out", tmp_path / "no/tracks.txt", "--fps", 10)[0] == 2
    assert pedra("track", source, "--out", out)[0] == 1
    assert source.read_text() == before and not out.exists()
    assert "3 tracks in 50 frames" in pedra("track", source, "--out", out, "--fps", 10)[1]
    assert "has identities already" in pedra("track", out, "--out", tmp_path / "again.txt")[2]


def test_doctor(pedra):
    facts = json.loads(pedra("doctor", "--json")[1])
    assert (facts["simd"], facts["packages"]["numpy"]) == (_core.simd_variant(), np.__version__)
    assert facts["extras"]["video"]["onnxruntime"]
    assert ["threads", str(facts["threads"])] in map(str.split, pedra("doctor")[1].splitlines())


def test_a_terminal_gets_a_progress_bar_and_json_stays_clean(tmp_path):
    for seed in range(2):
        write_walk(tmp_path / f"{seed}.csv", seed)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "pedra_fast", "score", tmp_path, "--fps", "10", "--json"]
    out = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    assert json.loads(out)["counts"]["ok"] == 2
    assert b"2/2" in os.read(screen, 1 << 16)
    os.close(screen)


@pytest.mark.weights
def test_the_example_from_pixels_to_metrics(pedra, tmp_path):
    truth = 0.862  # m/s, from the true positions in these frames
    assert pedra("track", EXAMPLES / "pets.mp4", "--out", tmp_path / "pets.txt")[0] == 0
    known = score(tmp_path / "pets.txt", homography=EXAMPLES / "pets_homography.txt").summary
    assert known["velocity"] == pytest.approx(truth, rel=0.1)
    assert score(tmp_path / "pets.txt").summary["velocity"] == pytest.approx(truth, rel=0.1)


@pytest.mark.weights
def test_a_real_scene_without_people(tmp_path):
    from pedra_fast.io.video import Video

    lawn = next(iter(Video(EXAMPLES / "pets.mp4", fps=None, rate=1))).image[380:, :260].copy()
    clip = score(write_movie(tmp_path / "lawn.mp4", [lawn] * 4, fps=4)).clips[0]
    assert (clip.status, clip.reason_code) == ("unmeasurable", "no_people")
