"""Resizing and tiling, around a stand-in for the network that finds red blobs."""

import numpy as np
import pytest
from scenes import blob_detector, painted

from pedra_fast import Detections, Settings
from pedra_fast.tracking.native import suppress_duplicates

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
    found = suppress_duplicates(rows, SETTINGS.tracker).box
    assert len(found) == len(boxes)
    assert np.abs(found[:, None] - boxes).max(axis=2).min(axis=0).max() <= pixels


@pytest.mark.parametrize("size", [(1280, 720), (424, 240), (480, 854)])
@pytest.mark.parametrize(
    "shape", [{}, {"fixed_size": (640, 640), "stretch": True}, {"fixed_size": (800, 608)}]
)
def test_boxes_come_back_in_the_frames_pixels(size, shape):
    boxes = grid(4, 2, size, (30, 80))
    detector = blob_detector(SETTINGS.detector, **shape)
    assert_finds(detector.detect(painted(boxes, size), probe=True), boxes)
    assert detector.runtime.images_seen == 1


def test_a_crowd_that_fills_the_queries_is_tiled():
    boxes = grid(25, 7, (1280, 720), (24, 64))
    people = blob_detector(SETTINGS.detector).detect(painted(boxes, (1280, 720)))
    assert people.tiled
    assert_finds(people, boxes)


def test_small_people_are_tiled_and_a_large_one_stays_whole():
    boxes = grid(6, 4, (1920, 1080), (16, 40))
    boxes[::2, 3] = 54
    boxes = np.r_[boxes, [[860, 100, 150, 800]]]
    image = painted(boxes, (1920, 1080))
    untiled = Settings(detector={"max_tiles": 1}).detector
    assert len(blob_detector(untiled, shortest=25).detect(image).box) == 13
    assert_finds(blob_detector(SETTINGS.detector, shortest=25).detect(image), boxes, 4)


def test_a_probe_finds_people_too_small_for_the_whole_frame():
    boxes = grid(3, 2, (1920, 1080), (16, 40))
    image, detector = painted(boxes, (1920, 1080)), blob_detector(SETTINGS.detector, shortest=30)
    assert not len(detector.detect(image).box)
    assert detector.detect(image, probe=True).tiled
    assert_finds(detector.detect(image, was_tiled=True), boxes)
    assert not detector.detect(0 * image, was_tiled=True).tiled


def test_tiling_does_not_flicker_at_its_threshold():
    image, detector = (
        painted(grid(11, 5, (1280, 720), (24, 64)), (1280, 720)),
        blob_detector(SETTINGS.detector),
    )
    assert [detector.detect(image, was_tiled=was).tiled for was in (False, True)] == [False, True]
