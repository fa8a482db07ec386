"""The public stages give what `score` gives, and `Scores` is one type on every route."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scenes import Pavement, stroll, write_movie
from scipy import ndimage

from pedra_fast import (
    Detections,
    InputError,
    ModelError,
    Scores,
    Settings,
    Tracks,
    Trajectories,
    UnmeasurableError,
    UsageError,
    compare,
    detect,
    open_run,
    project,
    score,
    track,
)
from pedra_fast.pipeline import project as stage

pytestmark = pytest.mark.usefixtures("blobs_for_people")
SETTINGS = Settings(detector={"short_side": 240, "max_tiles": 1})
HOMOGRAPHY = np.diag([0.02, 0.02, 1])


@pytest.fixture
def video(tmp_path):
    """One of three people vanishes, and there is a cut."""
    paths = stroll((200, 20), (-1, 0)), stroll((80, 130), absent=slice(20, None)), stroll((9, 80))
    second_shot = Pavement(1).film(stroll((30, 120), frames=12))
    for image in second_shot:
        image[:100] //= 4
    return write_movie(tmp_path / "a.mp4", Pavement().film(*paths) + second_shot)


def result(scores):
    [clip] = scores.to_dict()["clips"]
    return {key: value for key, value in clip.items() if key not in ("id", "source", "reason")}


@pytest.mark.parametrize("geometry", [{"homography": HOMOGRAPHY}, {"fov": 50}])
def test_the_stages_equal_score_wherever_it_takes_over(video, geometry):
    options = {"settings": SETTINGS, **geometry}
    expected = result(score(video, **options))
    assert expected["metrics"]["disappearance"] > 0 and expected["geometry"]["cuts"] == [4]
    detections = detect(video, settings=SETTINGS)
    tracks = track(detections)
    assert (type(detections), type(tracks)) == (Detections, Tracks)
    assert result(score(detections, **options)) == result(score(tracks, **options)) == expected
    if "homography" in geometry:
        trajectories = project(tracks, **geometry)
        assert type(trajectories) is Trajectories and result(score(trajectories)) == expected
        assert np.array_equal(trajectories.xy, score(video, **options).clips[0].trajectories.xy)


def test_values_pickle_and_go_into_runs_and_to_workers(video, planted, tmp_path):
    expected = result(score(video, settings=SETTINGS, homography=HOMOGRAPHY))
    detections = pickle.loads(pickle.dumps(detect(video, settings=SETTINGS)))
    trajectories = project(track(detections), homography=HOMOGRAPHY)
    for name, value in {"first": detections, "last": trajectories}.items():
        options = {"homography": HOMOGRAPHY, "out": tmp_path / name}
        assert result(score(value, **options, workers=1 if name == "first" else None)) == expected
        planted.work()
        assert result(score(value, **options)) == expected and planted.work() == (0, 0, 0, 0)


def test_a_run_tells_a_projection_from_the_same_paths_alone(video, tmp_path):
    paths = project(track(detect(video, settings=SETTINGS)), homography=HOMOGRAPHY)
    bare = Trajectories(frame=paths.frame, id=paths.id, xy=paths.xy, frames=paths.frames)
    full, plain = (score(value, out=tmp_path / "run").summary for value in (paths, bare))
    assert full["disappearance"] > 0 and plain["disappearance"] is None
    assert full["velocity"] == plain["velocity"]


def test_boxes_from_elsewhere_go_through_the_later_stages():
    frame = np.repeat(np.arange(30), 2)
    box = np.c_[20 + 3 * frame, np.tile([20, 120], 30), np.tile([24, 64], (60, 1))]
    detections = Detections(frame=frame, box=box, score=np.full(60, 0.9), fps=10, size=(320, 240))
    staged = score(project(track(detections), homography=HOMOGRAPHY))
    assert result(staged) == result(score(detections, homography=HOMOGRAPHY))
    assert staged.summary["velocity"] == pytest.approx(0.6)


def test_a_stage_raises_what_score_gives_as_a_status(video, tmp_path):
    empty = write_movie(tmp_path / "empty.mp4", [Pavement().background] * 10)
    with pytest.raises(UnmeasurableError) as refusal:
        project(track(detect(empty)))
    assert refusal.value.code == score(empty).clips[0].reason_code == "no_people"
    detections = detect(video, settings=SETTINGS)
    with pytest.raises(InputError, match="so it is likely in another unit"):
        project(track(detections), homography=np.diag([9, 9, 1]))
    (broken := tmp_path / "broken.mp4").write_bytes(video.read_bytes()[:200])
    with pytest.raises(InputError, match=r"broken\.mp4: "):
        detect(broken)
    for function, wrong in ((detect, detections), (track, video), (project, detections)):
        with pytest.raises(UsageError, match="expected"):
            function(wrong)


def test_events_are_not_confirmed_in_another_video(video):
    detections = detect(video, settings=SETTINGS)
    write_movie(video, [Pavement().background] * 52)
    with pytest.raises(InputError, match="has changed since `detect`"):
        track(detections)


def test_a_folder_of_frames_is_checked_by_its_frames(tmp_path):
    images = Pavement().film(stroll((200, 20), (-1, 0)), stroll((80, 130), absent=slice(20, None)))
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png", compress_level=0)
    detections = detect(tmp_path, fps=10, settings=SETTINGS)
    (tmp_path / ".note").touch()
    assert len(track(detections).offsets) == 3
    Image.fromarray(images[0]).save(tmp_path / "30.png")
    with pytest.raises(InputError, match="has changed since `detect`"):
        track(detections, settings=SETTINGS._with("tracker", min_rows=4), device="cpu")


def test_results_share_one_network(video, planted):
    held = [detect(video, settings=SETTINGS) for _ in range(3)]
    held += pickle.loads(pickle.dumps(held))
    assert len({len(track(detections)) for detections in held}) == 1
    assert len(planted.take("loaded")) == 1


def test_a_run_tells_projections_with_the_same_paths_apart(video, tmp_path, monkeypatch):
    tracks, plain = track(detect(video, settings=SETTINGS)), stage.project_with_homography
    for confidence in (2.0, 9.0):

        def confident(*inputs, confidence=confidence):
            return replace(plain(*inputs), confidence=np.array([confidence]))

        monkeypatch.setattr(stage, "project_with_homography", confident)
        scores = score(project(tracks, homography=HOMOGRAPHY), out=tmp_path / "run")
        assert scores.summary["geometry_confidence"] == confidence


@pytest.mark.parametrize("route", [{}, {"workers": 1}, {"out": "run"}])
def test_every_route_gives_the_same_scores_paths_and_table(route, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for model, step in (("fast", 1.5), ("slow", 1)):
        (tmp_path / "clips" / model).mkdir(parents=True)
        rows = "".join(f"{frame},1,{frame * step},0\n" for frame in range(4))
        (tmp_path / "clips" / model / "a.csv").write_text(f"frame,id,x,y\n{rows}")
    (tmp_path / "clips/slow/b.csv").write_text("frame,id,x,y\n")
    scores = score("clips", fps=1, **route)
    assert type(scores) is Scores and scores == score("clips", fps=1)
    assert scores.clips[0].trajectories.xy[:, 0].tolist() == [0, 1.5, 3, 4.5]
    assert scores.clips[2].trajectories is None

    table = scores.to_pandas()
    assert table["id"].tolist() == ["fast/a.csv", "slow/a.csv", "slow/b.csv"]
    assert table["model"].tolist() == ["fast", "slow", "slow"]
    np.testing.assert_allclose(table["velocity"], [1.5, 1, np.nan])
    if "out" in route:
        assert open_run("run") == scores
        pd.testing.assert_frame_equal(open_run("run").to_pandas(), table)


class RedFigures:
    """A detector that workers can import."""

    def __init__(self, revision=None, shift=0):
        self.revision, self.shift, self.images = revision, shift, 0

    def __call__(self, images):
        self.images += len(images)
        masks = images[..., 0] > images[..., 2] // 2 + 128
        regions = [ndimage.find_objects(ndimage.label(mask)[0]) for mask in masks]
        boxes = [[(x.start, y.start, x.stop + self.shift, y.stop) for y, x in r] for r in regions]
        return [(xyxy, [0.9] * len(xyxy)) for xyxy in boxes]


class TestCallable:
    @pytest.fixture(autouse=True)
    def blobs_for_people(self):
        """The real loader runs here."""

    def scored(self, video, detector, **options):
        return score(video, detector=detector, settings=SETTINGS, homography=HOMOGRAPHY, **options)

    def test_every_route_gives_one_result(self, video, tmp_path):
        expected = result(self.scored(video, detector := RedFigures()))
        assert expected["metrics"]["disappearance"] > 0
        tracks = track(detect(video, detector=detector, settings=SETTINGS))
        assert result(score(project(tracks, homography=HOMOGRAPHY))) == expected
        before = detector.images
        assert result(self.scored(video, detector, workers=1)) == expected
        assert detector.images == before
        local = self.scored(video, lambda images: detector(images), workers=1, out=tmp_path / "run")
        assert result(local)["metrics"] == expected["metrics"] and detector.images > before
        assert "runs in this process" in local.notes[0]

    def test_detections_are_reused_only_under_a_declared_revision(self, video, tmp_path):
        def images(revision, shift=0):
            stored = self.scored(video, detector := RedFigures(revision, shift), out=tmp_path / "r")
            assert stored == self.scored(video, RedFigures(revision, shift))
            return detector.images

        assert images(None) > 0 and images(None, shift=6) > 0
        assert images("1") > 0 and images("1") == 0
        assert images("2", shift=6) > 0 and images(None) > 0
        with pytest.raises(UsageError, match="give it a `revision` attribute"):
            self.scored(video, RedFigures(), out=tmp_path / "r", shard="0/2")

    def test_runs_compare_unless_their_revisions_differ(self, video, tmp_path):
        revisions = {"a": None, "b": None, "c": "1", "d": "2"}
        for name, revision in revisions.items():
            self.scored(video, RedFigures(revision), out=tmp_path / name)
        assert len(compare([tmp_path / "a", tmp_path / "b"], resamples=100).models) == 2
        with pytest.raises(UsageError, match="the revision of RedFigures"):
            compare([tmp_path / "c", tmp_path / "d"])

    def test_a_run_records_the_detector_and_the_settings_of_the_stages(self, video, tmp_path):
        settings = SETTINGS._with("metrics", min_duration=2.5)

        def staged(revision):
            detections = detect(video, detector=RedFigures(revision), settings=settings)
            return project(track(detections), homography=HOMOGRAPHY)

        paths = {revision: staged(revision) for revision in "12"}
        direct = score(video, detector=RedFigures(), settings=settings, homography=HOMOGRAPHY)
        for name, value in paths.items():
            assert result(score(value, out=tmp_path / name)) == result(direct)
        record = json.loads((tmp_path / "1/run.json").read_text())
        assert record["models"] == {"RedFigures()": "RedFigures() 1"}
        assert record["settings"]["detector"]["short_side"] == 240
        with pytest.raises(UsageError, match="the revision of RedFigures"):
            compare([tmp_path / "1", tmp_path / "2"])
        with pytest.raises(UsageError, match="score them in separate calls"):
            score([*paths.values()])
        with pytest.raises(UsageError, match=r"projected with metrics\.min_duration = 2\.5"):
            score(paths["1"], settings=SETTINGS)

    def test_a_timeout_is_not_dropped(self, video):
        with pytest.raises(UsageError, match="timeout needs workers"):
            self.scored(video, lambda images: [], timeout=5)

    def test_a_missing_onnx_file_is_not_taken_for_its_namesake(self, video, tmp_path):
        self.scored(video, RedFigures("1"), out=tmp_path / "run")
        record = json.loads((path := tmp_path / "run/run.json").read_text())
        record["models"]["best.onnx"] = record["models"]["RedFigures()"]
        path.write_text(json.dumps(record))
        with pytest.raises(ModelError, match="is no readable file"):
            self.scored(video, "nowhere/best.onnx", out=tmp_path / "run")
