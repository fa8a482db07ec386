"""From a checkpoint to ONNX, on tiny models with random weights, and on the default detector."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import torch
import transformers as tf
from emulation import tensorrt as fake_tensorrt
from numpy.testing import assert_allclose
from scenes import detect as search

from pedra_fast import Detections, ModelError, Settings
from pedra_fast.io.video import Frame, Video
from pedra_fast.models import cache
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.detectors.metadata import GRAPH_FILE
from pedra_fast.models.detectors.search import frame_input_size
from pedra_fast.models.preprocess import Crop
from pedra_fast.models.runtimes.hardware import Hardware
from pedra_fast.models.runtimes.tensorrt.engine import build_plan
from pedra_fast.models.runtimes.tensorrt.library import tensorrt_library
from pedra_fast.tracking.nms import nms_per_frame

EXAMPLE = Path(__file__).parents[1] / "examples/pets.mp4"
LABELS = {"id2label": {0: "cone", 1: "pedestrian"}, "label2id": {"cone": 0, "pedestrian": 1}}


def tiny_rt_detr():
    backbone = tf.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = tf.RTDetrV2Config(
        backbone_config=backbone,
        encoder_in_channels=[8, 16, 16],
        decoder_in_channels=[32] * 3,
        encoder_hidden_dim=32,
        d_model=32,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        decoder_layers=2,
        num_queries=20,
        initializer_range=0.2,
        **LABELS,
    )
    processor = tf.RTDetrImageProcessor(size={"height": 128, "width": 160})
    return tf.RTDetrV2ForObjectDetection(config), processor


def tiny_yolos():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = tf.YolosConfig(
        num_hidden_layers=1, num_detection_tokens=20, initializer_range=0.2, **sizes, **LABELS
    )
    model = tf.YolosForObjectDetection(config)
    torch.nn.init.normal_(model.vit.embeddings.detection_tokens)
    model.class_labels_classifier.layers[-1].bias.data[1] = 1
    return model, tf.YolosImageProcessor()


def save(build, folder):
    torch.manual_seed(0)
    model, processor = build()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def detect(detector, *images):
    """The network's boxes in whole frames, with no crops or fusion."""
    crops = [Crop.whole(Frame(1, 0, image)) for image in images]
    return detector.detect(crops, frame_input_size(detector, crops[0].size), ("person",))


def load(model, announce=print, device=None, runtime=None, **options):
    options = {"cpu_precision": "float32"} | options
    settings = Settings(detector={"model": str(model), **options}).detector
    return Detector.load(settings, announce, Hardware.choose(device, runtime))


def real_plan(model, size, precision):
    """`tensorrt_rtx` builds with no GPU."""
    library = tensorrt_library(pytest.importorskip("tensorrt_rtx"))
    graph = cache.exported_detector(str(model), print)[1] / GRAPH_FILE
    return build_plan(library, graph, {"images": (*size[::-1], 3)}, 16, precision, Event())


def by_transformers(model, processor, image, label, threshold):
    with torch.no_grad():
        outputs = model(**processor(images=image, do_resize=False, return_tensors="pt"))
    detected = processor.post_process_object_detection(outputs, threshold, [image.shape[:2]])[0]
    people = detected["labels"] == label
    corners = detected["boxes"][people].numpy().clip(0, 2 * image.shape[1::-1])
    return np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2], detected["scores"][people]]


def assert_among(expected, people, tolerance=0.05):
    detected = np.c_[people.box, 100 * people.score]
    distance = np.abs(expected[:, None] * (1, 1, 1, 1, 100) - detected).max(axis=2).min(axis=1)
    assert len(expected) >= 3
    assert_allclose(distance, 0, atol=tolerance)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="module")
def frame():
    return next(iter(Video(EXAMPLE, fps=None, rate=10))).image


FAMILIES = {tiny_rt_detr: (160, 128), tiny_yolos: (128, 96)}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Side by side, since an export keeps one core busy for most of a minute."""
    root, notes = tmp_path_factory.mktemp("families"), []
    sources = {build: save(build, root / build.__name__) for build in FAMILIES}

    def export(build):
        return cache.exported_detector(str(root / build.__name__), notes.append)[:2]

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setenv("PEDRA_CACHE", str(root / "cache"))
        folders = dict(zip(FAMILIES, pool.map(export, FAMILIES), strict=True))
    assert len(notes) == len(FAMILIES)
    return {build: (*sources[build], *folders[build]) for build in FAMILIES}


@pytest.mark.parametrize(("build", "size"), FAMILIES.items())
def test_other_families_export_once_and_agree_with_transformers(
    tmp_path, empty_cache, frame, exports, build, size
):
    model, processor, checkpoint, export = exports[build]
    shutil.copytree(checkpoint.folder, tmp_path / "model")
    shutil.copytree(export, tmp_path / "cache/detectors/v1" / export.name)
    image, notes = np.ascontiguousarray(frame[200 : 200 + size[1], 500 : 500 + size[0]]), []
    options = {"min_score": 0, "max_tiles": 1, "short_side": size[1]}
    detector = load(tmp_path / "model", notes.append, **options)
    expected = by_transformers(model, processor, image, 1, 0)
    assert_among(expected, detect(detector, 0 * image, image)[1])
    assert_among(expected, detect(load(tmp_path / "model", runtime="torch", **options), image)[0])
    if find_spec("tensorrt_rtx"):
        assert real_plan(tmp_path / "model", size, "float16")

    shutil.move(tmp_path / "model", tmp_path / "moved")
    assert load(tmp_path / "moved", notes.append).metadata == detector.metadata
    assert not notes and cache.cached_detectors() == [detector.metadata]

    next((tmp_path / "cache").rglob(GRAPH_FILE)).write_text("damaged")
    with pytest.raises(ModelError, match="remove its folder"):
        load(tmp_path / "moved")


def test_pickled_weights_are_never_read(tmp_path, empty_cache):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(ModelError, match="pickled weights are not read"):
        load(tmp_path)


def test_a_failed_export_gives_one_line_and_leaves_nothing(tmp_path, empty_cache):
    save(tiny_yolos, tmp_path / "model")
    (tmp_path / "model/config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ModelError, match=r"model: cannot be exported \(.*\); choose a"):
        load(tmp_path / "model")
    assert not [path for path in (tmp_path / "cache/detectors/v1").iterdir() if path.is_dir()]


def test_a_path_that_is_no_model(tmp_path, empty_cache):
    with pytest.raises(ModelError, match="is no folder"):
        load(tmp_path / "missing")


@pytest.mark.weights
def test_the_default_detector_agrees_with_transformers(frame):
    name = Settings().detector.model
    [people] = detect(load(name), frame)
    checkpoint = cache.exported_detector(name, print)[0].folder
    model = tf.AutoModelForObjectDetection.from_pretrained(checkpoint).eval()
    processor = tf.AutoImageProcessor.from_pretrained(checkpoint)
    assert_among(by_transformers(model, processor, frame, 1, 0.5), people)


@pytest.mark.weights
def test_the_default_detector_in_int8_agrees_with_float32_on_a_real_frame(frame):
    name = Settings().detector.model
    [expected], detector = detect(load(name), frame), load(name, cpu_precision="int8")
    confident = np.c_[expected.box, expected.score][expected.score > 0.98]
    assert_among(confident, detect(detector, frame)[0], tolerance=2)
    assert detector.runtime.record.precision == "int8"


@pytest.mark.weights
def test_crops_find_the_small_people_of_a_mosaic(frame):
    def count_confident(image, **options):
        detector = load(Settings().detector.model, cpu_precision="int8", **options)
        [people] = search(detector, image)
        rows = Detections(frame=0 * people.score, box=people.box, score=people.score, fps=1)
        return (rows.score[nms_per_frame(rows, 0.5, 0.85)] > 0.8).sum()

    mosaic, people = np.tile(frame, (3, 3, 1)), 9 * count_confident(frame)
    assert count_confident(mosaic, max_tiles=1) < people / 2
    assert count_confident(mosaic) == pytest.approx(people, rel=0.25)


@pytest.mark.weights
def test_tensorrt_rtx_builds_the_default_detector_in_both_precisions():
    name = Settings().detector.model
    single, half = (len(real_plan(name, (768, 576), p)) for p in ("float32", "float16"))
    # The weights are 41 million numbers.
    assert single > 4 * 41e6 and 2 * 41e6 < half < 0.6 * single


@pytest.mark.weights
@pytest.mark.parametrize("runtime", ["tensorrt", "torch"])
def test_the_default_detector_in_half_precision(
    frame, runtime, gpu_state, cuda_torch, monkeypatch, tmp_path
):
    name, image = Settings().detector.model, frame[100:340, 440:760]
    options = {"short_side": 240, "max_tiles": 1}
    [expected] = detect(load(name, **options), image)
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt.package())
    monkeypatch.setattr(
        "pedra_fast.models.runtimes.tensorrt.runtime.cache_folder", lambda: tmp_path
    )
    detector = load(name, device="cuda", runtime=runtime, **options)
    confident = np.c_[expected.box, expected.score][expected.score > 0.9]
    assert_among(confident, detect(detector, image)[0], tolerance=1)
    assert (detector.runtime.record.name, detector.runtime.record.precision) == (runtime, "float16")
