import av
import numpy as np
import pytest
from scenes import painted, walkers, write_mot, write_movie

from pedra_fast import score
from pedra_fast.io.options import ReadOptions
from pedra_fast.pipeline import Progress, project
from pedra_fast.pipeline.config import ScoreConfig
from pedra_fast.report.overlay.inspection import inspect_video


@pytest.fixture
def video(tmp_path):
    """The upper walker vanishes after 1.1 s."""
    images = walkers() + [painted([[186 + 3 * i, 130, 30, 80]], (320, 240)) for i in range(12)]
    (tmp_path / "H.txt").write_text("0.02 0 0\n0 0.02 0\n0 0 1\n")
    return write_movie(tmp_path / "walk.mp4", images)


def frames_of(path):
    with av.open(path) as container:
        return [(f.time, f.to_ndarray(format="rgb24").astype(int)) for f in container.decode()]


def test_it_draws_tracks_events_and_the_ground(pedra, video, blobs_for_people):
    out, options = video.with_name("out.mp4"), ["--homography", video.with_name("H.txt")]
    assert pedra("overlay", video, "--out", out, *options)[:2] == (
        0,
        f"{out}: 2 tracks in 24 frames\n",
    )
    times, images = zip(*frames_of(out), strict=True)
    assert times == pytest.approx(np.arange(24) / 10) and images[0].shape == (540, 720 + 540, 3)
    assert images[5][150, 75:83, 1].max() > 120  # the box's left side, on a black ground
    mark = np.s_[240:255, 145:160, 0]  # where the foot was last
    assert images[15][mark].max() > 150 > images[23][mark].max()
    assert (np.ptp(images[5][:, 720:], axis=2) > 60).sum() > 50

    assert pedra("track", video, "--out", video.with_suffix(".txt"))[0] == 0
    saved = video.with_name("saved.mp4")
    assert (
        pedra("overlay", video, "--tracks", video.with_suffix(".txt"), "--out", saved, *options)[0]
        == 0
    )
    assert np.array_equal(frames_of(saved)[15][1], images[15])


@pytest.mark.parametrize("saved", [False, True])
def test_the_videos_cues_reach_the_geometry(pedra, video, blobs_for_people, monkeypatch, saved):
    tracks, place, scenes = video.with_suffix(".txt"), project.project_with_homography, []
    assert not saved or pedra("track", video, "--out", tracks)[0] == 0

    def recording(tracks, camera, settings, scene):
        scenes.append(scene)
        return place(tracks, camera, settings, scene)

    monkeypatch.setattr(project, "project_with_homography", recording)
    options = {"homography": video.with_name("H.txt"), "tracks": tracks if saved else None}
    seen = inspect_video(
        video, video.with_name("o.mp4"), ScoreConfig.of(ReadOptions(), **options), Progress()
    )
    assert len(scenes) == 1 and scenes[0] is not None
    assert seen.geometry["method"] == "homography" and seen.camera.homography[0, 0, 0] == 0.02


def test_tracks_of_another_video_are_refused(pedra, video, blobs_for_people):
    small = write_movie(video.with_name("small.mp4"), [painted([], (64, 48))] * 24)
    tracks = video.with_suffix(".txt")
    pedra("track", video, "--out", tracks)
    for _ in range(2):
        err = pedra("overlay", small, "--tracks", tracks, "--out", video.with_name("o.mp4"))[2]
        assert "is not of a 64x48 video" in err
        video.with_suffix(".txt.frames.json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("count", "frames", "warning", "boxed"),
    [
        (18, range(1, 40), "but the video has 18", [1] * 6),
        (18, range(30, 60), "but the video has 18", [0] * 6),
        (9, range(1, 10), "has only 3 frames", [1] * 3),
        (1, range(1, 10), "has only one frame", [1]),
        (18, range(3, 19, 3), "has only 0% of the frames", [1] * 6),
        (18, range(7), "has a frame 0", [1, 1, 0, 0, 0, 0]),
    ],
)
def test_tracks_that_do_not_quite_fit_are_drawn(pedra, tmp_path, count, frames, warning, boxed):
    video = write_movie(tmp_path / "a.mp4", [painted([], (64, 48))] * count, fps=30)
    frame = np.array(frames)
    rows = {"frame": frame, "id": 0 * frame + 1, "box": np.tile([20, 10, 10, 30], (len(frame), 1))}
    options = "--tracks", write_mot(tmp_path / "a.txt", rows), "--out", tmp_path / "b.mp4"
    status, _, err = pedra("overlay", video, *options)
    assert status == 0 and warning in err
    left_sides = [image[300, 220:230].max() for _, image in frames_of(tmp_path / "b.mp4")]
    assert [side > 120 for side in left_sides] == boxed


def test_a_clip_without_people_is_still_drawn(pedra, tmp_path, blobs_for_people):
    video = write_movie(tmp_path / "a.mp4", [painted([], (64, 48))] * 10)
    status, _, err = pedra("overlay", video, "--out", tmp_path / "b.mp4")
    assert (status, len(frames_of(tmp_path / "b.mp4"))) == (0, 10) and "nobody is tracked" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("walk.mp4 --out walk.mp4", "is the input"),
        ("walk.mp4 --out a.gif", "must end in .mp4"),
        ("walk.mp4 --out no/a.mp4", "a folder that exists"),
        ("H.txt --out a.mp4", "is no video"),
        ("walk.mp4 --out a.mp4 --tracks missing.txt", "missing.txt: cannot be read"),
        ("walk.mp4 --out a.mp4 --tracks H.txt", "H.txt: "),
    ],
)
def test_a_wrong_call_gets_one_line_and_writes_nothing(
    pedra, video, monkeypatch, arguments, message
):
    monkeypatch.chdir(video.parent)
    before = {path: path.read_bytes() for path in video.parent.iterdir()}
    status, _, err = pedra("overlay", *arguments.split())
    assert status and err.count("\n") == 1 and message in err
    assert {path: path.read_bytes() for path in video.parent.iterdir()} == before


def test_filled_rows_and_classes_survive_the_file(tmp_path):
    from pedra_fast import Tracks
    from pedra_fast.io.tables.formats import read_rows
    from pedra_fast.io.tables.mot import write_mot

    columns = {
        "flags": [0, 2, 3, 0, 0],
        "score": [0.9, np.nan, np.nan, 0.8, 0.7],
        "id": [1, 1, 1, 2, 2],
    }
    clip = {"frame": [1, 2, 3, 1, 3], "box": np.full((5, 4), 50), "fps": 1, "size": (320, 240)}
    write_mot(
        tmp_path / "t.txt",
        Tracks(**columns, **clip, label=[1, 1, 1, 0, 0], classes=["car", "person"]),
    )
    tracks, notices = read_rows(tmp_path / "t.txt", ReadOptions())
    np.testing.assert_equal({name: getattr(tracks, name) for name in columns}, columns)
    assert [tracks.classes[label] for label in tracks.label[2:4]] == [
        "person",
        "car",
    ] and not notices
    assert (
        score(tmp_path / "t.txt", homography=np.eye(3) * [0.02, 0.02, 1]).summary["population"] == 1
    )


def test_a_run_is_drawn_as_its_video_is_and_with_no_network(pedra, video, planted, monkeypatch):
    run, options = video.with_name("run"), ["--homography", video.with_name("H.txt"), "--fps", 8]
    direct, stored = video.with_name("direct.mp4"), video.with_name("stored.mp4")
    assert pedra("overlay", video, "--out", direct, *options)[0] == 0
    assert pedra("score", video, "--out", run, "--workers", 0, *options)[0] == 0
    planted.take("loaded"), planted.work()
    assert pedra("overlay", run, "--out", stored)[:2] == (0, f"{stored}: 2 tracks in 24 frames\n")
    assert not planted.take("loaded") and planted.work() == (0, 0, 0, 0)
    assert stored.read_bytes() == direct.read_bytes()


def test_a_run_that_cannot_be_drawn_gets_one_line(pedra, video, planted):
    run, out, table = (video.with_name(name) for name in ("run", "out.mp4", "walk.csv"))
    table.write_text("frame,id,x,y\n1,1,0,0\n2,1,1,0\n3,1,2,0\n")
    assert pedra("score", video, table, "--fps", 1, "--out", run, "--workers", 0)[0] == 0

    def refusal(*arguments):
        status, _, error = pedra("overlay", *arguments, "--out", out)
        assert status == 2 and error.count("\n") == 1 and not out.exists()
        return error

    assert "holds 2 clips; name one, as in --clip walk.mp4" in refusal(run)
    assert "holds no clip other.mp4" in refusal(run, "--clip", "other.mp4")
    assert "is no video" in refusal(run, "--clip", "walk.csv")
    assert "leave out --fov" in refusal(run, "--clip", "walk.mp4", "--fov", 50)
    assert "is no run folder" in refusal(video, "--clip", "walk.mp4")
    write_movie(video, walkers())
    assert "has changed since it was scored" in refusal(run, "--clip", "walk.mp4")
    video.unlink()
    assert "no longer where it was" in refusal(run, "--clip", "walk.mp4")
