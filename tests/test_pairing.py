"""`--tracks`: videos whose boxes come from another tool."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import painted, subset, write_mot, write_movie

from pedra_fast import InputError, UsageError, score
from pedra_fast.io.pairing import pair_by_name
from pedra_fast.io.tables.timing import processed_frames
from pedra_fast.io.video import frames_at_rate
from pedra_fast.models.detectors.detector import Detector

GROUND = np.diag([0.02, 0.02, 1])


def walk(step=2):
    """At 20 frames a second, this is 0.4 m/s for each pixel of `step`."""
    frame = np.arange(1, 31)
    box = np.array([10, 20, 16, 50]) + np.outer(frame, (step, 0, 0, 0))
    return {"frame": frame, "id": 0 * frame + 7, "box": box}


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda *_: pytest.fail("the detector was loaded"))
    (tmp_path / "clips").mkdir()
    return write_movie(tmp_path / "clips/Walk.mp4", [painted([], (160, 96))] * 30, fps=20)


def clip_of(video, rows, ids=None, **options):
    tracks = write_mot(video.parent.parent / "any.txt", rows, ids=ids)
    return score(video, tracks=tracks, homography=GROUND, **options).clips[0]


@pytest.mark.parametrize(
    ("clips", "files", "expected"),
    [
        ("a/Walk.mp4", "walk.TXT walk2.txt", "walk.TXT"),
        ("a/walk.mp4 b/walk.mp4", "a/walk.txt b/walk.txt walk.txt", "a/walk.txt b/walk.txt"),
        ("a/walk.mp4 b/walk.mp4", "a/walk.txt", "a/walk.txt no_pair"),
        ("a/walk.mp4 b/walk.mp4", "walk.txt", "ambiguous_pair ambiguous_pair"),
        ("walk.mp4 walk.gif", "walk.txt walk.gif.txt", "walk.txt walk.gif.txt"),
        ("walk.mp4 Walk.mp4", "Walk.txt walk.txt", "walk.txt Walk.txt"),
        ("walk.mp4 Walk.mp4", "walk.txt", "walk.txt no_pair"),
        ("walk.mp4", "walk.txt walk.csv", "ambiguous_pair"),
        ("cfg7.5.mp4 cfg7.mp4", "cfg7.txt cfg7.5.txt", "cfg7.5.txt cfg7.txt"),
        ("caf\u00e9.mp4", "cafe\u0301.txt", "cafe\u0301.txt"),
        ("a.mp4 b.mp4", "a/results.txt b/det/det.txt", "a/results.txt b/det/det.txt"),
        ("a/img1 b/img1", "a.txt b/gt/gt.txt b/det/det.txt", "a.txt ambiguous_pair"),
    ],
)
def test_which_file_fits(tmp_path, clips, files, expected):
    for folder in ("a/img1", "b/img1"):
        (tmp_path / folder).mkdir(parents=True)
    clips, files = [tmp_path / c for c in clips.split()], [Path("t", f) for f in files.split()]
    pairing, paired = pair_by_name(clips, Path("t"), files, "--tracks", ".txt"), []
    for clip in clips:
        try:
            paired.append(pairing.file_of(clip).relative_to("t").as_posix())
        except InputError as error:
            paired.append(error.code)
    assert paired == expected.split()


def test_a_folder_of_videos_beside_their_tracks(video):
    folder = video.parent
    for name in ("run.mp4", "alone.mp4"):
        shutil.copy(video, folder / name)
    write_mot(folder / "walk.txt", walk(2))
    write_mot(folder / "run.csv", walk(4), ids=-1)
    (folder / "run.txt").write_text("A prompt about someone who runs.\n")
    alone, run, slow = score(folder, tracks=folder, homography=GROUND).clips
    assert [slow.metrics["velocity"], run.metrics["velocity"]] == pytest.approx([0.8, 1.6], 0.01)
    assert (slow.id, slow.runtime, slow.metrics["population"]) == ("Walk.mp4", None, 1)
    assert alone.reason_code == "no_pair" and f"add {folder / 'alone.txt'}" in alone.reason
    with pytest.raises(UsageError, match="one file for 3 clips"):
        score(folder, tracks=folder / "walk.txt")
    with pytest.raises(UsageError, match="needs the videos"):
        score(folder / "walk.txt", tracks=folder)


def test_only_the_analysed_frames_count_and_empty_ones_do(video):
    rows = walk()
    rows["box"][1::2, 1] += 20
    assert clip_of(video, rows).metrics["velocity"] == pytest.approx(0.8)
    assert clip_of(video, walk(), fps=10).metrics["velocity"] == pytest.approx(0.4)
    half = clip_of(video, subset(rows, rows["frame"] <= 18))
    assert half.metrics["population"] == 9 / 15 and half.metrics["disappearance"] == 100


def test_frames_that_the_tracker_skipped_are_not_empty(video):
    clip = clip_of(video, subset(walk(), np.arange(30) % 7 == 0))
    assert clip.metrics["velocity"] == pytest.approx(0.8)
    assert clip.metrics["population"] == 1
    assert "other_frames" in [warning.code for warning in clip.warnings]


def test_frames_that_the_tracker_dropped_are_empty(video):
    rows = subset(walk(), ~np.isin(np.arange(1, 31), [3, 7, 8, 9, 15, 17, 24, 27]))
    clip = clip_of(video, rows)
    assert clip.metrics["population"] == pytest.approx(9 / 15) and not clip.warnings


def test_only_periodic_gaps_count_as_skipped_frames():
    every, rng = np.arange(1, 151), np.random.default_rng(0)
    for fraction in (0.35, 0.6, 0.85):
        assert len(processed_frames(every[rng.random(150) < fraction], every[::3], 150)) == 150
    for rate in (25, 12, 7):
        sampled = every[frames_at_rate(np.arange(150) / 30, rate)]
        with_rows = sampled[(sampled < 60) | (sampled > 90)]
        processed = processed_frames(with_rows, every[::3], 150)
        assert np.isin(with_rows, processed).all() and len(processed) == pytest.approx(
            len(sampled), abs=1
        )


def test_tracks_at_another_phase_are_measured_on_the_trackers_frames(video):
    frame = np.arange(1, 31)
    clip = clip_of(video, subset(walk(), (frame % 2 == 0) & (frame > 6)))
    assert clip.metrics["velocity"] == pytest.approx(0.8)
    assert clip.metrics["population"] == 12 / 15
    assert [warning.code for warning in clip.warnings] == ["other_frames"]


def test_an_empty_file_holds_nobody(video):
    (empty := video.with_suffix(".txt")).touch()
    assert score(video, tracks=empty).clips[0].reason_code == "no_people"


def test_boxes_in_fairmots_frame(video):
    stretched = walk() | {"box": walk()["box"] * np.tile([1920 / 160, 1080 / 96], 2)}
    assert "--box-size" in clip_of(video, stretched).reason
    clip = clip_of(video, stretched, box_size=(1920, 1080), size=(5, 5))
    assert clip.metrics["velocity"] == pytest.approx(0.8)


def test_frame_numbers_must_be_the_videos(video):
    from_0 = clip_of(video, walk() | {"frame": np.arange(30)})
    assert from_0.metrics == clip_of(video, walk()).metrics
    assert "frames_from_0" in [warning.code for warning in from_0.warnings]
    late = clip_of(video, walk() | {"frame": np.arange(30) + 9})
    assert late.reason_code == "other_video" and "any.txt: has frames 9 to 38" in late.reason


def test_saved_tracks_score_as_their_video_does(pedra, tmp_path, blobs_for_people):
    images = [painted([box], (160, 96)) for box in walk()["box"]]
    video = write_movie(tmp_path / "a.mp4", images, fps=16)
    assert pedra("track", video, "--out", tmp_path / "a.txt")[0] == 0
    direct = score(video, homography=GROUND).summary | {"mot_confidence": None}
    # --box-size is for the files of other tools.
    paired = score(tmp_path, tracks=tmp_path, homography=GROUND, box_size=(1920, 1080))
    assert len(paired.clips) == 1 and paired.summary == direct and direct["velocity"] > 0.5
