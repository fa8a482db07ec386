"""INT8 graphs, on a small network that has each kind of layer."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pedra_fast.models.detectors import quantize
from pedra_fast.models.detectors.metadata import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    INT8_METADATA_FILE,
    METADATA_FILE,
)
from pedra_fast.models.detectors.synthetic import dead_leaves, walkers
from pedra_fast.models.runtimes.onnx import OnnxRuntime

SIZE = 64, 64
GRAPH = """<ir_version: 8, opset_import: ["" : 18]>
net (uint8[B, 64, 64, 3] images) => (float[B, 4, 2] scores, float[B, 4, 4] boxes) {
    planes = Transpose <perm = [0, 3, 1, 2]> (images)
    pixels = Cast <to = 1> (planes)
    centred = Sub(pixels, mean)
    normal = Div(centred, std)
    edges = Conv <strides = [4, 4]> (normal, first)
    positive = Relu(edges)
    features = Conv <strides = [8, 8]> (positive, second)
    flat = Reshape(features, shape)
    tokens = Transpose <perm = [0, 2, 1]> (flat)
    wide = MatMul(tokens, widen)
    hidden = MatMul(wide, narrow)
    logits = MatMul(hidden, classes)
    scores = Softmax(logits)
    raw = MatMul(hidden, head)
    boxes = Sigmoid(raw)
}"""
SHAPES = {
    "first": (16, 3, 4, 4),
    "second": (128, 16, 8, 8),
    "widen": (128, 512),
    "narrow": (512, 128),
    "classes": (128, 2),
    "head": (128, 4),
}


def quantised(folder, head_gain=1):
    rng, model = np.random.default_rng(0), onnx.parser.parse_model(GRAPH)
    weights = {
        name: rng.normal(0, np.prod(shape[1:] if len(shape) == 4 else shape[0]) ** -0.5, shape)
        for name, shape in SHAPES.items()
    }
    weights["classes"] *= head_gain
    weights["head"] *= head_gain
    weights["mean"], weights["std"] = np.reshape([120, 115, 100, 58, 57, 56], (2, 3, 1, 1))
    tensors = [numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()]
    model.graph.initializer.extend(
        [*tensors, numpy_helper.from_array(np.array([0, 0, 4]), "shape")]
    )
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, folder / GRAPH_FILE)
    (folder / METADATA_FILE).write_text(json.dumps({"fixed_size": SIZE}))
    quantize.quantize("", "", folder, folder, str(folder))
    return json.loads((folder / INT8_METADATA_FILE).read_text())


def test_the_backbone_and_the_feed_forward_layers_get_weights_that_cannot_saturate(tmp_path):
    assert quantised(tmp_path)["accepted"]
    weights = [*map(numpy_helper.to_array, onnx.load(tmp_path / INT8_GRAPH_FILE).graph.initializer)]
    integer = [w for w in weights if w.dtype == np.int8 and w.ndim > 1]
    assert {w.shape for w in integer} == {SHAPES[n] for n in ("first", "second", "widen", "narrow")}
    # Without VNNI, two products of a byte and a weight are summed in 16 bits.
    assert all(2 * 255 * np.abs(w.astype(int)).max() < 2**15 for w in integer)

    inputs = {"images": walkers(99, SIZE)[None]}
    actual, expected = (
        OnnxRuntime(tmp_path / f).run(inputs) for f in (INT8_GRAPH_FILE, GRAPH_FILE)
    )
    assert 0 < np.abs(actual["boxes"] - expected["boxes"]).max() < 0.02


def test_a_network_that_quantises_badly_keeps_float32(tmp_path, monkeypatch):
    monkeypatch.setattr(quantize, "_HEADROOM", 1e4)
    metadata = quantised(tmp_path, head_gain=5)
    assert not metadata["accepted"] and "IoU" in metadata["reason"]
    assert not (tmp_path / INT8_GRAPH_FILE).exists()


@pytest.mark.parametrize("draw", [dead_leaves, walkers])
def test_calibration_images_follow_their_seed(draw):
    first, again, other = (draw(seed, (96, 64)) for seed in (1, 1, 2))
    assert first.shape == (64, 96, 3) and (first == again).all() and (first != other).mean() > 0.5
