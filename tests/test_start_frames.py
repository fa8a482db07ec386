import shutil

import numpy as np
import pytest
from PIL import Image
from regenerating import manifest_rows
from scenes import write_movie

from pedra_fast.io.manifest import read_manifest
from pedra_fast.io.video import Video
from pedra_fast.protocol.suites import start_frames
from pedra_fast.protocol.suites.start_frames import choose_segments

MATRIX = "0.05 0.001 1\n0.002 0.04 2\n0 0.0001 1\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text(MATRIX)


def counting(path, frames=25, size=(64, 48), fps=10):
    """Each frame's brightness tells its index."""
    path.parent.mkdir(parents=True, exist_ok=True)
    images = [np.full((*size[::-1], 3), 8 * index, np.uint8) for index in range(frames)]
    return write_movie(path, images, fps)


def opened(path):
    return Video(path, fps=None, rate=1000)


def test_pets_is_cut_without_overlap_and_loses_little(pedra, data, tmp_path):
    source, matrix = data / "pets/video.mp4", data / "pets/H.txt"
    flags = "--homography", matrix, "--count", 2, "--seconds", 1, "--scene", "S2L1"
    assert pedra("start-frames", source, *flags, "--out", "suite")[0] == 0
    suite = (tmp_path / "suite").rename(tmp_path / "moved")
    real, generated = (manifest_rows(suite / name) for name in ("real.csv", "generated.csv"))
    assert [row["start"] for row in real] == ["s2l1-000071", "s2l1-000218"]
    for real_row, request in zip(real, generated, strict=True):
        assert real_row.items() - request.items() == {("path", f"real/{request['path']}")}
        assert "model" not in request and request["scene"] == "S2L1" and request["prompt"]
    assert np.array_equal(np.loadtxt(suite / real[0]["homography"]), np.loadtxt(matrix))

    true = np.array([frame.image for frame in opened(source).at(np.arange(71, 78))])
    clip = opened(suite / real[0]["path"])
    assert np.array_equal(Image.open(suite / real[0]["start_frame"]), true[0])
    assert clip.frames.time == pytest.approx(np.arange(7) / 7, abs=1e-9)
    assert np.std(np.array([frame.image for frame in clip], float) - true) < 1.5


def test_segments_are_whole_and_share_no_frame():
    assert choose_segments(np.arange(300) / 7, 5, None) == [
        range(n, n + 35) for n in range(1, 247, 35)
    ]
    assert choose_segments((np.arange(60) / 30).round(3), 1, None) == [range(1, 31), range(31, 61)]


def test_frames_of_odd_size_keep_it(pedra, tmp_path):
    (tmp_path / "yard").mkdir()
    for index in range(9):
        Image.new("RGB", (33, 21), (20 * index,) * 3).save(tmp_path / f"yard/{index}.png")
    status, _, err = pedra("start-frames", "yard", "--seconds", 1, "--out", "s")
    assert status == 1 and "--fps" in err
    status, _, err = pedra("start-frames", "yard", "--seconds", 1, "--fps", 4, "--out", "s")
    assert status == 0 and "has no homography" in err
    images = np.array([frame.image for frame in opened(tmp_path / "s/real/yard-000005.mp4")])
    assert images.shape == (4, 21, 33, 3)
    assert images.mean(axis=(1, 2, 3)) == pytest.approx([80, 100, 120, 140], abs=2)


def test_a_manifest_gives_scenes_and_its_text_stays_text(pedra, tmp_path):
    counting(tmp_path / "a.mp4"), counting(tmp_path / "b.mp4")
    (tmp_path / "in.csv").write_text(
        "path,scene,model,homography,homography_axes,prompt\n"
        'a.mp4,=../Yard,real,mine.txt,rc,"@cmd;-1, ""x"""\nb.mp4,=../Yard,real,mine.txt,,\n'
    )
    assert pedra("start-frames", "in.csv", "--seconds", 2, "--out", "s")[0] == 0
    assert manifest_rows(tmp_path / "s/generated.csv")[0]["prompt"] == "'@cmd;'-1, \"x\""
    a, b = read_manifest(tmp_path / "s/generated.csv")
    assert (a.path, b.path) == ("yard-000001.mp4", "yard_2-000001.mp4")
    assert a.labels == {"scene": "=../Yard", "start": "yard-000001", "seed": "1"} | {
        "prompt": '@cmd;-1, "x"'
    }
    swapped, plain = (np.loadtxt(tmp_path / "s" / entry.homography) for entry in (a, b))
    assert np.array_equal(swapped[:, [1, 0, 2]], plain)


@pytest.mark.parametrize(
    ("scene", "folder", "fps"),
    [("eth", "seq_eth", 15), ("hotel", "seq_hotel", 25), ("zara01", "crowds_zara01", 25)],
)
def test_public_scenes_get_their_rate_and_axes(pedra, data, tmp_path, scene, folder, fps):
    given = data / "trajectories" / scene
    size = Image.open(given / "reference.png").size
    counting(tmp_path / folder / "video.mp4", 14, size, fps=25)
    shutil.copy(given / "H.txt", tmp_path / folder)
    assert pedra("start-frames", folder, "--seconds", 0.52, "--out", "s")[0] == 0
    [row] = manifest_rows(tmp_path / "s/real.csv")
    assert row["scene"] == scene
    assert opened(tmp_path / "s" / row["path"]).fps == pytest.approx(fps)

    # The annotations' velocities give the rate, and their positions lie along the pavement.
    frame, _, x, _, y, vx, _, vy = (rows := np.loadtxt(given / "obsmat.txt"))[rows[:, 1] == 2].T
    rate = np.hypot(vx, vy)[:-1] / np.hypot(np.diff(x), np.diff(y)) * np.diff(frame)
    assert np.median(rate) == pytest.approx(fps, rel=0.05)
    to_pixels = np.linalg.inv(np.loadtxt(tmp_path / "s" / row["homography"]))
    projected = np.c_[rows[:, [2, 4]], np.ones(len(rows))] @ to_pixels.T
    pixels = projected[:, :2] / projected[:, 2:]
    assert ((pixels >= 0) & (pixels < size)).all(axis=1).mean() > 0.99
    assert pixels.std(axis=0).argmax() == (scene == "eth")


def test_a_name_alone_makes_no_public_scene(pedra, tmp_path):
    counting(tmp_path / "eth.mp4", fps=25)
    pedra("start-frames", "eth.mp4", "--homography", "mine.txt", "--seconds", 1, "--out", "s")
    assert opened(tmp_path / "s/real/eth-000001.mp4").fps == pytest.approx(25)
    assert np.array_equal(np.loadtxt("s/homographies/eth.txt"), np.loadtxt("mine.txt"))


@pytest.mark.parametrize(
    ("fps", "matrix", "flags", "status", "words"),
    [
        (25, MATRIX, (), 1, "axis order is not known"),
        (25, MATRIX, ("--homography-axes", "xy"), 0, "not all published homographies of univ"),
        (25, "0.021047 0 7.6\n0 0.023866 6.9\n0 0 1", (), 1, "known to be unsound"),
        (10, MATRIX, (), 1, "not the published video"),
    ],
)
def test_nothing_is_guessed_about_one(pedra, tmp_path, fps, matrix, flags, status, words):
    counting(tmp_path / "students003.mp4", 14, (720, 576), fps)
    (tmp_path / "mine.txt").write_text(matrix)
    flags += "--homography", "mine.txt", "--seconds", 0.5, "--out", "s"
    exit_status, _, err = pedra("start-frames", "students003.mp4", *flags)
    assert exit_status == status and words in err and (tmp_path / "s").exists() == (status == 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("a/v.mp4", "--out", "s"), "pass a smaller --seconds"),
        (("a/v.mp4", "--seconds", "nan", "--out", "s"), "--seconds: expected"),
        (("a/v.mp4", "--count", 0, "--out", "s"), "--count: expected"),
        (("a/v.mp4", "--seconds", 1, "--out", "b"), "is not an empty folder"),
        (("a", "b", "--out", "s"), "several videos named v"),
        (("mine.txt", "--out", "s"), "holds no video"),
    ],
)
def test_a_wrong_call_writes_nothing(pedra, tmp_path, arguments, words):
    counting(tmp_path / "a/v.mp4"), counting(tmp_path / "b/v.mp4")
    before = sorted(tmp_path.rglob("*"))
    status, _, err = pedra("start-frames", *arguments, "--homography", "mine.txt")
    assert status and words in err and err.count("\n") == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_stop_leaves_nothing(pedra, tmp_path, monkeypatch):
    write, written = start_frames.write_segment, []

    def stopping(*arguments):
        written.append(write(*arguments))
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(start_frames, "write_segment", stopping)
    counting(tmp_path / "v.mp4")
    assert pedra("start-frames", "v.mp4", "--seconds", 1, "--out", "s")[0] == 130
    assert not (tmp_path / "s").exists()
