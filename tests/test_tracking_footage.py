"""The tracker on pixels, and on public sequences with ground truth."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import walkers, write_movie, write_rows

from pedra_fast import score
from pedra_fast.io.video import Video
from pedra_fast.motion import BackgroundMotion
from pedra_fast.tracking.cues import colour_descriptors

EXAMPLE = Path(__file__).parents[1] / "examples/pets.mp4"


def test_global_motion_follows_rotation_and_zoom():
    image = next(iter(Video(EXAMPLE, fps=None, rate=1))).image
    views = [cv2.getRotationMatrix2D((300, 200), 0.3 * i, 1 + 0.01 * i) for i in range(12)]
    with ThreadPoolExecutor(2) as threads:
        background = BackgroundMotion(threads)
        for i, view in enumerate(views):
            view[:, 2] -= 60 + 6 * i, 40
            background.add(cv2.warpAffine(image, view, (600, 450)), i / 10, np.empty((0, 4)))
        scale, shift = background.to_first_frame[-1]
    first, last = (complex(*view @ (400, 300, 1)) for view in (views[0], views[-1]))
    assert abs(first - last) > 40 and abs(scale * last + shift - first) < 1.5


def test_colours_come_from_the_middle_of_each_band():
    image = np.full((100, 100, 3), (0, 255, 0), np.uint8)
    image[20:50, 46:54], image[50:80, 46:54] = 255, 0
    [bands] = colour_descriptors(image, np.array([[42.0, 20, 16, 60]])).reshape(1, -1, 3)
    assert bands.tolist() == 3 * [[255, 128, 128]] + 3 * [[0, 128, 128]]
    assert colour_descriptors(image, np.empty((0, 4))).shape == (0, 18)


def test_the_command_tracks_other_classes(pedra, tmp_path, blobs_for_people):
    video, out = write_movie(tmp_path / "a.mp4", walkers()), tmp_path / "a.txt"
    for classes, expected in [("Cone, person", ["person"] * 2), ("cone", [])]:
        assert pedra("track", video, "--out", out, "--classes", classes)[0] == 0
        saved = json.loads(out.with_suffix(".txt.frames.json").read_text())
        assert (saved["version"], list(saved["classes"].values())) == (2, expected)
    detections = write_rows(tmp_path / "d.txt", *np.array([[1, -1, 5, 5, 20, 50, 0.9]]).T)
    for source, classes, message in [
        (video, "cones", "knows no cones; try cone"),
        (video, ",", "expected names"),
        (detections, "car", "needs a video"),
    ]:
        status, _, err = pedra("track", source, "--out", out, "--fps", 10, "--classes", classes)
        assert (status, err.count("\n")) == (2, 1) and message in err


@pytest.fixture
def sequence(data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks/tracking")
    return lambda name: import_module("sequences").MotSequence.read(data, name)


@pytest.mark.parametrize("name", ["PETS, DETR", "PETS, Faster R-CNN", "MOT17-02", "TUD-Stadtmitte"])
def test_real_footage_shows_few_more_disappearances_than_it_has(sequence, name):
    windows = sequence(name).windows()
    true = score([part.truth.tracks for part in windows]).summary
    tracked = score([part.truth.without_ignored(part.tracked()) for part in windows]).summary
    assert tracked["disappearance"] <= true["disappearance"] + 15


def test_planted_failures_give_the_right_events(sequence):
    failures = import_module("failures")
    detected = [
        failure.is_detected(failures.plant_in_detections(window, failure).tracked())
        for window in sequence("PETS, DETR").windows()
        for failure in failures.possible_failures(window)
    ]
    assert len(detected) > 50 and np.mean(detected) >= 0.85
