"""A user's callable as the detector."""

import sys

import numpy as np
import pytest
from scenes import RedBlobs, detect, painted
from test_detector import assert_finds, grid

from pedra_fast import ModelError, Settings
from pedra_fast.io.video import Frame
from pedra_fast.models.detectors.detector import Boxes, Detector
from pedra_fast.models.preprocess import Crop
from pedra_fast.models.runtimes.hardware import Hardware

BOX = [10, 20, 30, 70]


def load(function, **options):
    return Detector.load(Settings(detector=options).detector, print, Hardware(), function)


def run(function, classes=("person",), count=1):
    """On frames of 200 × 100, which the function sees at half that size."""
    crops = [Crop.whole(Frame(1, 0, np.zeros((200, 100, 3), np.uint8)))] * count
    return load(function).detect(crops, (50, 100), classes)


def test_crops_enlarge_the_people_who_are_too_small_for_a_function(monkeypatch):
    def red_blobs(images):
        assert images.dtype == np.uint8 and len(images) <= 3
        outputs = RedBlobs(shortest=25).run({"images": images})
        centre, extent = np.split(outputs["boxes"] * (2 * images.shape[2:0:-1]), 2, axis=2)
        xyxy = np.dstack([centre - extent / 2, centre + extent / 2])
        return list(zip(xyxy, outputs["scores"][..., 1], strict=True))

    for module in ("torch", "onnxruntime"):
        monkeypatch.setitem(sys.modules, module, None)
    boxes = grid(6, 4, (1920, 1080), (16, 40))
    boxes[::2, 3] = 54
    images, detector = [painted(boxes, (1920, 1080))] * 3, load(red_blobs, gpu_batch=3)
    assert len(detect(load(red_blobs, max_tiles=1), images[0])[0]) == 12
    assert_finds(Boxes.concatenate(detect(detector, *images)), boxes, 4)
    record = detector.runtime.record.to_dict()
    assert (record["name"], record["precision"], record["device"]) == ("callable", "unknown", None)
    assert record["library"].endswith("red_blobs")


def test_lists_arrays_and_tensors_are_accepted():
    import torch

    tensor = torch.tensor([BOX], dtype=torch.bfloat16, requires_grad=True)
    results = [
        ([BOX], [0.5]),
        [np.array([BOX], np.int32), np.float16([0.5])],
        (tensor, torch.tensor([0.5])),
        (list(tensor), list(torch.tensor([0.5]))),
        ([BOX, [0, 0, 0, 0], [9, 9, 1, 1]], [0.5, 0, 0.1]),
    ]
    for boxes in run(lambda images: results, count=len(results)):
        assert (boxes.box.tolist(), boxes.score.tolist()) == ([[20, 40, 40, 100]], [0.5])


@pytest.mark.parametrize("empty", [([], []), (np.zeros((0, 4)), np.zeros(0), []), []])
def test_an_image_may_have_no_boxes(empty):
    assert [*map(len, run(lambda images: [empty, ([BOX], [1])], count=2))] == [0, 1]
    assert [*map(len, run(lambda images: [empty]))] == [0]


@pytest.mark.parametrize("container", [list, np.array])
def test_a_third_array_names_the_classes(container):
    def function(images):
        return [([BOX] * 4, [0.5, 0.6, 0.7, 0.8], container(["head", "Pedestrian", "car", "dog"]))]

    [people], [both] = run(function), run(function, ("car", "person", "bicycle"))
    assert people.score.tolist() == [0.6]
    assert (both.score.tolist(), both.label.tolist()) == ([0.6, 0.7], [1, 0])


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (None, "returned NoneType for a batch of 1"),
        (([BOX], [0.9]), "returned a tuple of 2 for a batch of 1"),
        (np.zeros((1, 5, 6)), "returned an array [1, 5, 6] for a batch of 1"),
        ([{"boxes": [BOX]}], "returned dict for an image"),
        ([np.zeros((2, 5))], "returned an array [2, 5] for an image"),
        ([(BOX, 0.9)], "returned boxes [4] and scores []; return a list with one (xyxy[N, 4]"),
        ([([BOX], [0.9, 0.8])], "returned boxes [1, 4] and scores [2]"),
        ([([[*BOX, 0.9]], [0.9])], "returned boxes [1, 5] and scores [1]"),
        ([([BOX, [1]], [0.9, 0.9])], "not numeric arrays"),
        ([([[1, 2, np.nan, 9]], [0.9])], "returned NaN or infinity"),
        ([([BOX], [90])], "returned scores from 90 to 90; return confidences from 0 to 1"),
        ([([[0.1, 0.2, 0.5, 1.01]], [0.9])], "normalised boxes; return x1, y1, x2, y2 in the"),
        ([([[30, 60, 10, 25]], [0.9])], "[30.0, 60.0, 10.0, 25.0], which is not xyxy"),
        ([([BOX], [0.9], [0])], "name each class by a string"),
        ([([BOX], [0.9], "p")], "returned str as the classes of 1 boxes"),
    ],
)
def test_a_wrong_result_gets_one_line(results, message):
    with pytest.raises(ModelError) as error:
        run(lambda images: results)
    assert message in str(error.value) and "\n" not in str(error.value)


def test_an_exception_of_the_function_keeps_its_traceback():
    with pytest.raises(ModelError, match=r"raised IndexError .*uint8 \[1, 100, 50, 3\]") as error:
        run(lambda images: images[7])
    assert isinstance(error.value.__cause__, IndexError)
