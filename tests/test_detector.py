"""Input sizes and crops, around a fake network that finds red blobs."""

import numpy as np
import pytest
from scenes import blob_detector, detect, painted

from pedra_fast import Detections, Settings
from pedra_fast.io.video import Frame
from pedra_fast.models.detectors.detector import Boxes
from pedra_fast.models.detectors.search import CloseupSearch
from pedra_fast.tracking.nms import nms_per_frame

SETTINGS = Settings()


def grid(columns, rows, size, person):
    x, y = np.meshgrid(
        *(
            np.linspace(20, s - p - 20, n)
            for s, p, n in zip(size, person, (columns, rows), strict=True)
        )
    )
    return np.c_[x.ravel(), y.ravel(), np.tile(person, (x.size, 1))].round()


def assert_finds(people, boxes, pixels=3):
    rows = Detections(frame=np.ones(len(people.box)), box=people.box, score=people.score, fps=1)
    detected = rows.box[nms_per_frame(rows, 0.5, 0.85)]
    assert len(detected) == len(boxes)
    assert np.abs(detected[:, None] - boxes).max(axis=2).min(axis=0).max() <= pixels


@pytest.mark.parametrize("size", [(1280, 720), (424, 240), (480, 854)])
@pytest.mark.parametrize(
    "shape", [{}, {"fixed_size": (640, 640), "stretch": True}, {"fixed_size": (800, 608)}]
)
def test_boxes_come_back_in_the_pixels_of_their_frame(size, shape):
    scenes = [grid(columns, 2, size, (30, 80)) for columns in range(2, 6)]
    detector = blob_detector(SETTINGS.detector, **shape)
    detected = detect(detector, *(painted(boxes, size) for boxes in scenes))
    for people, boxes in zip(detected, scenes, strict=True):
        assert_finds(people, boxes)


def over_keyframes(detector, image, count=3):
    """Crops take turns, and optical flow carries what each finds."""
    return Boxes.concatenate(detect(detector, *[image] * count))


def pixels_spent(detector, *images):
    """The detections in the last image, and the input pixels that they cost."""
    detect(detector, *images[:-1])
    before = sum(detector.runtime.pixels)
    detector.runtime.pixels.clear()
    detected = detect(detector, *images)[-1]
    return detected, sum(detector.runtime.pixels) - before


def test_large_people_in_a_sparse_scene_get_a_small_input():
    boxes = grid(4, 1, (1280, 720), (120, 320))
    image = painted(boxes, (1280, 720))
    detected, pixels = pixels_spent(blob_detector(SETTINGS.detector), image, image)
    assert pixels == 569 * 320
    assert_finds(detected, boxes)


def test_a_crowd_that_fills_the_queries_is_searched_in_crops():
    boxes = grid(25, 7, (1280, 720), (24, 64))
    image = painted(boxes, (1280, 720))
    whole = Settings(detector={"max_tiles": 1}).detector
    assert len(detect(blob_detector(whole), image)[0]) == 100
    assert_finds(over_keyframes(blob_detector(SETTINGS.detector), image, 8), boxes)


def test_small_people_are_enlarged_and_a_large_one_stays_whole():
    boxes = grid(6, 4, (1920, 1080), (16, 40))
    boxes[::2, 3] = 54
    boxes = np.r_[boxes, [[860, 100, 150, 800]]]
    image = painted(boxes, (1920, 1080))
    whole = Settings(detector={"max_tiles": 1}).detector
    assert len(detect(blob_detector(whole, shortest=25), image)[0]) == 13
    assert_finds(over_keyframes(blob_detector(SETTINGS.detector, shortest=25), image), boxes, 4)


def test_people_too_small_for_the_whole_frame_are_detected_by_a_probe_and_kept():
    boxes = grid(3, 2, (1920, 1080), (16, 40))
    image, detector = painted(boxes, (1920, 1080)), blob_detector(SETTINGS.detector, shortest=30)
    for detected in detect(detector, *[image] * 7)[3:]:
        assert_finds(detected, boxes)


def test_a_probe_searches_the_horizon_that_the_near_people_imply():
    heights = np.array([500, 380, 300, 220, 40, 36])
    lefts = [100, 500, 1200, 1600, 900, 1000]
    boxes = np.column_stack([lefts, 400 - 0.1 * heights, 0.4 * heights, heights]).round()
    detector = blob_detector(SETTINGS.detector, shortest=30)
    near_alone = Settings(detector={"max_tiles": 1}).detector
    image = painted(boxes, (1920, 1080))
    assert len(detect(blob_detector(near_alone, shortest=30), image)[0]) == 4
    assert_finds(over_keyframes(detector, image, 4), boxes, 4)
    assert sum(detector.runtime.batches) <= 10


def test_an_empty_frame_is_probed_only_now_and_then():
    detector, image = blob_detector(SETTINGS.detector), np.zeros((720, 1280, 3), np.uint8)
    assert pixels_spent(detector, *[image] * 10)[1] == 1024 * 576


@pytest.mark.parametrize("max_tiles", [1, 2, 3])
def test_crops_cost_no_more_than_max_tiles_squared_frames(max_tiles):
    detector = blob_detector(Settings(detector={"max_tiles": max_tiles}).detector, queries=30)
    detect(detector, painted(grid(40, 16, (1920, 1080), (12, 30)), (1920, 1080)))
    crops = sum(detector.runtime.pixels) / (1024 * 576) - 1
    assert crops == 0 if max_tiles == 1 else 0 < crops <= max_tiles**2


@pytest.mark.parametrize("size", [(1, 1), (2, 60), (33, 9)])
def test_a_tiny_frame_is_no_error(size):
    detector = blob_detector(SETTINGS.detector)
    assert [*map(len, detect(detector, *[painted([[0, 0, *size]], size)] * 2))] == [1, 1]


def test_a_closeup_keeps_its_aspect_ratio_in_a_letterboxed_input():
    box, inputs = np.array([600, 300, 40, 80]), []
    detector = blob_detector(SETTINGS.detector, fixed_size=(640, 640))
    run, frame = detector.runtime.run, Frame(1, 0, painted([box], (1280, 720)))
    detector.runtime.run = lambda batch: inputs.append(batch["images"][0]) or run(batch)
    assert_finds(CloseupSearch(lambda: detector, lambda _: frame, frame.size, {})(1, box), [box])
    rows, columns = np.nonzero(inputs[0][..., 0] > 200)
    assert np.ptp(columns) / np.ptp(rows) == pytest.approx(40 / 80, abs=0.02)
