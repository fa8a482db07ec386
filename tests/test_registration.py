import json

import numpy as np
import pytest
from PIL import Image
from regenerating import CHANGES, UNCHANGED, Change, redrawn
from scenes import painted, write_movie
from scipy.ndimage import gaussian_filter

from pedra_fast import Settings, score
from pedra_fast.io.video import Video
from pedra_fast.motion.registration import register

SIZE = 320, 240
PADDED = Change((0, 0, *SIZE), (240, 160), (80, 20, 100, 60))


def ground(seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=SIZE[::-1]), 2)
    return np.repeat((110 + 250 * noise).clip(0, 200).astype(np.uint8)[..., None], 3, axis=2)


def scene_rows():
    """One stays, one leaves by the right, one by the bottom, and one vanishes."""
    walks = [(20, 20, 4, 0, 20), (254, 60, 4, 0, 11), (100, 150, 0, 4, 13), (150, 60, 4, 0, 11)]
    rows = [
        (frame + 1, id, x + frame * dx, y + frame * dy, 24, 60, 1)
        for id, (x, y, dx, dy, frames) in enumerate(walks, 1)
        for frame in range(frames)
    ]
    return np.array(rows, float)


@pytest.fixture
def write_clip(tmp_path, monkeypatch):
    """Writes a clip with its tracks and manifest, and gives the options that score it."""
    monkeypatch.chdir(tmp_path)
    rows = scene_rows()
    images = [painted(rows[rows[:, 0] == n, 2:6], SIZE, ground()) for n in range(1, 21)]
    Image.fromarray(images[0]).save("start.png")

    def run(change, start_frame="start.png", more_rows=()):
        write_movie(tmp_path / "clip.mp4", [*map(change.of_image, images)])
        np.savetxt("tracks.txt", [*change.of_rows(rows), *more_rows], "%g", ",")
        row = {"path": "clip.mp4", "start_frame": start_frame}
        row["homography"] = [[0.03, 0, 0], [0, 0.04, 0], [0, 0, 1]]
        (tmp_path / "clips.jsonl").write_text(json.dumps(row))
        return {"manifest": "clips.jsonl", "tracks": "tracks.txt"}

    return run


@pytest.fixture(scope="module")
def pets(data):
    video = Video(data / "pets/video.mp4", fps=None, rate=100).at(np.r_[1:11, 100])
    return [frame.image for frame in video]


@pytest.mark.parametrize(
    "change",
    [
        Change((150, 40, 700, 420), (500, 500)),
        Change((0, 0, 768, 576), (400, 520), (30, 0, 170, 40)),
        Change((90, 100, 600, 576), (640, 480), (0, 80, 60, 0)),
    ],
)
def test_a_redrawn_off_centre_crop_is_registered(pets, change):
    copy = redrawn(change.of_image(pets[0]), np.random.default_rng(0))
    match = register(pets[0], copy)
    corners = np.reshape(change.picture, (2, 2)) * match.transform[0] + match.transform[1]
    assert corners.ravel() == pytest.approx(change.crop, abs=0.5)
    assert match.picture == pytest.approx(change.picture, abs=2) and match.changed < 0.005
    assert np.array_equal(register(pets[0], copy).transform, match.transform)


def test_pets_keeps_its_velocity(data, pets, tmp_path):
    rows = np.loadtxt(data / "pets/gt.txt", delimiter=",")
    rows = rows[rows[:, 0] <= 10]
    Image.fromarray(pets[0]).save(tmp_path / "start.png")
    (tmp_path / "tracks").mkdir()
    lines = ["path,start_frame"]
    for name, change in {"real": UNCHANGED, **CHANGES, "unregistered": CHANGES["cropped"]}.items():
        first = redrawn(change.of_image(pets[0]), np.random.default_rng(0))
        (tmp_path / name).mkdir()
        for frame in range(1, 11):
            Image.fromarray(first).save(tmp_path / name / f"{frame}.bmp")
        np.savetxt(tmp_path / f"tracks/{name}.txt", change.of_rows(rows), "%g", ",")
        lines.append(f"{name},{'start.png' * (name in CHANGES)}")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    options = {"fps": 7, "homography": data / "pets/H.txt", "tracks": tmp_path / "tracks"}
    clips = score(tmp_path / "clips.csv", **options).clips
    real, *changed, unregistered = (clip.metrics["velocity"] for clip in clips)
    assert changed == pytest.approx([real] * 4, rel=0.005)
    assert unregistered != pytest.approx(real, rel=0.03)
    warned = [[warning.code for warning in clip.warnings] for clip in clips[1:5]]
    assert warned == [[], [], ["start_frame_cropped"], []]


def test_a_later_frame_of_the_same_view_counts_as_changed(pets):
    assert register(pets[0], pets[-1]).changed > 0.01


def test_padding_is_outside_the_image(write_clip):
    [real] = score(**write_clip(Change((0, 0, *SIZE), SIZE))).clips
    assert real.geometry["registration"]["scale"] == [1, 1]
    assert real.metrics["disappearance"] == 25 and real.geometry["rows_left_out"]["feet_hidden"]
    on_the_bar = [(frame, 9, 20, 50 + frame, 20, 40, 1) for frame in range(1, 21)]
    [padded] = score(**write_clip(PADDED, more_rows=on_the_bar)).clips
    assert padded.geometry["registration"]["picture"] == PADDED.picture
    for name, value in real.metrics.items():
        assert padded.metrics[name] == (value and pytest.approx(value, rel=0.005, abs=0.002)), name
    assert padded.geometry["rows_left_out"] == real.geometry["rows_left_out"]
    for event, true in zip(padded.events, real.events, strict=True):
        assert event["cause"] == true["cause"]
        assert event["x"] == pytest.approx(80 + 0.75 * true["x"], abs=0.1)
    assert score(**write_clip(PADDED, None)).summary["disappearance"] == 75


@pytest.mark.parametrize(
    ("image", "status", "code"),
    [
        (ground(1), "unmeasurable", "not_start_frame"),
        (ground()[:, ::-1], "unmeasurable", "not_start_frame"),
        (0 * ground(), "unmeasurable", "not_start_frame"),
        (ground()[:1, :1], "unmeasurable", "not_start_frame"),
        (b"no image", "failed", "bad_start_frame"),
        (None, "failed", "bad_start_frame"),
    ],
)
def test_another_image_gives_no_metres(write_clip, tmp_path, image, status, code):
    if isinstance(image, bytes):
        (tmp_path / "other.png").write_bytes(image)
    elif image is not None:
        Image.fromarray(image).save("other.png")
    [clip] = score(**write_clip(PADDED, "other.png")).clips
    assert (clip.status, clip.reason_code, clip.metrics["velocity"]) == (status, code, None)
    assert "start frame" in clip.reason


def test_boxes_alone_cannot_be_registered(write_clip, tmp_path):
    write_clip(PADDED)
    (tmp_path / "boxes.csv").write_text("path,start_frame\ntracks.txt,start.png\n")
    assert score("boxes.csv", fps=10, size=(420, 240)).clips[0].reason_code == "missing_video"


def test_a_changed_start_frame_repeats_only_the_geometry(write_clip, tmp_path, planted):
    options = {"manifest": write_clip(PADDED)["manifest"], "out": "run", "workers": 0}
    start = (tmp_path / "start.png").rename(tmp_path / "kept.png")
    assert score(**options).clips[0].reason_code == "bad_start_frame"
    assert planted.work()[0] == 0

    (tmp_path / "start.png").write_bytes(start.read_bytes())
    first = score(**options).to_dict()["clips"]
    assert first[0]["status"] == "ok" and planted.work()[:2] == (1, 1)
    Image.fromarray(ground(1)).save("start.png")
    assert score(**options).clips[0].reason_code == "not_start_frame"
    (tmp_path / "start.png").unlink()
    assert score(**options).clips[0].reason_code == "bad_start_frame"
    start.rename("start.png")
    assert score(**options).to_dict()["clips"] == first
    unrelated = Settings(metrics={"fastest_walk": 9})
    assert score(**options, settings=unrelated).to_dict()["clips"] == first
    assert planted.work()[0] == 0
