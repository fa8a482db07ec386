import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import View, crowd, subset
from scipy.optimize import linear_sum_assignment

from pedra_fast import Detections, Frames, InputError, Settings
from pedra_fast.tracking import track
from pedra_fast.tracking.native import best_matching, suppress_duplicates

SETTINGS = Settings().tracker


def detections(boxes, fps=10, score=0.9, count=50, **columns):
    frames = Frames(number=range(1, count + 1), time=np.arange(count) / fps)
    scores = score + np.zeros(len(boxes["frame"]))
    return Detections(
        frame=boxes["frame"], box=boxes["box"], score=scores, frames=frames, **columns
    )


def walkers(*paths):
    """Boxes in 50 frames, from (first x, pixels a frame, y)."""
    step = np.arange(50)
    box = [np.c_[x + speed * step, np.tile([y, 30, 80], (50, 1))] for x, speed, y in paths]
    ids = np.repeat(range(len(paths)), 50)
    return {"frame": np.tile(step + 1, len(paths)), "id": ids, "box": np.concatenate(box)}


def people_of_tracks(tracks, truth):
    """For each track, the set of true people whose boxes it holds."""
    owner = {(f, *box): id for f, id, box in zip(*truth.values(), strict=True)}
    found = np.array([owner[f, *box] for f, box in zip(tracks.frame, tracks.box, strict=True)])
    return sorted(sorted(set(part.tolist())) for part in np.split(found, tracks.offsets[1:-1]))


@given(st.integers(0, 9999), st.integers(1, 25), st.sampled_from([0.1, 0.5, 1]), st.booleans())
def test_matching_is_optimal(seed, nodes, density, ties):
    rng = np.random.default_rng(seed)
    gain = rng.normal(1, 2, (nodes, nodes)) * (rng.random((nodes, nodes)) < density)
    gain = gain.round() if ties else gain
    left, right = np.nonzero(gain)
    partner = best_matching(left, right.copy(), gain[left, right], nodes)
    paired = np.flatnonzero(partner >= 0)
    assert len(set(partner[paired])) == len(paired)
    best = gain.clip(0)[linear_sum_assignment(gain.clip(0), maximize=True)].sum()
    assert gain[paired, partner[paired]].sum() == pytest.approx(best)


def test_duplicates_go_but_neighbours_and_other_classes_stay():
    box = [
        [100, 100, 40, 100],
        [102, 101, 40, 100],  # the same, with a better score
        [104, 102, 30, 60],  # its upper body
        [125, 100, 40, 100],  # a neighbour
        [110, 110, 12, 30],  # someone far behind
        [100, 100, 40, 100],  # a bicycle
    ]
    rows = detections(
        {"frame": [1] * 6, "box": box},
        score=np.array([0.8, 0.9, 0.7, 0.6, 0.6, 0.6]),
        label=[0, 0, 0, 0, 0, 1],
        classes=["person", "bicycle"],
    )
    assert suppress_duplicates(rows, SETTINGS).box.tolist() == [box[1], *box[3:]]


@pytest.mark.parametrize("fps", [4, 10, 30])
def test_a_noisy_crowd_keeps_its_identities_at_any_rate(fps):
    rng = np.random.default_rng(1)
    truth = View().boxes(crowd(2, people=8, frames=5 * fps, fps=fps, side=14))
    truth["box"] += rng.normal(0, 1, truth["box"].shape)
    truth = subset(truth, rng.random(40 * fps) > 0.1)
    tracks = track(detections(truth, fps, count=5 * fps), SETTINGS)
    assert people_of_tracks(tracks, truth) == [[id] for id in range(1, 9)]


def test_two_who_cross_do_not_swap():
    truth = walkers((0, 6, 100), (300, -6, 104))
    assert people_of_tracks(track(detections(truth), SETTINGS), truth) == [[0], [1]]


def test_linking_bridges_an_occlusion_and_can_be_replaced():
    truth = walkers((0, 6, 100), (900, -5, 100))
    truth = subset(truth, (truth["frame"] < 18) | (truth["frame"] > 32))
    assert people_of_tracks(track(detections(truth), SETTINGS), truth) == [[0], [1]]
    unlinked = track(
        detections(truth), SETTINGS, lambda parts, _: np.full(len(parts.offsets) - 1, -1)
    )
    assert people_of_tracks(unlinked, truth) == [[0], [0], [1], [1]]


def test_someone_who_vanishes_is_not_linked_to_a_stranger():
    truth = walkers((0, 6, 100), (0, 6, 300))
    truth = subset(truth, (truth["frame"] < 20) == (truth["id"] == 0))
    assert people_of_tracks(track(detections(truth), SETTINGS), truth) == [[0], [1]]


def test_unsure_boxes_continue_a_track_but_start_none():
    truth = walkers((0, 6, 100), (500, 0, 300))
    score = np.where((truth["id"] == 0) & (truth["frame"] % 10 < 6), 0.99, 0.6)
    tracks = track(detections(truth, score=score), SETTINGS)
    assert people_of_tracks(tracks, truth) == [[0]] and len(tracks) == 50


def test_no_detections_give_no_tracks():
    tracks = track(detections({"frame": [], "box": []}), SETTINGS)
    assert (len(tracks), len(tracks.frames)) == (0, 50)


def test_too_many_boxes_in_a_frame_are_refused():
    rows = detections({"frame": [1] * 10_001, "box": np.ones((10_001, 4))})
    with pytest.raises(InputError, match="at most 10000 boxes"):
        track(rows, SETTINGS)


@given(st.integers(0, 999), st.sampled_from([1e-9, 1e-3, 1, 1e6]), st.sampled_from([1e-3, 10, 1e5]))
def test_random_boxes_give_sound_tracks(seed, scale, fps):
    rng = np.random.default_rng(seed)
    boxes = {"frame": rng.integers(1, 51, 600), "box": scale * rng.integers(1, 9, (600, 4))}
    tracks = track(detections(boxes, fps, rng.random(600)), SETTINGS)
    given_rows = {(f, *box) for f, box in zip(*boxes.values(), strict=True)}
    rows = [(f, *box) for f, box in zip(tracks.frame, tracks.box, strict=True)]
    assert set(rows) <= given_rows and len(set(rows)) == len(rows)
