import copy

import numpy as np
import pytest

from pedra_fast import Camera, Detections, Frames, InputError, Tracks, Trajectories

ROWS = {"frame": [2, 1, 1], "id": [7, 9, 7], "xy": [[0, 1], [2, 3], [4, 5]], "fps": 2}
BOXES = {"frame": [3, 1], "box": [[0, 0, 5, 9], [1, 1, 4, 8]]}


def test_rows_are_sorted_copied_and_frozen():
    xy = np.array(ROWS["xy"], float)
    rows = Trajectories(**ROWS | {"xy": xy})
    xy[:] = 0
    assert rows.xy.tolist() == [[4, 5], [0, 1], [2, 3]]
    assert (rows.offsets.tolist(), rows.time.tolist()) == ([0, 2, 3], [0.5, 1, 0.5])
    assert not copy.deepcopy(rows).xy.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        rows.xy[0] = 1
    with pytest.raises(AttributeError, match="immutable"):
        rows.xy = xy


@pytest.mark.parametrize("order", ["by id", "by frame", "shuffled"])
@pytest.mark.parametrize(("id_step", "frame_step"), [(1, 1), (-3, 2), (2**16, 10**9)])
def test_any_order_of_rows_gives_the_same_tracks(order, id_step, frame_step):
    pairs = sorted((i * id_step, (f - 2) * frame_step) for i in range(4) for f in range(i, 7))
    ids, frame = np.array(pairs).T
    rows = {
        "by id": np.arange(len(ids)),
        "by frame": np.argsort(frame),
        "shuffled": np.random.default_rng(0).permutation(len(ids)),
    }[order]
    built = Trajectories(frame=frame[rows], id=ids[rows], xy=np.array(pairs)[rows], fps=2)
    assert built.xy.tolist() == np.column_stack([built.id, built.time * 2]).tolist()
    assert list(zip(built.id, built.frame, strict=True)) == pairs
    assert built.frames.number.tolist() == sorted(set(frame))


def test_detections_keep_their_empty_frames():
    rows = Detections(**BOXES, frames=Frames(number=[1, 2, 3, 4], time=[0, 0.1, 0.3, 0.4]))
    assert rows.offsets.tolist() == [0, 1, 1, 2, 2]
    assert rows.foot.tolist() == [[3, 9], [2.5, 9]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Trajectories(**ROWS | {"id": [7, 7, 7]}), "id 7 has two rows in frame 1"),
        (lambda: Trajectories(**ROWS | {"fps": None}), "either fps= or frames="),
        (lambda: Trajectories(**ROWS | {"fps": 0}), "fps: expected"),
        (lambda: Trajectories(**ROWS | {"frame": [1, 1.5, 2]}), "whole numbers, got 1.5 in row 1"),
        (lambda: Trajectories(**ROWS | {"xy": [[0, 1], [np.nan, 1], [1, 1]]}), "nan in row 1"),
        (lambda: Trajectories(**ROWS | {"xy": [[0, 1]]}), r"xy: expected shape \[3, 2\]"),
        (lambda: Trajectories(**ROWS, label=[0, 1, 0]), "label: expected values from 0 to 0"),
        (lambda: Detections(**BOXES, frames=Frames(number=[1], time=[0])), "3 is not among"),
        (lambda: Detections(**BOXES, fps=1, score=[0.5, 50]), "from 0 to 1"),
        (lambda: Detections(**BOXES, fps=1, size=(0, 5)), "width and a height"),
        (lambda: Tracks(frame=[1], id=[1], box=[[0, 0, 0, 1]], fps=1), "positive width"),
        (lambda: Trajectories(**ROWS | {"id": ["a", None, None]}), "in every row"),
        (lambda: Trajectories(**ROWS, classes="person"), "a list of names"),
        (lambda: Detections(**BOXES, frames=[1, 3]), "expected Frames"),
        (lambda: Frames(number=[1, 2], time=[1, 1]), "increase"),
        (lambda: Camera(homography=np.ones((3, 3))), "singular"),
    ],
)
def test_input_errors(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_homography_into_map_coordinates_is_not_singular():
    to_utm = np.array([[1, 0, 6e5], [0, 1, 5.7e6], [0, 0, 1]])
    homography = to_utm @ [[0.05, -0.6, 86], [-0.14, -0.4, 118], [9e-4, 0.02, 1]]
    assert Camera(homography=homography).homography.shape == (1, 3, 3)
