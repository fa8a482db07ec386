"""A user's ONNX file as the detector, in each accepted layout."""

import json
import subprocess
import sys
from threading import Event

import numpy as np
import onnx
import pytest
from emulation import tensorrt as fake_tensorrt
from numpy.testing import assert_allclose
from onnx_models import SCORE, SIZE, write_model
from scenes import detect as search
from scenes import painted

from pedra_fast import ModelError, Settings, UsageError
from pedra_fast.io.video import Frame
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.detectors.search import frame_input_size
from pedra_fast.models.preprocess import Crop
from pedra_fast.models.runtimes.hardware import Hardware
from pedra_fast.models.runtimes.tensorrt.library import tensorrt_library

CROWDHUMAN = {"classes": 2, "person": 1, "names": {0: "head", 1: "person"}}
DYNAMIC = {"batch": None, "size": None}
# By test name: the layout that is written, the one that must be recognised, and the options.
MODELS = {
    "yolox": ("yolox", "yolox", {}),
    "yolox decoded": ("yolox_decoded", "yolox_decoded", {"batch": None}),
    "bytetrack": ("yolox", "yolox", {"classes": 1, "pixels": "imagenet", "detects_test_image": 1}),
    "yolox one class": ("yolox", "yolox", {"classes": 1, "detects_test_image": True}),
    "yolov5 crowdhuman": ("yolov5", "yolov5", CROWDHUMAN | DYNAMIC | {"stride": 32}),
    "yolov5 one class": ("yolov5", "yolov5", {"classes": 1, "batch": 2}),
    "yolov6": ("yolov6", "yolov5", {}),
    "yolov7": ("yolov5", "yolov5", DYNAMIC),
    "yolov8": ("yolov8", "yolov8", {"batch": 4, "external_data": True}),
    "yolov8 fp16": ("yolov8", "yolov8", CROWDHUMAN | {"half": True}),
    "yolov8 dynamic": ("yolov8", "yolov8", CROWDHUMAN | DYNAMIC | {"imgsz": [128, 192]}),
    "yolov8 unnamed": ("yolov8", "yolov8", {"classes": 3, "person": 2, "detects_test_image": 1}),
    "yolo26": ("end_to_end", "end_to_end", CROWDHUMAN | {"end2end": True}),
    "rtdetr": ("rtdetr", "rtdetr", {"batch": None, "person": 1, "detects_test_image": True}),
    "rtdetr one class": ("rtdetr", "rtdetr", {}),
    "rtdetr ultralytics": ("rtdetr_ultralytics", "rtdetr_ultralytics", CROWDHUMAN),
    "rtdetr top-k": ("rtdetr_topk", "rtdetr_topk", CROWDHUMAN),
    "rtdetr optimum": ("transformers", "transformers", {}),
    "detr optimum": ("detr", "transformers", DYNAMIC | {"classes": 91, "person": 1}),
    "pedra": ("pedra", "pedra", DYNAMIC | {"classes": 91, "person": 1}),
}
# Unlike the networks' inputs in aspect ratio, so that the letterbox matters.
FRAME_SIZE = 150, 200
BOXES = np.array([[30, 40, 30, 80], [100, 110, 40, 70], [60, 20, 24, 60]])


def load(path, device=None, runtime=None, announce=print, **options):
    options = {"model": str(path), "short_side": 100, "gpu_batch": 2} | options
    return Detector.load(
        Settings(detector=options).detector, announce, Hardware.choose(device, runtime)
    )


def write_named(folder, name):
    layout, _, options = MODELS[name]
    return write_model(folder / "model.onnx", layout, **options)


def write_json(path, **content):
    path.write_text(json.dumps(content))


def assert_detects(detector, classes=("person",)):
    images = [painted([box], FRAME_SIZE) for box in BOXES] + [painted([], FRAME_SIZE)]
    crops = [Crop.whole(Frame(1, 0, image)) for image in images]
    *people, nobody = detector.detect(crops, frame_input_size(detector, FRAME_SIZE), classes)
    assert_allclose(np.concatenate([each.box for each in people]), BOXES, atol=3)
    assert_allclose([each.score for each in people], SCORE, atol=0.01)
    assert not len(nobody)


def error_of(path, **options):
    with pytest.raises(ModelError) as error:
        assert_detects(load(path, **options))
    assert "\n" not in str(error.value) and str(path.parent) in str(error.value)
    return str(error.value)


@pytest.fixture
def tensorrt(monkeypatch, tmp_path, gpu_state):
    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "tensorrt", api := fake_tensorrt.package())
    return api


@pytest.mark.parametrize("name", MODELS)
def test_each_layout_on_the_cpu_and_through_tensorrt(tmp_path, tensorrt, name):
    path, is_half = write_named(tmp_path, name), "fp16" in name
    on_cpu, on_gpu = load(path), load(path, "cuda", "tensorrt")
    assert on_cpu.layout.name == MODELS[name][1]
    assert on_cpu.metadata.stretch == ("detr" in name)
    for detector in (on_cpu, on_gpu):
        assert_detects(detector)
    records = [(d.runtime.record.name, d.runtime.record.precision) for d in (on_cpu, on_gpu)]
    assert records == [
        ("onnxruntime", "float16" if is_half else "float32"),
        ("tensorrt", "float16"),
    ]
    assert len(tensorrt.builds) == 1


@pytest.mark.parametrize("name", ["yolov8", "rtdetr"])
def test_tensorrt_rtx_builds_an_adapted_graph(tmp_path, monkeypatch, name):
    from pedra_fast.models.runtimes.tensorrt.engine import build_plan

    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    library, path = (
        tensorrt_library(pytest.importorskip("tensorrt_rtx")),
        write_named(tmp_path, name),
    )
    shapes = {"images": (*SIZE[::-1], 3)}
    assert build_plan(library, path, shapes, 4, "float16", Event(), load(path).runtime)


def test_crops_find_a_person_who_vanishes_in_the_whole_frame(tmp_path):
    path, box = write_named(tmp_path, "yolov8"), [500, 200, 3, 8]
    image = painted([box], (768, 512))
    assert not len(search(load(path, max_tiles=1), image)[0])
    detections = search(load(path, max_tiles=4, small_height=4), *[image] * 4)
    assert_allclose(detections[-1].box, [box], atol=1.5)


def test_coco_classes_are_known_without_names(tmp_path):
    detector = load(write_model(tmp_path / "a.onnx", "yolov8", person=7))
    assert_detects(detector, ("person", "truck"))
    with pytest.raises(UsageError, match="knows no lorry"):
        assert_detects(detector, ("lorry",))


def test_an_export_with_nms_runs_at_the_batch_size_that_it_unrolled(tmp_path):
    path = write_model(tmp_path / "a.onnx", "end_to_end", **CROWDHUMAN, **DYNAMIC)
    model = onnx.load(path)
    model.metadata_props.add(key="args", value=str({"batch": 3, "dynamic": True, "nms": True}))
    model.metadata_props.add(key="batch", value="3")
    onnx.save(model, path)
    assert_detects(detector := load(path))
    assert detector.runtime.batch_size == 3


@pytest.mark.parametrize("folder", [".", "onnx"])
def test_the_files_of_transformers_give_labels_size_and_normalisation(tmp_path, folder):
    options = {"classes": 3, "person": 2, "pixels": "imagenet"} | DYNAMIC
    path = write_model(tmp_path / folder / "model.onnx", "transformers", **options)
    assert 'set "pixels" to' in error_of(path)
    moments = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    write_json(tmp_path / "preprocessor_config.json", size={"height": 96, "width": 160}, **moments)
    assert 'set "labels" to' in error_of(path)
    write_json(tmp_path / "config.json", id2label={"0": "cone", "1": "dog", "2": "Pedestrian"})
    assert_detects(detector := load(path))
    assert detector.fixed_size == (160, 96)
    write_json(tmp_path / "preprocessor_config.json", do_normalize=False, **moments)
    write_model(path, "transformers", **options | {"pixels": "rgb_0_1"})
    assert_detects(load(path))


@pytest.mark.parametrize(
    ("layout", "options", "sidecar"),
    [
        ("yolox", {"classes": 1, "pixels": "imagenet"}, {"pixels": "imagenet"}),
        ("yolov5", {"classes": 2, "person": 1}, {"labels": ["head", "person"]}),
        ("yolov8", {"classes": 1, "names": {0: "item"}}, {"labels": ["person"]}),
        ("yolov8", {"classes": 2, "names": ["person"]}, {"labels": ["person", "head"]}),
        ("end_to_end", {}, {"labels": "coco"}),
        ("rtdetr", {"person": 1}, {"labels": ["", "person"]}),
    ],
)
def test_what_a_graph_leaves_open_is_asked_for(tmp_path, layout, options, sidecar):
    path = write_model(tmp_path / "crowd.onnx", layout, **options)
    [key], message = sidecar, error_of(path)
    assert f'set "{key}" to' in message and message.endswith("in crowd.json beside it")
    write_json(tmp_path / "crowd.json", **sidecar)
    assert_detects(load(path))


def test_what_the_test_image_settles_is_announced(tmp_path):
    load(write_named(tmp_path, "bytetrack"), announce=(notes := []).append)
    load(write_named(tmp_path, "yolov8 unnamed"), announce=notes.append)
    assert [note.rpartition(", ")[2] for note in notes] == [
        "its pixels are imagenet",
        "person is class 2",
    ]


@pytest.mark.parametrize(
    ("sidecar", "message"),
    [
        ('{"lables": []}', "unknown key 'lables'; use labels, layout"),
        ('{"pixels": "bgr"}', "pixels: expected one of rgb_0_1, bgr_0_255, imagenet, got 'bgr'"),
        ('{"layout": ["yolox"]}', "layout: expected one of yolox,"),
        ('{"fixed_size": [64, 64]}', "takes only 192x128"),
        ('{"layout": "end_to_end"}', "output0 [1, 84, 504], but end_to_end expects [1, N, 6]"),
        ('{"layout": "rtdetr"}', "but rtdetr expects labels [1, N], boxes [1, N, 4]"),
        ('{"layout": "yolox"}', "[1, 84, 504], but yolox expects [B, 504, 5+C]"),
        ('{"layout": "rtdetr_ultralytics"}', "its scores run from 0 to 100, expected 0 to 1"),
        ('{"layout": "pedra"}', "images float [1, 3, 128, 192], but pedra expects uint8"),
        ("[1", "model.json: cannot be read"),
        ("[1]", "model.json: cannot be read"),
    ],
)
def test_a_wrong_sidecar_gets_one_line(tmp_path, sidecar, message):
    (tmp_path / "model.json").write_text(sidecar)
    assert message in error_of(write_model(tmp_path / "model.onnx", "yolov8"))


@pytest.mark.parametrize(
    ("signature", "shape", "message"),
    [
        ("float[1, 3, 64, 64] x", [1, 1000], "returns y [1, 1000] at 64x64, expected [B, 84, 5+C]"),
        ("float[1, 3, 64, 64] x", [1, 50, 9], "returns y [1, 50, 9] at 64x64, expected"),
        ("float[1, 3, 64, 64] x", [5, 7], "without --end2end"),
        ("float[1, 64, 64, 3] x", [1, 9, 6], "takes x float [1, 64, 64, 3], expected one float"),
        ("float[1, 3, 64, 64] x, float[1, 2] scale", [1, 9, 6], "scale float [1, 2], expected"),
    ],
)
def test_a_wrong_shape_gets_one_line(tmp_path, signature, shape, message):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> net ({signature}) => (float{shape} y)
        <int64[{len(shape)}] shape = {{{str(shape)[1:-1]}}}>
        {{ mean = ReduceMean <keepdims = 0> (x) large = Exp(mean) y = Expand(large, shape) }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "a.onnx")
    assert message in error_of(tmp_path / "a.onnx")


def test_a_missing_or_damaged_file_gets_one_line(tmp_path):
    assert "is no readable file" in error_of(tmp_path / "a.onnx")
    for content in (b"", b"not a graph"):
        (tmp_path / "a.onnx").write_bytes(content)
        assert "cannot be loaded" in error_of(tmp_path / "a.onnx")
    path = write_named(tmp_path, "yolov8")
    with pytest.raises(UsageError, match="torch cannot run"):
        load(path, runtime="torch")
    (tmp_path / "weights.data").unlink()
    assert "keep any external data beside it" in error_of(path)


def test_a_quantised_file_is_recorded_as_such(tmp_path, tensorrt):
    model = onnx.load(path := write_named(tmp_path, "yolov7"))
    graph = onnx.parser.parse_graph("""net (float[] x) => (float[] y) <float step = {0.004}> {
        quantised = QuantizeLinear(images, step) restored = DequantizeLinear(quantised, step) }""")
    model.graph.node[0].input[0] = "restored"
    for index, node in enumerate(graph.node):
        model.graph.node.insert(index, node)
    model.graph.initializer.extend(graph.initializer)
    onnx.save(model, path)
    for detector in (load(path), load(path, "cuda")):
        assert_detects(detector)
        assert detector.runtime.record.precision == "int8"


def test_engines_follow_the_content_of_the_file(tmp_path, tensorrt):
    def builds(path, **options):
        before = len(tensorrt.builds)
        assert_detects(load(path, "cuda", "tensorrt", **options), ("person", "car"))
        return len(tensorrt.builds) - before

    def write(name, person):
        (tmp_path / name).with_name("weights.data").unlink(missing_ok=True)
        return write_model(tmp_path / name, "yolov8", person=person, external_data=True)

    assert [builds(write("a/m.onnx", 0)), builds(write("b/n.onnx", 0))] == [1, 0]
    assert builds(path := write("a/m.onnx", 2)) == builds(path, gpu_precision="float32") == 1


@pytest.mark.parametrize("cause", ["is not installed", "cannot build an engine", "differs"])
def test_without_an_engine_the_file_runs_on_the_cpu(tmp_path, tensorrt, monkeypatch, cause):
    if cause == "is not installed":
        for package in ("tensorrt", "tensorrt_rtx"):
            monkeypatch.setitem(sys.modules, package, None)
    tensorrt.build_error = lambda bounds: "build" in cause and "no such operator"
    tensorrt.distort = lambda result: result * 0.8
    assert_detects(detector := load(write_named(tmp_path, "yolov5 one class"), "cuda"))
    record = detector.runtime.record
    assert (record.name, record.precision, record.gpu) == ("onnxruntime", "float32", None)
    assert "on the CPU" in record.fallback and cause in record.fallback


def test_the_cpu_needs_neither_torch_nor_onnx(tmp_path):
    code = f"""import sys; sys.modules.update(torch=None, transformers=None, onnx=None)
from pedra_fast import Settings
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.runtimes.hardware import Hardware
settings = Settings(detector={{"model": {str(write_named(tmp_path, "yolov8"))!r}}})
Detector.load(settings.detector, print, Hardware())"""
    subprocess.run([sys.executable, "-c", code], check=True)
