"""Keyframes, optical flow, votes and the confirmation of events, around the stand-in network."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scenes import Pavement, RedBlobs, blob_detector, stroll, write_movie

from pedra_fast import Detections, Settings, Tracks, score
from pedra_fast.data import RowFlag
from pedra_fast.io.options import ReadOptions
from pedra_fast.io.video.tensors import TensorClip
from pedra_fast.models.detectors.detector import Boxes, Detector
from pedra_fast.pipeline import Progress
from pedra_fast.pipeline.clip import ClipSpec
from pedra_fast.pipeline.config import ScoreConfig
from pedra_fast.pipeline.context import ClipContext
from pedra_fast.pipeline.detect import KEPT_BYTES, detect
from pedra_fast.pipeline.models import Models
from pedra_fast.pipeline.track import track
from pedra_fast.tracking import Cues
from pedra_fast.tracking.classes import flag_riders
from pedra_fast.tracking.occlusion import complete_amodal_boxes

pytestmark = pytest.mark.usefixtures("blobs_for_people")
DETECTOR = {"short_side": 240, "max_tiles": 1}
HOMOGRAPHY = np.diag([0.02, 0.02, 1])
BYSTANDER = stroll((200, 20), (-1, 0))


def tracked(images, fps=10, **sections):
    """The detections and the tracks."""
    settings = Settings(**{"detector": DETECTOR} | sections)
    models = Models(ScoreConfig.of(ReadOptions(), settings=settings), Progress())
    clip = ClipSpec.of(TensorClip(np.stack(images).transpose(0, 3, 1, 2), fps, (0, 1)))
    detections, context = detect(clip, models)
    return detections, track(detections, context, settings)


def keyframes(detections):
    return np.unique(detections.frame[detections.flags & RowFlag.PROPAGATED == 0]).tolist()


def lowest(tracks):
    """The rows of the track that is furthest down the image."""
    return tracks._where(tracks.id == tracks.id[tracks.box[:, 1].argmax()])


def test_flow_gives_observed_rows_between_keyframes():
    path = stroll((30, 120), (3.5, 0.5))
    detections, tracks = tracked(Pavement().film(path))
    assert keyframes(detections) == [*range(1, 40, 4), 40]
    assert len(tracks) == 40 and not (tracks.flags & RowFlag.FILLED).any()
    assert_allclose(tracks.box[:, :2], path, atol=1.5)


def test_an_interval_of_zero_detects_every_frame():
    images = Pavement().film(stroll((30, 120), frames=9))
    detections, _ = tracked(images, detector=DETECTOR | {"keyframe_interval": 0})
    assert keyframes(detections) == [*range(1, 10)]


def test_a_jerk_between_keyframes_is_not_smoothed_away():
    path = stroll((30, 120), (2, 0))
    path[14, 0] += 7
    _, tracks = tracked(Pavement().film(BYSTANDER, path))
    assert_allclose(lowest(tracks).box[:, 0], path[:, 0], atol=1.5)


@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize("last", [17, 18, 19, 20])
def test_flow_does_not_hold_on_where_someone_has_vanished(step, last):
    path = stroll((100, 120), (step, 0), absent=slice(last, None))
    _, tracks = tracked(Pavement().film(BYSTANDER, path))
    assert last - 1 <= lowest(tracks).frame.max() <= last


def test_someone_who_fades_ends_before_the_background_is_back():
    pavement = Pavement()
    images = pavement.film(BYSTANDER, stroll((100, 120), (0, 0)))
    for image, share in zip(images, np.clip((np.arange(40) - 15) / 10, 0, 1), strict=True):
        image[110:] = (1 - share) * image[110:] + share * pavement.background[110:]
    assert 15 <= lowest(tracked(images)[1]).frame.max() <= 24


def test_a_blink_between_keyframes_shows_as_a_filled_row():
    _, tracks = tracked(Pavement().film(BYSTANDER, stroll((30, 120), absent=slice(14, 15))))
    person = lowest(tracks)
    assert len(person) == 40 and person.frame[person.flags & RowFlag.FILLED > 0].tolist() == [15]


def test_a_cut_gets_a_keyframe_and_ends_the_tracks():
    first, second = (
        Pavement(seed).film(stroll((30 + 99 * seed, 120), frames=18)) for seed in (0, 1)
    )
    for image in second:
        image[:100] //= 4
    detections, tracks = tracked(first + second)
    assert 19 in keyframes(detections)
    assert np.diff(tracks.offsets).tolist() == [18, 18]


def test_people_are_followed_at_two_frames_a_second():
    paths = stroll((10, 150), (28, 0), frames=10), stroll((280, 30), (-28, 0), frames=10)
    _, tracks = tracked(Pavement().film(*paths), fps=2)
    assert np.diff(tracks.offsets).tolist() == [10, 10]


def voted(*tracklets, step=3):
    """Each is a box, its score at keyframes, and its frames. Gives the tracks' first boxes."""
    rows = [
        (frame, number, score, box[0] + step * frame, *box[1:])
        for frame in range(41)
        for number, (box, score, frames) in enumerate(tracklets)
        if frame in frames
    ]
    frame, number, score, *box = np.transpose(rows)
    flags = (frame % 4 > 0) * RowFlag.PROPAGATED
    columns = {"frame": frame, "box": np.transpose(box), "score": score, "flags": flags}
    detections = Detections(**columns, fps=10, size=(640, 480))
    tracks = track(detections, ClipContext(cues=Cues(tracklets=number.astype(int))), Settings())
    return tracks.box[tracks.offsets[:-1]].tolist()


PERSON, OTHER, ALWAYS = [100, 100, 64, 160], [400, 100, 64, 160], range(41)


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        ((OTHER, 0.95, ALWAYS), True),
        ((OTHER, 0.95, range(8, 13)), False),
        ((OTHER, 0.998, range(7, 10)), False),
        ((OTHER, 0.6, ALWAYS), False),
        (([105, 110, 50, 70], 0.99, ALWAYS), False),
        (([108, 104, 60, 160], 0.99, ALWAYS), False),
    ],
    ids=["weak but often", "weak and brief", "seen once", "clutter", "a torso", "a double"],
)
def test_keyframes_vote(other, is_kept):
    assert voted((PERSON, 0.998, ALWAYS), other) == [PERSON, OTHER][: 1 + is_kept]


def test_a_figure_that_never_moves_needs_stronger_votes():
    assert voted((PERSON, 0.998, ALWAYS), (OTHER, 0.95, ALWAYS), step=0) == [PERSON]


def test_a_brief_track_at_the_start_of_a_shot_needs_fewer_votes():
    assert voted((PERSON, 0.998, ALWAYS), (OTHER, 0.99, range(3))) == [PERSON, OTHER]


def test_votes_follow_a_detector_whose_scores_are_low():
    assert voted((PERSON, 0.8, ALWAYS), (OTHER, 0.45, ALWAYS)) == [PERSON, OTHER]


def test_a_rider_is_flagged_and_someone_beside_or_before_a_bicycle_is_not():
    people = [[100, 100, 50, 130], [300, 100, 50, 160], [500, 110, 50, 170]]
    bicycles = [[70, 165, 110, 90], [330, 170, 110, 90], [470, 165, 110, 90]]
    found = Boxes(np.array(people + bicycles, float), np.full(6, 0.9), np.repeat([0, 1], 3))
    kept, flags = flag_riders(found, ("person", "bicycle"), 1)
    assert kept.box.tolist() == people and flags.tolist() == [RowFlag.RIDING, 0, 0]


def test_legs_behind_someone_are_put_back_and_a_child_in_the_open_stays_short():
    feet = np.linspace(200, 460, 10)
    heights = 60 + 0.2 * feet
    box = np.column_stack(
        [np.arange(10) * 3 % 10 * 60 + 20, feet - heights, 0.4 * heights, heights]
    )
    behind = np.array([box[5, 0], box[5, 1] - 70, 44, 111])
    box = np.r_[box, [behind * (1, 1, 1, 0.6), [600, 380, 30, 75]]]
    tracks = Tracks(frame=np.ones(12), id=np.arange(12), box=box, fps=10, size=(640, 480))
    completed = complete_amodal_boxes(tracks).box
    assert completed[10, 3] == pytest.approx(111, rel=0.05)
    assert_allclose(np.delete(completed, 10, 0), np.delete(box, 10, 0), atol=0.01)


class Shortsighted(RedBlobs):
    """Sees nobody in the lower right of a whole frame."""

    def run(self, inputs):
        answer = super().run(inputs)
        if inputs["images"].shape[1:3] == (240, 320):
            answer["scores"][(answer["boxes"][..., :2] > 0.45).all(axis=2)] = 0
        return answer


@pytest.fixture
def network(monkeypatch):
    runtime = Shortsighted()

    def load(settings, *_):
        detector = blob_detector(settings)
        detector.batcher.runtime = runtime
        return detector

    monkeypatch.setattr(Detector, "load", load)
    return runtime


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["end", "start"])
@pytest.mark.parametrize("kept_bytes", [KEPT_BYTES, 0])
def test_a_track_goes_on_if_the_person_is_still_there(network, order, kept_bytes, monkeypatch):
    monkeypatch.setattr("pedra_fast.pipeline.detect.KEPT_BYTES", kept_bytes)
    path = stroll((80, 130), (3, 0))[order]
    images = Pavement().film(BYSTANDER, path)
    assert len(lowest(tracked(images, tracker={"confirm_events": False})[1])) < 22
    person = lowest(tracked(images)[1])
    assert len(person) >= 37
    assert_allclose(person.box[:, :2], path[person.frame - 1], atol=3)


def test_a_real_disappearance_survives_its_confirmation(tmp_path):
    images = Pavement().film(BYSTANDER, stroll((80, 130), absent=slice(20, None)))
    options = {"homography": HOMOGRAPHY, "settings": Settings(detector=DETECTOR)}
    [clip] = score(write_movie(tmp_path / "a.mp4", images), **options).clips
    [event] = [event for event in clip.events if event["counted"]]
    assert (event["kind"], event["cause"]) == ("end", "vanished")
    assert event["time"] == pytest.approx(1.9, abs=0.11)


def test_a_run_stores_its_closeups_and_searches_only_for_new_events(planted, network, tmp_path):
    paths = (
        stroll((80, 130), absent=slice(20, None)),
        stroll((10, 40), (0, 0), absent=slice(20, None)),
    )
    video, run = (
        write_movie(tmp_path / "a.mp4", Pavement().film(BYSTANDER, *paths)),
        tmp_path / "run",
    )

    def images_seen(**sections):
        network.batches.clear()
        options = {"homography": HOMOGRAPHY, "settings": Settings(detector=DETECTOR, **sections)}
        stored, seen = score(video, out=run, workers=0, **options), sum(network.batches)
        assert stored.to_dict() == score(video, **options).to_dict()
        return seen

    def closeups():
        return len(pd.read_parquet(run / "closeups").drop_duplicates(["frame", "window_left"]))

    assert images_seen() > (before := closeups()) > 0
    assert images_seen(tracker={"link_gate": 3.9}) == 0
    assert images_seen(metrics={"central_share": 1.0}) == closeups() - before > 0
    assert images_seen(metrics={"central_share": 0.99}) == images_seen() == 0


def test_saved_tracks_score_as_their_video_does(network, pedra, tmp_path):
    video = write_movie(tmp_path / "a.mp4", Pavement().film(BYSTANDER, stroll((80, 130))))
    (settings := tmp_path / "s.toml").write_text("[detector]\nshort_side = 240\nmax_tiles = 1\n")
    expected = score(video, homography=HOMOGRAPHY, settings=settings).summary
    assert expected["disappearance"] == 0
    for classes in ([], ["--classes", "person,cone"]):
        out = tmp_path / "a.txt"
        assert pedra("track", video, "--out", out, "--settings", settings, *classes)[0] == 0
        # The stand-in's scores are all equal, which a file takes for none.
        assert score(out, homography=HOMOGRAPHY).summary == expected | {"mot_confidence": None}
